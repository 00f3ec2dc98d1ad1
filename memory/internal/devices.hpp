// Each device's allocator. They are made on first use and never destroyed, so they outlive static tensors.
#pragma once

#include <optional>

#include <tare/memory/stream.hpp>

#include "base/internal/thread_state.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::detail {

class CachingAllocator;

/// The capacity that TARE_SIMULATE gives to cuda:0, which then works as sim does. It is 0 if that is not set.
std::size_t simulated_cuda_capacity();
inline bool is_real_gpu(Device device) { return device.is_cuda() && simulated_cuda_capacity() == 0; }
/// Whether its driver, and so its streams, are simulated.
inline bool is_simulated(Device device) { return !device.is_cpu() && !is_real_gpu(device); }

/// "cuda:0", or "cuda:0 (simulated)".
inline std::string name_in_messages(Device device) {
  return device.str() + (device.is_cuda() && is_simulated(device) ? " (simulated)" : "");
}

/// Throws an Error if the device is not available.
Allocator& allocator_of(Device device);
/// As allocator_of, and throws for the cpu too.
CachingAllocator& caching_allocator_of(Device device);
/// Kernels' working space: host memory that counts on no device.
Allocator& scratch_allocator();

/// Those whose allocator exists.
std::vector<Device> started_devices();
void empty_all_caches();

// Page-locked host memory, which a GPU can copy while the program goes on. It has a caching allocator of its own.

/// Without a GPU it hands out ordinary memory, so that the same programs run.
CachingAllocator& pinned_allocator();
/// Does nothing if it was never used.
void empty_pinned_cache();

/// That allocator serves all devices, so it needs one numbering of all their streams.
struct PinnedStreams {
  /// From 1 up, in the order of first use. Nothing, once the numbers have run out.
  static std::optional<int> number_of(const Stream& stream);
  static Stream stream_at(int number);
};

// Where the thread's state keeps what it knows of each device.

static_assert(kDeviceSlots == std::size_t{4} * Device::kMaxPerType);

inline std::uint8_t slot_of(Device device) {
  return static_cast<int>(device.type()) * Device::kMaxPerType + device.index();
}

inline Device device_at(std::uint8_t slot) {
  return {static_cast<DeviceType>(slot / Device::kMaxPerType), slot % Device::kMaxPerType};
}

inline std::uint8_t current_stream_id(Device device) { return thread_state().streams[slot_of(device)]; }

/// Opens Stream's private constructor to the library.
struct StreamAccess {
  static Stream stream(Device device, int id) { return {device, id}; }
};

}  // namespace tare::detail
