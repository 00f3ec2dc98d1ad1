#include <array>
#include <atomic>

#include "memory/src/caching_allocator.hpp"
#include "memory/src/current_streams.hpp"
#include "memory/src/devices.hpp"
#include "memory/src/gpu.hpp"

namespace tare {

using namespace detail;

Stream default_stream(Device device) { return {device, 0}; }

Stream current_stream(Device device) { return {device, current_streams[device]}; }

Stream new_stream(Device device) {
  constexpr unsigned kPooledStreams = 32;
  caching_allocator_of(device);  // Refuses a device that has no streams.
  static constinit std::array<std::atomic<unsigned>, CurrentStreams::kSlots> handed_out{};
  return {device, static_cast<int>(1 + handed_out[CurrentStreams::slot_of(device)]++ % kPooledStreams)};
}

void Stream::synchronize() const {
  if (device_.is_cuda()) gpu_of(device_).synchronize(id_);
  if (is_simulated(device_)) caching_allocator_of(device_).synchronize(id_);
}

void synchronize(Device device) {
  if (device.is_cuda()) gpu_of(device).synchronize_all();
  for (int id = 0; is_simulated(device) && id < kMaxStreams; ++id) caching_allocator_of(device).synchronize(id);
}

StreamGuard::StreamGuard(Stream stream) : previous_(current_stream(stream.device())) {
  current_streams[stream.device()] = static_cast<std::uint8_t>(stream.id());
}

StreamGuard::~StreamGuard() { current_streams[previous_.device()] = static_cast<std::uint8_t>(previous_.id()); }

}  // namespace tare
