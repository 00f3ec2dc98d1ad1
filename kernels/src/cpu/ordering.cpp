#include <algorithm>
#include <array>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"

namespace tare::detail {

namespace {

/// A key and a position.
using Keyed = std::array<std::int64_t, 2>;

/// Leaves the first `kept` of a row in `pairs`, in order.
template <class T>
void sort_row(const Sort& job, const T* row, bool in_heap, Keyed* pairs) {
  const auto before = [](const Keyed& a, const Keyed& b) { return a[0] != b[0] ? a[0] < b[0] : a[1] < b[1]; };
  const bool descending = job.descending;
  const std::int64_t length = job.rows.length;
  const std::int64_t held = in_heap ? job.kept : length;
  for (std::int64_t i = 0; i < held; ++i) pairs[i] = {sort_key(row[i], descending), i};
  if (in_heap) std::make_heap(pairs, pairs + held, before);
  for (std::int64_t i = held; i < length; ++i) {
    // Most lose to the last one that is held, which needs no key to see.
    const T last = row[pairs[0][1]];
    while (i < length && (descending ? row[i] <= last : row[i] >= last)) ++i;
    if (i == length || sort_key(row[i], descending) >= pairs[0][0]) continue;
    std::pop_heap(pairs, pairs + held, before);
    pairs[held - 1] = {sort_key(row[i], descending), i};
    std::push_heap(pairs, pairs + held, before);
  }
  std::sort(pairs, pairs + held, before);
}

/// Each line is contiguous.
template <class T>
void scan_rows(const Scan& job) {
  parallel_for(job.outer, 2 * job.length, [job](std::int64_t begin, std::int64_t end) {
    const std::int64_t stride = job.reversed ? -1 : 1;
    for (std::int64_t row = begin; row < end; ++row) {
      reducer::Wide<T> sum = 0;
      std::int64_t at = row * job.length + (job.reversed ? job.length - 1 : 0);
      for (std::int64_t step = 0; step < job.length; ++step, at += stride)
        as<T>(job.out)[at] = static_cast<T>(sum += as<T>(job.in)[at]);
    }
  });
}

}  // namespace

void CpuBackend::sort(const Sort& job) {
  const std::int64_t length = job.rows.length;
  const bool in_heap = job.kept < length / 8;
  parallel_for(job.rows.count, (in_heap ? 4 : 32) * length, [&](std::int64_t begin, std::int64_t end) {
    const Scratch<Keyed> pairs(in_heap ? job.kept : length);
    for (std::int64_t row = begin; row < end; ++row) {
      with_type(job.rows.dtype,
                [&]<class T>(T) { sort_row(job, as<T>(job.in) + row * length, in_heap, pairs.data()); });
      for (std::int64_t i = 0; i < job.kept; ++i) job.indices[row * job.kept + i] = pairs.data()[i][1];
    }
  });
}

void CpuBackend::scan(const Scan& job) {
  // Neighbouring lines advance together.
  constexpr std::int64_t kAbreast = 256;
  const std::int64_t groups = divide_up(job.inner, kAbreast);
  const std::int64_t stride = job.reversed ? -job.inner : job.inner;
  with_type(job.dtype, [&]<class T>(T) {
    if (job.inner == 1) return scan_rows<T>(job);
    parallel_for(job.outer * groups, job.length * std::min(job.inner, kAbreast),
                 [&](std::int64_t begin, std::int64_t end) {
                   std::array<reducer::Wide<T>, kAbreast> sums;
                   for (std::int64_t item = begin; item < end; ++item) {
                     const std::int64_t first = item % groups * kAbreast;
                     const std::int64_t width = std::min(kAbreast, job.inner - first);
                     std::fill_n(sums.begin(), width, 0);
                     std::int64_t at = job.offset(item / groups * job.inner + first, 0);
                     for (std::int64_t step = 0; step < job.length; ++step, at += stride) {
                       for (std::int64_t i = 0; i < width; ++i)
                         as<T>(job.out)[at + i] = static_cast<T>(sums[i] += as<T>(job.in)[at + i]);
                     }
                   }
                 });
  });
}

}  // namespace tare::detail
