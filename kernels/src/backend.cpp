#include "kernels/internal/backend.hpp"

#include <array>
#include <atomic>

#include "base/internal/fail.hpp"
#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/meta_backend.hpp"
#include "memory/internal/current_streams.hpp"
#include "memory/internal/index_fault.hpp"

namespace tare::detail {

namespace {

constinit std::array<std::atomic<Backend*>, kDeviceSlots> replacements{};

}  // namespace

Backend& backend_of(Device device) {
  if (Backend* replacement = replacements[slot_of(device)].load(std::memory_order_acquire)) return *replacement;
#ifdef TARE_HAS_CUDA
  if (device.is_cuda()) return cuda_backend(device);
#endif
  static constinit CpuBackend cpu;
  static constinit MetaBackend meta;
  return device.is_meta() ? static_cast<Backend&>(meta) : cpu;
}

void replace_backend(Device device, Backend* backend) { replacements[slot_of(device)] = backend; }

void fail_index(std::int64_t index, std::int64_t limit) { throw_error(describe_bad_index(index, limit)); }

}  // namespace tare::detail
