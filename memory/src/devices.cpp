#include "memory/internal/devices.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/gpu.hpp"
#include "memory/internal/simulated_driver.hpp"
#include "memory/src/host_allocator.hpp"

namespace tare::detail {
namespace {

constexpr std::size_t kDefaultSimCapacity = 8_GiB;
constexpr std::size_t kDefaultMetaCapacity = 80_GiB;

constinit std::array<std::atomic<CachingAllocator*>, kDeviceSlots> allocators{};

std::unique_ptr<Driver> make_driver(Device device) {
  if (is_real_gpu(device)) return gpu_of(device).make_driver();
  if (device.is_cuda() && device.index() > 0) fail("there is no {}; TARE_SIMULATE makes one GPU, cuda:0", device);
  if (device.is_meta()) return std::make_unique<SimulatedDriver>(kDefaultMetaCapacity, SimulatedDriver::Backing::None);
  const std::size_t capacity = device.is_cuda() ? simulated_cuda_capacity() : kDefaultSimCapacity;
  return std::make_unique<SimulatedDriver>(capacity, SimulatedDriver::Backing::HostMemory);
}

CachingAllocator& start(Device device) {
  static auto& mutex = *new std::mutex;
  const std::lock_guard lock(mutex);
  std::atomic<CachingAllocator*>& slot = allocators[slot_of(device)];
  if (slot == nullptr) {
    auto allocator = std::make_unique<CachingAllocator>(device, make_driver(device), device_listeners);
    if (const char* settings = std::getenv("TARE_ALLOC_CONF")) {
      try {
        allocator->set_settings(AllocatorSettings::parse_and_warn(settings));
      } catch (const Error& error) {
        throw Error(fmt::format("{} (from the environment variable TARE_ALLOC_CONF)", error.what()));
      }
    }
    slot = allocator.release();
  }
  return *slot;
}

}  // namespace

std::size_t simulated_cuda_capacity() {
  static const std::size_t capacity = []() -> std::size_t {
    const char* size = std::getenv("TARE_SIMULATE");
    try {
      return size == nullptr || *size == 0 ? 0 : memory::parse_bytes(size);
    } catch (const Error& error) {
      throw Error(fmt::format("{} (from the environment variable TARE_SIMULATE)", error.what()));
    }
  }();
  return capacity;
}

Allocator& allocator_of(Device device) {
  if (!device.is_cpu()) return caching_allocator_of(device);
  static auto* const host = new HostAllocator(device_listeners);
  return *host;
}

CachingAllocator& caching_allocator_of(Device device) {
  if (device.is_cpu()) fail("the cpu has no caching allocator, and so no streams or settings; use sim");
  CachingAllocator* allocator = allocators[slot_of(device)].load(std::memory_order_acquire);
  return allocator != nullptr ? *allocator : start(device);
}

Allocator& scratch_allocator() {
  static auto* const scratch = new HostAllocator;
  return *scratch;
}

std::vector<Device> started_devices() {
  std::vector<Device> devices = {kCPU};
  for (const auto& slot : allocators) {
    if (const CachingAllocator* allocator = slot) devices.push_back(allocator->device());
  }
  return devices;
}

void empty_all_caches() {
  scratch_allocator().empty_cache();
  empty_pinned_cache();
  for (const Device device : started_devices()) allocator_of(device).empty_cache();
}

namespace {

constinit std::atomic<bool> started{false};

std::mutex& streams_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

std::vector<Stream>& numbered_streams() {
  static auto* const streams = new std::vector<Stream>;
  return *streams;
}

}  // namespace

CachingAllocator& pinned_allocator() {
  static auto* const allocator = new CachingAllocator(
      kCPU, is_real_gpu(kCUDA) && cuda::is_available()
                ? gpu_of(kCUDA).make_pinned_driver()
                : std::make_unique<SimulatedDriver>(Allocator::kMaxBytes, SimulatedDriver::Backing::HostMemory));
  started = true;
  return *allocator;
}

void empty_pinned_cache() {
  if (started) pinned_allocator().empty_cache();
}

std::optional<int> PinnedStreams::number_of(const Stream& stream) {
  const std::lock_guard lock(streams_mutex());
  std::vector<Stream>& streams = numbered_streams();
  const auto number = static_cast<int>(std::find(streams.begin(), streams.end(), stream) - streams.begin()) + 1;
  if (number == kMaxStreams) return std::nullopt;
  if (number > std::ssize(streams)) streams.push_back(stream);
  return number;
}

Stream PinnedStreams::stream_at(int number) {
  const std::lock_guard lock(streams_mutex());
  return numbered_streams()[number - 1];
}

}  // namespace tare::detail
