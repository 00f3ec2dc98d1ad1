// Automatic recomputation, after Kirisame et al., "Dynamic Tensor Rematerialization" (2021).
//
// Every kernel runs through launch(). Under a RecomputeGuard that also puts it on a tape, with what it read and wrote.
// The tape knows storages and not tensors, so views, writes in place and random draws need nothing of their own, and
// a kernel that runs again gives the same bits. When memory runs short, storages that only graphs hold are dropped;
// when a graph wants one back, the kernels that led to it run again.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "memory/src/scoped.hpp"
#include "tensor/src/array.hpp"

namespace tare::detail {

inline constinit thread_local bool grad_enabled = true;
/// Whether this thread runs something for the second time, so that what it updates on the side must stay as it is.
inline constinit thread_local bool rerunning = false;

namespace tape {

inline constexpr std::uint64_t kNever = UINT64_MAX;
/// The birth number from which this thread has been taping.
inline constinit thread_local std::uint64_t taping_since = kNever;
/// Guards and values. Without any, a launch costs one test.
inline constinit std::atomic<std::size_t> users{0};

/// A running kernel has pointers into its operands.
inline constinit thread_local bool is_in_kernel = false;

struct Work {
  std::size_t outputs = 1;    ///< How many of the operands, from the first, the kernel writes.
  std::int64_t products = 0;  ///< Multiply-adds, or their like, besides moving the operands.
};

using Operands = std::span<const Array* const>;
using Kernel = std::function<void(std::span<const Array>)>;

/// Lives around one run of a kernel, which it tapes unless that throws.
class Entry {
 public:
  Entry(Work work, Operands operands, Kernel kernel);
  Entry(const Entry&) = delete;
  Entry& operator=(const Entry&) = delete;
  ~Entry();

 private:
  std::vector<std::pair<std::shared_ptr<Value>, Storage*>> results_;
  int exceptions_ = std::uncaught_exceptions();
  Scoped<bool> running_{is_in_kernel, true};
};

inline bool is_in_use() { return users.load(std::memory_order_relaxed) > 0; }

/// Calls `kernel(arrays...)`. It may be kept, so it captures only plain values. Any array may be undefined.
template <class Call, class... Arrays>
auto launch(Work work, const Call& kernel, const Arrays&... arrays) {
  if (!is_in_use()) return kernel(arrays...);
  const auto again = [kernel]<std::size_t... I>(std::index_sequence<I...>) {
    return [kernel](std::span<const Array> operands) { kernel(operands[I]...); };
  }
  (std::index_sequence_for<Arrays...>());
  const Entry entry(work, std::array{&arrays...}, again);
  return kernel(arrays...);
}

// Call these before using an array's memory other than through launch().
void before_read(const Array& array);
void before_write(const Array& array);

/// A graph's hold on an array. While such holds are all that its storage has, the tape may swap that for an empty one.
class Hold {
 public:
  Hold() = default;
  Hold(const Hold&) = delete;
  Hold& operator=(const Hold&) = delete;
  ~Hold();

  /// False if the array cannot be recomputed. It must outlive this, and be read only through it.
  bool take(Array& array);
  /// Recomputes it if it was dropped.
  Array get() const;
  bool was_overwritten() const;

 private:
  friend struct tare::detail::Value;

  Array* array_ = nullptr;
  std::shared_ptr<Value> value_;  ///< Null once the storage is written to.
  std::uint32_t version_ = 0;     ///< The storage's, before that write.
  double time_ = 0;
};

/// Forgets how this thread's unsaved storages were made, so that one step's tape does not hang on to the last.
void cut();

/// Drops what it takes for the request to fit. False if that cannot be done.
bool make_room(Allocator& allocator, const Shortage& shortage);
/// What was dropped and what could not be. Empty if the tape has nothing of this allocator's.
std::string describe_room(const Allocator& allocator);

}  // namespace tape
}  // namespace tare::detail
