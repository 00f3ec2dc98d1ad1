#pragma once

#include <tare/memory/device.hpp>

namespace tare {

/// A queue of work on a device. Memory allocated under one stream is cached for that stream alone.
class Stream {
 public:
  Device device() const { return device_; }
  int id() const { return id_; }
  /// Waits for the work queued so far.
  void synchronize() const;

  friend bool operator==(const Stream&, const Stream&) = default;

 private:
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
  StreamGuard(const StreamGuard&) = delete;
  StreamGuard& operator=(const StreamGuard&) = delete;
  ~StreamGuard();

 private:
  Stream previous_;
};

}  // namespace tare
