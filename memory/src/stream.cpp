#include <array>
#include <atomic>
#include <cstdint>

#include <tare/memory/stream.hpp>

#include "memory/src/caching_allocator.hpp"
#include "memory/src/devices.hpp"

namespace tare {
namespace {

constexpr unsigned kPooledStreams = 32;

template <class T>
using PerDevice = std::array<T, std::size_t{3} * Device::kMaxPerType>;

std::size_t slot_of(Device device) {
  return static_cast<std::size_t>(device.type()) * Device::kMaxPerType + device.index();
}

constinit thread_local PerDevice<std::uint8_t> current_ids{};

void make_current(const Stream& stream) {
  current_ids[slot_of(stream.device())] = static_cast<std::uint8_t>(stream.id());
}

}  // namespace

Stream default_stream(Device device) { return {device, 0}; }

Stream current_stream(Device device) { return {device, current_ids[slot_of(device)]}; }

Stream new_stream(Device device) {
  detail::caching_allocator_of(device);  // Refuses a device that has no streams.
  static constinit PerDevice<std::atomic<unsigned>> handed_out{};
  return {device, static_cast<int>(1 + handed_out[slot_of(device)]++ % kPooledStreams)};
}

void Stream::synchronize() const {
  if (!device_.is_cpu()) detail::caching_allocator_of(device_).synchronize(id_);
}

void synchronize(Device device) {
  if (device.is_cpu()) return;
  for (int id = 0; id < detail::kMaxStreams; ++id) detail::caching_allocator_of(device).synchronize(id);
}

StreamGuard::StreamGuard(Stream stream) : previous_(current_stream(stream.device())) { make_current(stream); }

StreamGuard::~StreamGuard() { make_current(previous_); }

}  // namespace tare
