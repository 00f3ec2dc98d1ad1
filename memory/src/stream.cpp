#include <array>
#include <atomic>
#include <chrono>

#include "base/internal/fail.hpp"
#include "memory/internal/caching_allocator.hpp"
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
  if (is_real_gpu(device_)) gpu_of(device_).synchronize(id_);
  if (is_simulated(device_)) caching_allocator_of(device_).synchronize(id_);
}

void synchronize(Device device) {
  if (is_real_gpu(device)) gpu_of(device).synchronize_all();
  for (int id = 0; is_simulated(device) && id < kMaxStreams; ++id) caching_allocator_of(device).synchronize(id);
}

StreamGuard::StreamGuard(Stream stream)
    : guard_([stream](ThreadState& state) { state.streams[slot_of(stream.device())] = stream.id(); }) {}

namespace {

/// On the host, ops have run by the time that they return. On sim the stream still counts as busy.
class HostMarker final : public Marker {
 public:
  explicit HostMarker(const Stream& stream) : stream_(stream) {
    if (is_simulated(stream.device())) event_ = caching_allocator_of(stream.device()).mark(stream.id());
  }

  bool reached() override { return !event_ || caching_allocator_of(stream_.device()).reached(stream_.id(), *event_); }
  void synchronize() override {
    if (!reached()) stream_.synchronize();
  }
  void hold_back(const Stream& /*stream*/) override {}
  double milliseconds_until(Marker& end) override {
    return std::chrono::duration<double, std::milli>(static_cast<HostMarker&>(end).time_ - time_).count();
  }

 private:
  Stream stream_;
  std::optional<Driver::Event> event_;
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

}  // namespace

void Event::record(const Stream& stream) {
  const Device device = stream.device();
  marker_ = is_real_gpu(device) ? gpu_of(device).mark(stream.id()) : std::make_unique<HostMarker>(stream);
  device_ = device;
}

bool Event::query() const { return !marker_ || marker_->reached(); }

void Event::synchronize() const {
  if (marker_) marker_->synchronize();
}

double Event::elapsed_time(const Event& end) const {
  if (!marker_ || !end.marker_ || device_ != end.device_) {
    fail("elapsed_time needs two events that were recorded on one device; call record() on both");
  }
  synchronize();
  end.synchronize();
  return marker_->milliseconds_until(*end.marker_);
}

Event Stream::record_event() const {
  Event event;
  event.record(*this);
  return event;
}

void Stream::wait_event(const Event& event) const {
  if (event.marker_) event.marker_->hold_back(*this);
}

}  // namespace tare
