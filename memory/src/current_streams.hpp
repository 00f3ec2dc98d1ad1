#pragma once

#include <array>
#include <cstdint>

#include <tare/memory/stream.hpp>

namespace tare::detail {

/// A thread's current stream on each device.
struct CurrentStreams {
  static constexpr std::size_t kSlots = std::size_t{4} * Device::kMaxPerType;
  static std::size_t slot_of(Device device) {
    return static_cast<std::size_t>(device.type()) * Device::kMaxPerType + device.index();
  }

  static Stream stream(Device device, int id) { return {device, id}; }
  std::uint8_t& operator[](Device device) { return ids[slot_of(device)]; }

  std::array<std::uint8_t, kSlots> ids{};
};

inline constinit thread_local CurrentStreams current_streams;

}  // namespace tare::detail
