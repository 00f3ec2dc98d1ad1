#pragma once

#include <memory>

#include <tare/base/state_guard.hpp>
#include <tare/memory/device.hpp>

namespace tare {

namespace detail {
class Marker;
struct StreamAccess;
}  // namespace detail

class Stream;

/// A point in a stream's queue. One that was never recorded counts as reached.
class Event {
 public:
  /// Marks the work queued on the stream so far.
  void record(const Stream& stream);
  /// Whether that work is done.
  bool query() const;
  void synchronize() const;
  /// Waits for both, and returns the milliseconds between them.
  double elapsed_time(const Event& end) const;

 private:
  friend class Stream;

  std::shared_ptr<detail::Marker> marker_;
  Device device_;
};

/// A queue of work on a device. Memory allocated under one stream is cached for that stream alone.
class Stream {
 public:
  Device device() const { return device_; }
  int id() const { return id_; }
  /// Waits for the work queued so far.
  void synchronize() const;
  /// Whether that work is done.
  bool query() const { return record_event().query(); }

  Event record_event() const;
  /// Later work on this stream waits for the event, or for the other's work so far. The program does not wait.
  void wait_event(const Event& event) const;
  void wait_stream(const Stream& other) const { wait_event(other.record_event()); }

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
  friend struct detail::StreamAccess;
  friend Stream default_stream(Device device);
  friend Stream current_stream(Device device);
  friend Stream new_stream(Device device);
  Stream(Device device, int id) : device_(device), id_(id) {}

  Device device_;
  int id_;
};

Stream default_stream(Device device);
Stream current_stream(Device device);
/// The next of a pool of 32 streams, in turn, as in PyTorch.
Stream new_stream(Device device);
/// Waits for every stream of the device.
void synchronize(Device device);

/// Makes a stream this thread's current one on its device, until the end of the scope.
class StreamGuard {
 public:
  explicit StreamGuard(Stream stream);

 private:
  detail::StateGuard guard_;
};

}  // namespace tare
