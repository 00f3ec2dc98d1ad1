#include "memory/internal/gpu.hpp"

#include <atomic>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "memory/internal/devices.hpp"

namespace tare {
namespace {

constinit std::atomic<bool> tf32_allowed{false};
constinit std::atomic<bool> deterministic{true};

}  // namespace

bool cuda::is_available() { return device_count() > 0; }
void cuda::set_allow_tf32(bool allowed) { tf32_allowed = allowed; }
bool cuda::allow_tf32() { return tf32_allowed; }
void cuda::set_deterministic(bool repeats) { deterministic = repeats; }
bool cuda::is_deterministic() { return deterministic; }

// A build with CUDA has these in cuda/.
#ifndef TARE_HAS_CUDA
int cuda::device_count() { return detail::is_real_gpu(kCUDA) ? 0 : 1; }

detail::Gpu& detail::gpu_of(Device device) {
  fail("{} is not available, because tare was built without CUDA; use sim instead", device);
}
#endif

}  // namespace tare
