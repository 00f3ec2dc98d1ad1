#include "memory/src/devices.hpp"

#include <array>
#include <atomic>
#include <cstdlib>

#include "memory/src/caching_allocator.hpp"
#include "memory/src/fail.hpp"
#include "memory/src/host_allocator.hpp"
#include "memory/src/simulated_driver.hpp"

namespace tare::detail {
namespace {

constexpr std::size_t kDefaultSimCapacity = 8_GiB;

constinit std::array<std::atomic<CachingAllocator*>, Device::kMaxPerType> simulated{};

CachingAllocator& start_simulated(Device device) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  std::atomic<CachingAllocator*>& slot = simulated[device.index()];
  if (slot == nullptr) {
    auto allocator = std::make_unique<CachingAllocator>(
        device, std::make_unique<SimulatedDriver>(kDefaultSimCapacity, SimulatedDriver::Backing::HostMemory));
    if (const char* settings = std::getenv("TARE_ALLOC_CONF")) {
      try {
        allocator->set_settings(AllocatorSettings::parse(settings));
      } catch (const Error& error) {
        throw Error(fmt::format("{} (from the environment variable TARE_ALLOC_CONF)", error.what()));
      }
    }
    slot = allocator.release();
  }
  return *slot;
}

}  // namespace

Allocator& allocator_of(Device device) {
  if (!device.is_cpu()) return caching_allocator_of(device);
  static auto* const host = new HostAllocator;
  return *host;
}

CachingAllocator& caching_allocator_of(Device device) {
  if (device.is_cpu()) fail("the cpu has no caching allocator, and so no streams or settings; use sim");
  if (device.is_cuda()) fail("{} is not available, because tare was built without CUDA; use sim instead", device);
  CachingAllocator* allocator = simulated[device.index()].load(std::memory_order_acquire);
  return allocator != nullptr ? *allocator : start_simulated(device);
}

Allocator& scratch_allocator() {
  static auto* const scratch = new HostAllocator;
  return *scratch;
}

void empty_all_caches() {
  allocator_of(kCPU).empty_cache();
  scratch_allocator().empty_cache();
  for (const auto& slot : simulated) {
    if (CachingAllocator* allocator = slot) allocator->empty_cache();
  }
}

}  // namespace tare::detail
