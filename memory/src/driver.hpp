#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

namespace tare::detail {

/// Streams are numbered from 0, the default one, to below this.
inline constexpr int kMaxStreams = 64;

/// What the caching allocator needs of a device. It is called under the allocator's lock.
class Driver {
 public:
  using Event = std::uint64_t;

  virtual ~Driver() = default;

  virtual std::size_t capacity() const = 0;
  virtual void set_capacity(std::size_t bytes) = 0;

  /// A new segment, or nothing if there is no room.
  virtual std::optional<void*> reserve(std::size_t bytes) = 0;
  virtual void release(void* segment, std::size_t bytes) noexcept = 0;
  /// Whether the last refusal came from the host's memory and not from the capacity.
  virtual bool host_refused() const { return false; }

  /// Marks the work queued on a stream so far.
  virtual Event record(int stream) noexcept = 0;
  /// Whether that work is done. After a yes the event is spent.
  virtual bool finished(int stream, Event event) = 0;
  virtual void synchronize(int stream) = 0;
};

}  // namespace tare::detail
