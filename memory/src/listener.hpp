// The one way out of this module: an allocator tells its listener what it does, and calls it when memory runs short.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

#include <tare/memory/call_site.hpp>
#include <tare/memory/error.hpp>
#include <tare/memory/use.hpp>

#include "memory/src/requests.hpp"

namespace tare::detail {

struct MemoryEvent {
  enum class Op : std::uint8_t { Alloc, Free, RecordStream, EmptyCache, Synchronize, Reserve, Release, Mark };
  static constexpr std::uint8_t kAllStreams = 255;

  Op op = Op::Synchronize;
  memory::Use use = memory::Use::Tensor;
  std::uint8_t stream = 0;
  bool failed = false;        ///< An alloc that ran out of memory.
  std::uint8_t page_mib = 0;  ///< Not 0 if what is reserved or released are pages of an expandable segment.
  std::uint32_t text = 0;     ///< In a timeline: the number of an alloc's origin, or of a mark's name.
  std::uint64_t id = 0;       ///< Of the allocation. An allocator uses it again once that is freed.
  std::size_t bytes = 0;      ///< As requested.
  std::size_t size = 0;       ///< Of the block or segment.
  std::uint64_t segment = 0;  ///< From 1. The cpu's blocks lie in none.
  std::size_t offset = 0;
};

struct Failure {
  Device device;
  OutOfMemoryError::Figures figures;
  Origin origin;
  std::string refusal;  ///< The cause, if the capacity was not.
  RequestHistory earlier;

  /// The request, and where the capacity went.
  std::string describe() const;
};

class Allocator;

struct Shortage {
  std::size_t bytes;
  int stream;
  int attempts;  ///< To make room for this request, so far.
};

class Listener {
 public:
  bool wants_events() const { return wants_events_.load(std::memory_order_relaxed); }

  /// Under the allocator's lock, if events are wanted.
  virtual void on_event(Device device, const MemoryEvent& event) noexcept = 0;
  /// Outside the lock, if events are wanted, once a new block belongs to a storage.
  virtual void on_storage(Device /*device*/) noexcept {}
  virtual bool might_make_room() const { return false; }
  /// Outside the lock, before a request fails. True if it freed blocks, so that the request is tried again.
  virtual bool make_room(Allocator& /*allocator*/, const Shortage& /*shortage*/) { return false; }
  /// Outside the lock. The result is thrown.
  virtual OutOfMemoryError on_failure(const Failure& failure) {
    return {failure.describe(), failure.device, failure.figures};
  }

 protected:
  ~Listener() = default;

  std::atomic<bool> wants_events_{false};
};

/// Every device's listener. It is defined by the inspect module, which is how a program gets explanations and
/// TARE_TRACE without asking for them.
Listener& device_listener();

}  // namespace tare::detail
