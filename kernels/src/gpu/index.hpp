#pragma once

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
/// each run adds up the run. Pairs that are distinct anyway need no lists.
template <class T>
struct ScatterBody {
  Pairing pairs;
  const T* dense;
  T* indexed;
  std::int64_t count;
  bool assigns;
  const std::int64_t* targets = nullptr;
  const std::int64_t* positions = nullptr;

  TARE_HD void operator()(std::int64_t element) const {
    std::int64_t i = element / pairs.width;
    const std::int64_t column = element - i * pairs.width;
    const std::int64_t target = targets == nullptr ? pairs.indexed_offset(i) : targets[i];
    if (target == Pairing::kNowhere) return;
    if (targets != nullptr && i > 0 && targets[i - 1] == target) return;
    Arithmetic<T> sum = indexed[target + column];
    do {
      const Arithmetic<T> value = dense[pairs.dense.offset(targets == nullptr ? i : positions[i]) + column];
      sum = assigns ? value : static_cast<Arithmetic<T>>(sum + value);
    } while (targets != nullptr && ++i < count && targets[i] == target);
    indexed[target + column] = static_cast<T>(sum);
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
    launcher.each(job.count * job.width, body);
  });
}

}  // namespace tare::detail::gpu
