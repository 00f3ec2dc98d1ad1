#pragma once

#include <memory>

#include <tare/memory/memory.hpp>
#include <tare/memory/stream.hpp>

#include "memory/internal/driver.hpp"

namespace tare::detail {

/// A point in a stream's queue.
class Marker {
 public:
  virtual ~Marker() = default;

  virtual bool reached() = 0;
  virtual void synchronize() = 0;
  /// Later work on `stream` starts only once this is reached.
  virtual void hold_back(const Stream& stream) = 0;
  /// Both are reached, and on one device.
  virtual double milliseconds_until(Marker& end) = 0;
};

/// One CUDA device, for the code that includes no CUDA header. Thread-safe.
class Gpu {
 public:
  virtual std::unique_ptr<Driver> make_driver() = 0;
  /// Page-locked host memory that every device can use. Its events are by PinnedStreams' numbers.
  virtual std::unique_ptr<Driver> make_pinned_driver() = 0;
  virtual memory::MemoryInfo memory_info() = 0;

  virtual std::unique_ptr<Marker> mark(int stream) = 0;
  /// These two throw for an IndexFault.
  virtual void synchronize(int stream) = 0;
  virtual void synchronize_all() = 0;

  /// Queues a copy between any two places.
  virtual void transfer(void* to, const void* from, std::size_t bytes, int stream) = 0;

 protected:
  ~Gpu() = default;
};

/// Throws an Error that says why, if the device is not available.
Gpu& gpu_of(Device device);

}  // namespace tare::detail
