#pragma once

#include <cstddef>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <tare/memory/device.hpp>
#include <tare/memory/error.hpp>

#include "memory/src/ledger.hpp"
#include "memory/src/listener.hpp"

namespace tare::detail {

struct Block;

struct Allocation {
  void* data = nullptr;  ///< Null if no bytes were asked for.
  std::size_t bytes = 0;
  Block* block = nullptr;                    ///< The caching allocator's record of it.
  std::size_t size = 0;                      ///< What counts as allocated.
  memory::Use use = memory::Use::Workspace;  ///< A storage fills it in when it frees the block.
};

/// The source of one device's memory. Every method is thread-safe.
class Allocator {
 public:
  /// No device has this much, and below it no rounding overflows.
  static constexpr std::size_t kMaxBytes = std::size_t{1} << 62;

  Allocator(Device device, Listener* listener) : device_(device), listener_(listener) {}
  virtual ~Allocator() = default;

  /// Throws OutOfMemoryError.
  virtual Allocation allocate(std::size_t bytes, int stream) = 0;
  virtual void free(const Allocation& allocation) noexcept = 0;
  virtual void empty_cache() = 0;
  virtual std::size_t capacity() const = 0;
  virtual void set_capacity(std::size_t bytes) = 0;

  /// The event that made a live allocation.
  virtual MemoryEvent describe(const Allocation& allocation) const = 0;
  /// The events that reserved what is reserved now.
  virtual std::vector<MemoryEvent> segments() const { return {}; }
  /// Which of these live allocations to free for a request that has just failed, sparing the later ones if it can.
  /// None, if all of them would not do.
  virtual std::vector<std::size_t> enough_to_free(std::span<const Allocation> offered, std::size_t bytes,
                                                  int stream) const = 0;

  Device device() const { return device_; }
  bool is_recorded() const { return listener_ != nullptr && listener_->wants_events(); }
  void announce_storage() const noexcept {
    if (is_recorded()) listener_->on_storage(device_);
  }

  memory::Stats stats() const {
    const std::lock_guard lock(mutex_);
    return ledger_.stats();
  }

  void reset_peak() {
    const std::lock_guard lock(mutex_);
    ledger_.reset_peaks();
  }

 protected:
  /// Lets the listener free blocks, outside the lock. True if it did.
  bool ask_for_room(std::unique_lock<std::mutex>& lock, const Shortage& shortage);
  bool might_make_room() const;
  /// Counts the failure, gives up the lock and throws. `refusal` is the cause, if the capacity was not.
  [[noreturn]] void run_out(std::unique_lock<std::mutex>& lock, std::size_t bytes, int stream, std::size_t capacity,
                            const std::string& refusal);

  void report(const MemoryEvent& event) const noexcept {
    if (is_recorded()) listener_->on_event(device_, event);
  }
  /// Only if is_recorded().
  void report(MemoryEvent::Op op, const Allocation& allocation) const noexcept {
    MemoryEvent event = describe(allocation);
    event.op = op;
    listener_->on_event(device_, event);
  }

  mutable std::mutex mutex_;
  Ledger ledger_;
  RequestLog requests_;

 private:
  Device device_;
  Listener* listener_;
};

/// Uninitialised memory for the length of a scope. On a GPU that scope may end once the work is queued, since the
/// block is next used only by later work on the same stream.
class Workspace {
 public:
  Workspace(Allocator& allocator, std::size_t bytes, int stream)
      : Workspace(allocator, allocator.allocate(bytes, stream)) {}
  Workspace(Allocator& allocator, const Allocation& allocation) : allocator_(allocator), allocation_(allocation) {}
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() { allocator_.free(allocation_); }

  void* data() const { return allocation_.data; }
  std::size_t bytes() const { return allocation_.bytes; }
  Allocation& allocation() { return allocation_; }

 private:
  Allocator& allocator_;
  Allocation allocation_;
};

}  // namespace tare::detail
