#include <array>
#include <atomic>

#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/current_streams.hpp"
#include "memory/internal/devices.hpp"
#include "memory/internal/gpu.hpp"

namespace tare {

using namespace detail;

Stream default_stream(Device device) { return {device, 0}; }

Stream current_stream(Device device) { return {device, current_stream_id(device)}; }

Stream new_stream(Device device) {
  constexpr unsigned kPooledStreams = 32;
  caching_allocator_of(device);  // Refuses a device that has no streams.
  static constinit std::array<std::atomic<unsigned>, kDeviceSlots> handed_out{};
  return {device, static_cast<int>(1 + handed_out[slot_of(device)]++ % kPooledStreams)};
}

void Stream::synchronize() const {
  if (device_.is_cuda()) gpu_of(device_).synchronize(id_);
  if (is_simulated(device_)) caching_allocator_of(device_).synchronize(id_);
}

void synchronize(Device device) {
  if (device.is_cuda()) gpu_of(device).synchronize_all();
  for (int id = 0; is_simulated(device) && id < kMaxStreams; ++id) caching_allocator_of(device).synchronize(id);
}

StreamGuard::StreamGuard(Stream stream)
    : guard_([stream](ThreadState& state) { state.streams[slot_of(stream.device())] = stream.id(); }) {}

}  // namespace tare
