#pragma once

#include <cmath>

#include "base/internal/op_scope.hpp"
#include "kernels/src/gpu/access.hpp"
#include "memory/internal/allocator.hpp"
#include "memory/internal/gpu.hpp"

namespace tare::detail::gpu {

/// The offsets of an Indexing's pairs.
struct Pairing {
  static constexpr std::int64_t kNowhere = -1;

  template <class Launcher>
  Pairing(Launcher& launcher, const Indexing& job)
      : index(job.index),
        dense(job.dense.axes),
        indexed(job.indexed.axes),
        width(job.width),
        stride(job.stride),
        limit(job.limit),
        fault(launcher.fault()) {}

  /// An index out of range is reported, and then skipped.
  TARE_HD std::int64_t indexed_offset(std::int64_t i) const {
    const std::int64_t chosen = index.read(i);
    if (chosen >= 0 && chosen < limit) return indexed.offset(i) + chosen * stride;
#ifdef __CUDA_ARCH__
    // Over PCIe the swap is not atomic with the host's reset, so it is tried only on a record that looks free.
    if (*static_cast<volatile int*>(&fault->claimed) != 0 || atomicCAS(&fault->claimed, 0, 1) != 0) return kNowhere;
#else
    if (fault->claimed++ != 0) return kNowhere;
#endif
    fault->index = chosen;
    fault->limit = limit;
    fault->origin = origin;
#ifdef __CUDA_ARCH__
    __threadfence_system();
#endif
    fault->ready = 1;
    return kNowhere;
  }

  Access<std::int64_t> index;
  Loops dense;
  Loops indexed;
  std::int64_t width;
  std::int64_t stride;
  std::int64_t limit;
  IndexFault* fault;
  Origin origin = current_origin;
};

template <class T>
struct GatherBody {
  Pairing pairs;
  T* dense;
  const T* indexed;

  TARE_HD void operator()(std::int64_t element) const {
    const std::int64_t i = element / pairs.width;
    const std::int64_t column = element - i * pairs.width;
    const std::int64_t from = pairs.indexed_offset(i);
    dense[pairs.dense.offset(i) + column] = from == Pairing::kNowhere ? T{} : indexed[from + column];
  }
};

template <class Launcher>
void gather(Launcher launcher, const Indexing& job) {
  with_type(job.dense.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.each(job.count * job.width,
                  GatherBody<T>{{launcher, job}, as<T>(job.dense.data), as<T>(job.indexed.data)});
  });
}

struct ListTargetsBody {
  Pairing pairs;
  std::int64_t* targets;
  std::int64_t* positions;

  TARE_HD void operator()(std::int64_t i) const {
    targets[i] = pairs.indexed_offset(i);
    positions[i] = i;
  }
};

/// Atomic additions would come in a different order each run. So the pairs are sorted by target, and the first of
/// each run of equal targets adds up the run. So that one thread need not walk a long run alone, the list is cut into
/// pieces, and an earlier launch sums the start of each piece. Pairs that are distinct anyway need no list.
template <class T>
struct ScatterBody {
  using A = Arithmetic<T>;

  Pairing pairs;
  const T* dense;
  T* indexed;
  std::int64_t count;
  bool assigns;
  const std::int64_t* targets = nullptr;
  const std::int64_t* positions = nullptr;
  std::int64_t piece_length = 0;
  A* starts = nullptr;  ///< [pieces, width]
  bool sums_starts = false;

  TARE_HD A value(std::int64_t position, std::int64_t column) const {
    return dense[pairs.dense.offset(position) + column];
  }

  TARE_HD bool continues_run(std::int64_t i) const { return i > 0 && i < count && targets[i] == targets[i - 1]; }

  /// Adds the pairs from `i` to the end of their run or piece, and leaves `i` after them.
  TARE_HD A add_within_piece(A sum, std::int64_t& i, std::int64_t column) const {
    const std::int64_t end = (i / piece_length + 1) * piece_length;
    do {
      sum = static_cast<A>(sum + value(positions[i], column));
    } while (++i < end && continues_run(i));
    return sum;
  }

  TARE_HD void operator()(std::int64_t element) const {
    std::int64_t i = element / pairs.width;
    const std::int64_t column = element - i * pairs.width;
    if (sums_starts) {
      if (continues_run(i *= piece_length)) starts[element] = add_within_piece(0, i, column);
      return;
    }
    const std::int64_t target = targets == nullptr ? pairs.indexed_offset(i) : targets[i];
    if (target == Pairing::kNowhere) return;
    T& out = indexed[target + column];
    if (targets == nullptr) {
      out = static_cast<T>(assigns ? value(i, column) : static_cast<A>(out + value(i, column)));
    } else if (assigns) {
      if (!continues_run(i + 1)) out = static_cast<T>(value(positions[i], column));
    } else if (!continues_run(i)) {
      A sum = add_within_piece(out, i, column);
      for (; i < count && targets[i] == target; i += piece_length)
        sum = static_cast<A>(sum + starts[i / piece_length * pairs.width + column]);
      out = static_cast<T>(sum);
    }
  }
};

template <class Launcher>
void scatter(Launcher launcher, const Indexing& job) {
  with_type(job.dense.dtype, [&](auto zero) {
    using T = decltype(zero);
    ScatterBody<T> body{{launcher, job}, as<T>(job.dense.data), as<T>(job.indexed.data), job.count, job.assigns};
    if (job.distinct) return launcher.each(job.count * job.width, body);

    const Workspace memory = launcher.workspace(4 * job.count * sizeof(std::int64_t));
    const auto list = [&](int number) { return as<std::int64_t>(memory.data()) + number * job.count; };
    launcher.each(job.count, ListTargetsBody{body.pairs, list(0), list(1)});
    launcher.sort(job.count, list(0), list(1), list(2), list(3));
    body.targets = list(2);
    body.positions = list(3);
    body.piece_length = 32 + static_cast<std::int64_t>(std::sqrt(job.count));
    const bool has_pieces = !job.assigns && job.count > body.piece_length;
    const std::int64_t sums = has_pieces ? divide_up(job.count, body.piece_length) * job.width : 0;
    const Workspace starts = launcher.workspace(sums * sizeof(Arithmetic<T>));
    body.starts = as<Arithmetic<T>>(starts.data());
    body.sums_starts = true;
    if (has_pieces) launcher.each(sums, body);
    body.sums_starts = false;
    launcher.each(job.count * job.width, body);
  });
}

}  // namespace tare::detail::gpu
