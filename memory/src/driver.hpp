#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace tare::detail {

/// Streams are numbered from 0, the default one, to below this.
inline constexpr int kMaxStreams = 64;

/// What the caching allocator needs of a device, behind a capacity. It is called under the allocator's lock.
class Driver {
 public:
  using Event = std::uintptr_t;

  explicit Driver(std::size_t capacity) : capacity_(capacity) {}
  virtual ~Driver() = default;

  std::size_t capacity() const { return capacity_; }
  void set_capacity(std::size_t bytes) { capacity_ = bytes; }

  /// A new segment, or nothing if the capacity or the device itself has no room.
  std::optional<void*> reserve(std::size_t bytes) {
    const std::optional<void*> segment = has_room(bytes) ? obtain(bytes) : std::nullopt;
    device_refused_ = has_room(bytes) && !segment;
    if (segment) held_ += bytes;
    return segment;
  }

  void release(void* segment, std::size_t bytes) {
    give_back(segment, bytes);
    held_ -= bytes;
  }

  /// Segments are ordered by their numbers, as PyTorch's are by their addresses. `size` is 0 for a range.
  virtual std::uint64_t next_segment(std::size_t /*size*/) { return ++segments_; }

  // For expandable segments: a range of addresses, which costs nothing until its pages are backed.
  virtual bool has_ranges() const { return false; }
  virtual std::optional<void*> open_range(std::size_t /*bytes*/) { return std::nullopt; }
  virtual void close_range(void* /*range*/, std::size_t /*bytes*/) {}
  bool back(std::size_t bytes) {
    device_refused_ = has_room(bytes) && !can_back(bytes);
    if (!has_room(bytes) || device_refused_) return false;
    held_ += bytes;
    return true;
  }
  void unback(void* range, std::size_t offset, std::size_t bytes) {
    discard(range, offset, bytes);
    held_ -= bytes;
  }

  /// Why the last request was refused, unless it was the capacity.
  std::string refusal() const { return device_refused_ ? describe_shortage() : ""; }

  /// Marks the work queued on a stream so far.
  virtual Event record(int stream) noexcept = 0;
  /// Whether that work is done. After a yes the event is spent.
  virtual bool finished(int stream, Event event) = 0;
  virtual void synchronize(int stream) = 0;

 protected:
  std::size_t held() const { return held_; }

 private:
  bool has_room(std::size_t bytes) const { return bytes <= capacity_ && held_ <= capacity_ - bytes; }
  virtual std::optional<void*> obtain(std::size_t bytes) = 0;
  virtual void give_back(void* segment, std::size_t bytes) = 0;
  virtual bool can_back(std::size_t /*bytes*/) { return true; }
  virtual void discard(void* /*range*/, std::size_t /*offset*/, std::size_t /*bytes*/) {}
  virtual std::string describe_shortage() const = 0;

  std::size_t capacity_;
  std::size_t held_ = 0;
  std::uint64_t segments_ = 0;
  bool device_refused_ = false;
};

}  // namespace tare::detail
