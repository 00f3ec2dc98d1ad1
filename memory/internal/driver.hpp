// The caching allocator gets its memory from a driver, in large pieces called segments. On a real GPU the driver calls
// cudaMalloc. The simulated GPU's driver takes host memory, and that of the meta device only counts bytes. Memory runs
// out when the driver refuses a segment, or when one would pass the limit of set_memory_fraction().
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

namespace tare::detail {

/// A stream is a queue of work on a device. Their numbers run from 0, the default one, to kMaxStreams - 1.
inline constexpr int kMaxStreams = 64;

/// Supplies one device's segments, up to a capacity. Only the allocator calls it, under its lock.
class Driver {
 public:
  explicit Driver(std::size_t capacity) : capacity_(capacity) {}
  virtual ~Driver() = default;

  std::size_t capacity() const { return capacity_; }
  void set_capacity(std::size_t bytes) { capacity_ = bytes; }
  /// A simulated GPU can leave some of its capacity to a CUDA context, as a real one must.
  void set_aside(std::size_t bytes) { set_aside_ = bytes; }
  std::size_t usable() const { return capacity_ > set_aside_ ? capacity_ - set_aside_ : 0; }

  /// The address of a new segment, or nothing if the capacity or the device itself has no room for it.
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

  /// Why the last request was refused. It is empty if the capacity was the cause.
  std::string refusal() const { return device_refused_ ? describe_shortage() : ""; }

  /// Numbers a new segment. The allocator orders segments by their numbers, where PyTorch orders them by address.
  virtual std::uint64_t next_segment(std::size_t /*size*/) { return ++segments_; }

  /// An event marks a point in a stream's queue. Events matter only when several streams use one block.
  using Event = std::uintptr_t;
  /// Marks the work that has been queued on the stream so far.
  virtual Event record(int stream) noexcept = 0;
  /// Whether that work is done. Once it has said yes, it must not be asked about that event again.
  virtual bool finished(int stream, Event event) = 0;
  /// Waits until all the stream's work is done.
  virtual void synchronize(int stream) = 0;

  // The rest is for expandable segments. Such a segment is a range of addresses, which costs nothing until pages of
  // memory are mapped into it.
  virtual bool has_ranges() const { return false; }
  virtual std::optional<void*> open_range(std::size_t /*bytes*/, std::size_t /*page*/) { return std::nullopt; }
  virtual void close_range(void* /*range*/, std::size_t /*bytes*/) {}
  bool map(void* range, std::size_t offset, std::size_t bytes) {
    device_refused_ = has_room(bytes) && !commit(range, offset, bytes);
    if (!has_room(bytes) || device_refused_) return false;
    held_ += bytes;
    return true;
  }
  void unmap(void* range, std::size_t offset, std::size_t bytes) {
    discard(range, offset, bytes);
    held_ -= bytes;
  }

 protected:
  std::size_t held() const { return held_; }

 private:
  bool has_room(std::size_t bytes) const { return bytes <= usable() && held_ <= usable() - bytes; }

  // What each kind of device must or may provide.
  virtual std::optional<void*> obtain(std::size_t bytes) = 0;
  virtual void give_back(void* segment, std::size_t bytes) = 0;
  virtual std::string describe_shortage() const = 0;
  virtual bool commit(void* /*range*/, std::size_t /*offset*/, std::size_t /*bytes*/) { return true; }
  virtual void discard(void* /*range*/, std::size_t /*offset*/, std::size_t /*bytes*/) {}

  std::size_t capacity_;
  std::size_t set_aside_ = 0;
  std::size_t held_ = 0;  ///< The bytes of all segments that have been reserved and not released.
  std::uint64_t segments_ = 0;
  bool device_refused_ = false;
};

}  // namespace tare::detail
