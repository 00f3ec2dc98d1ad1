#pragma once

#include <cmath>

#include "kernels/src/gpu/access.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::detail::gpu {

template <class T>
struct SortKeysBody {
  const T* in;
  bool descending;
  std::int64_t* keys;
  std::int64_t* positions;

  TARE_HD void operator()(std::int64_t i) const {
    keys[i] = sort_key(in[i], descending);
    positions[i] = i;
  }
};

struct RowKeysBody {
  std::int64_t length;
  const std::int64_t* positions;
  std::int64_t* keys;

  TARE_HD void operator()(std::int64_t i) const { keys[i] = positions[i] / length; }
};

struct KeepFirstBody {
  Sort job;
  const std::int64_t* positions;

  TARE_HD void operator()(std::int64_t i) const {
    job.indices[i] = positions[i / job.kept * job.rows.length + i % job.kept] % job.rows.length;
  }
};

/// All elements by value, and then stably by row.
template <class Launcher>
void sort(Launcher launcher, const Sort& job) {
  const std::int64_t count = job.rows.count * job.rows.length;
  const Workspace memory = launcher.workspace(4 * count * sizeof(std::int64_t));
  const auto list = [&](int number) { return as<std::int64_t>(memory.data()) + number * count; };
  with_type(job.rows.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.each(count, SortKeysBody<T>{as<T>(job.in), job.descending, list(0), list(1)});
  });
  launcher.sort(count, list(0), list(1), list(2), list(3));
  if (job.rows.count > 1) {
    launcher.each(count, RowKeysBody{job.rows.length, list(3), list(0)});
    launcher.sort(count, list(0), list(3), list(2), list(1));
  }
  launcher.each(job.rows.count * job.kept, KeepFirstBody{job, list(job.rows.count > 1 ? 1 : 3)});
}

/// A line is cut into pieces. The first launch sums each, and the second runs through each from the sum of those
/// before.
template <class T>
struct ScanBody {
  Scan job;
  std::int64_t piece_length;
  reducer::Wide<T>* totals;
  bool writes;

  TARE_HD void operator()(std::int64_t item) const {
    const std::int64_t lines = job.outer * job.inner;
    const std::int64_t line = item % lines;
    const std::int64_t piece = item / lines;
    reducer::Wide<T> sum = 0;
    for (std::int64_t before = 0; writes && before < piece; ++before) sum += totals[before * lines + line];
    for (std::int64_t step = piece * piece_length; step < (piece + 1) * piece_length && step < job.length; ++step) {
      sum += as<T>(job.in)[job.offset(line, step)];
      if (writes) as<T>(job.out)[job.offset(line, step)] = static_cast<T>(sum);
    }
    if (!writes) totals[item] = sum;
  }
};

template <class Launcher>
void scan(Launcher launcher, const Scan& job) {
  const std::int64_t lines = job.outer * job.inner;
  const std::int64_t piece_length = 64 + static_cast<std::int64_t>(std::sqrt(job.length));
  const std::int64_t pieces = divide_up(job.length, piece_length);
  with_type(job.dtype, [&](auto zero) {
    using T = decltype(zero);
    const Workspace totals = launcher.workspace((pieces - 1) * lines * sizeof(reducer::Wide<T>));
    ScanBody<T> body{job, piece_length, as<reducer::Wide<T>>(totals.data()), false};
    if (pieces > 1) launcher.each((pieces - 1) * lines, body);
    body.writes = true;
    launcher.each(pieces * lines, body);
  });
}

}  // namespace tare::detail::gpu
