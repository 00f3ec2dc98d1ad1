// Where the thread's state keeps what it knows of each device.
#pragma once

#include <tare/memory/stream.hpp>

#include "base/internal/thread_state.hpp"

namespace tare::detail {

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
