// With fragmentation a batch can fit where a smaller one does not. But the bytes of its live tensors only grow with
// it, which gives a bound that can be found by halving. Below that bound, each batch is tried.
#include <optional>

#include <tare/inspect/largest_batch.hpp>
#include <tare/memory/memory.hpp>
#include <tare/tensor/options.hpp>

#include "base/internal/fail.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::memory {
namespace {

/// Above the batch that halving finds, at most this many are tried.
constexpr std::int64_t kMostTries = 500;

class Rehearsal {
 public:
  explicit Rehearsal(const std::function<void(std::int64_t)>& job) : job_(job) {}
  ~Rehearsal() {
    empty_cache(kMeta);
    set_capacity(kMeta, own_capacity_);
    reset_peak(kMeta);
  }

  /// The most bytes that its tensors asked for at once, or nothing if it ran out.
  std::optional<std::size_t> run(std::int64_t batch, std::size_t capacity) const {
    empty_cache(kMeta);
    set_capacity(kMeta, capacity);
    reset_peak(kMeta);
    const Stats before = stats(kMeta);
    try {
      job_(batch);
    } catch (const OutOfMemoryError& error) {
      if (error.device() != Device(kMeta)) throw;
      return std::nullopt;
    }
    const Stats after = stats(kMeta);
    if (after.allocated.added == before.allocated.added) {
      detail::fail(
          "largest_batch: the job made no tensor on meta; leave the device to the default, or use tare::kMeta");
    }
    return after.requested.peak;
  }

 private:
  const std::function<void(std::int64_t)>& job_;
  std::size_t own_capacity_ = capacity(kMeta);
  DefaultDeviceGuard on_meta_{kMeta};
};

/// A number from `low` to `most` that passes, and whose successor does not, or is too large. `low` is taken to pass.
std::int64_t last_to_pass(std::int64_t low, std::int64_t most, const std::function<bool(std::int64_t)>& passes) {
  std::int64_t step = 1;
  for (; step <= most - low && passes(low + step); step *= 2) low += step;
  while ((step /= 2) > 0) {
    if (step <= most - low && passes(low + step)) low += step;
  }
  return low;
}

}  // namespace

std::int64_t largest_batch(std::size_t capacity, const std::function<void(std::int64_t)>& job, std::int64_t most) {
  if (!job || most < 1) detail::fail("largest_batch: it needs a job, and a limit of at least 1, not {}", most);
  most = std::min(most, std::int64_t{1} << 60);
  const Rehearsal rehearsal(job);
  const auto fits = [&](std::int64_t batch) { return rehearsal.run(batch, capacity).has_value(); };
  const auto might_fit = [&](std::int64_t batch) {
    return rehearsal.run(batch, detail::Allocator::kMaxBytes).value_or(SIZE_MAX) <= capacity;
  };
  const std::int64_t found = last_to_pass(0, most, fits);
  for (std::int64_t batch = last_to_pass(found, std::min(most, found + kMostTries), might_fit); batch > found + 1;
       --batch) {
    if (fits(batch)) return last_to_pass(batch, most, fits);
  }
  return found;
}

}  // namespace tare::memory
