// Automatic recomputation, after Kirisame et al., "Dynamic Tensor Rematerialization" (2021).
//
// Under a RecomputeGuard every kernel launch goes into a log, with what it read and wrote. The log knows storages and
// not tensors, so views, writes in place and random draws need nothing of their own, and a kernel that runs again gives
// the same bits. When memory runs short, storages that only graphs hold are evicted. When a graph wants one back, the
// kernels that led to it run again.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "extras/recompute/src/scoped.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail::recompute {

struct Value;

/// What a RecomputeGuard puts in its thread's state. Copies of that state may outlive the guard.
struct Logging {
  std::uint64_t first_birth = Tracked::births(CensusLock());  ///< Older storages were made before the guard.
  std::atomic<bool> has_ended{false};
};
/// Null if this thread's launches are not being logged.
const Logging* current_logging();

/// Set while this extra launches kernels of its own.
inline constinit thread_local bool is_paused = false;
/// A running kernel has pointers into its operands, which must then stay where they are.
inline constinit thread_local bool is_in_kernel = false;

/// Each guard and each value is one. While there is none, this extra does nothing.
class User {
 public:
  User() { ++count_; }
  ~User();
  static bool any() { return count_.load(std::memory_order_relaxed) > 0; }

 private:
  WatchesLaunches watches_;
  static constinit inline std::atomic<std::size_t> count_{0};
};

/// The result lives around the run of the kernel, which it logs unless that throws.
std::unique_ptr<LaunchObserver::Running> log_launch(const Launch& launch);
void note_read(const Array& array);
void note_write(const Array& array);
void note_free(const Storage& storage) noexcept;

/// A graph's hold on an array. While such holds are all that its storage has, the log may swap that for an empty one.
class Hold {
 public:
  Hold() = default;
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  /// False if the array cannot be recomputed. It must outlive this, and be read only through it.
  bool take(Array& array);
  /// Recomputes it if it was evicted.
  Array get() const;
  bool was_overwritten() const;

 private:
  friend struct Value;

  Array* array_ = nullptr;
  std::shared_ptr<Value> value_;  ///< Null once the storage is written to.
  std::uint32_t version_ = 0;     ///< The storage's, before that write.
  double time_ = 0;
};

/// Forgets how this thread's unsaved storages were made, so that one step's log does not hang on to the last.
void forget_unsaved() noexcept;

struct Shortage {
  std::size_t bytes;
  int stream;
  int attempts;  ///< To make room for this request, so far.
};

/// Evicts what it takes for the request to fit. False if that cannot be done.
bool evict_for(Allocator& allocator, const Shortage& shortage);
/// What could not be evicted, and why. It is empty if the log has nothing of this allocator's.
std::string describe_room(const Allocator& allocator);

}  // namespace tare::detail::recompute
