// A reduction shares each output's terms among some parts, and then, if there are several, merges those. No step uses
// atomics, so results repeat.
#pragma once

#include <algorithm>

#include "kernels/src/gpu/access.hpp"
#include "kernels/src/gpu/totals.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::detail::gpu {

/// `Ends` has start(output), term(start, output, j) and store(output, total).
template <class R, class Ends>
struct ReduceBody {
  using Total = typename R::Total;

  Ends ends;
  std::int64_t outputs;
  std::int64_t length;
  std::int64_t parts = 1;
  Total* to_partials = nullptr;          ///< [parts, outputs], in place of store().
  const Total* from_partials = nullptr;  ///< [length, outputs], in place of term().

  TARE_HD Total total_of(std::int64_t output, std::int64_t first, std::int64_t step) const {
    const std::int64_t start = ends.start(output);
    Total total = R::identity();
    for (std::int64_t j = first; j < length; j += step) {
      total =
          R::merge(total, from_partials != nullptr ? from_partials[j * outputs + output] : ends.term(start, output, j));
    }
    return total;
  }

  TARE_HD void finish(std::int64_t i, Total total) const {
    if (to_partials == nullptr) return ends.store(i, total);
    to_partials[i] = total;
  }

  /// Neighbouring threads take neighbouring outputs.
  TARE_HD void operator()(std::int64_t i) const { finish(i, total_of(i % outputs, i / outputs, parts)); }

  /// Neighbouring threads take neighbouring terms.
  template <class Team>
  TARE_HD void operator()(Team& team, std::int64_t i) const {
    const Total mine = total_of(i % outputs, i / outputs * Team::kSize + team.lane(), parts * Team::kSize);
    const Total total = team.template merge<R>(mine);
    if (team.lane() == 0) finish(i, total);
  }
};

template <class R, class Launcher, class Ends>
void reduce_terms(Launcher& launcher, const Ends& ends, std::int64_t outputs, std::int64_t length,
                  bool outputs_lie_together) {
  constexpr std::int64_t kWarp = 32;
  const auto is_for_teams = [&](std::int64_t terms, bool together) {
    return terms >= kWarp && !(together && outputs >= kWarp);
  };
  const auto launch = [&](const ReduceBody<R, Ends>& body, bool teams) {
    if (teams) return launcher.teams(body.parts * outputs, body);
    launcher.each(body.parts * outputs, body);
  };
  // Enough parts to fill a GPU, but each with enough terms to be worth a second launch.
  const bool teams = is_for_teams(length, outputs_lie_together);
  const std::int64_t parts = teams ? std::min(2048 / outputs, length / 2048) : std::min(131072 / outputs, length / 64);
  if (parts <= 1) return launch({ends, outputs, length}, teams);

  const Workspace memory = launcher.workspace(parts * outputs * sizeof(typename R::Total));
  auto* partials = as<typename R::Total>(memory.data());
  launch({ends, outputs, length, parts, partials}, teams);
  launch({ends, outputs, parts, 1, nullptr, partials}, is_for_teams(parts, outputs >= 2048));
}

template <class R, class T>
struct StridedEnds {
  using Total = typename R::Total;
  static constexpr bool kLocates = std::is_same_v<Total, reducer::Located<T>>;

  Access<T> in;
  Loops reduced;
  const T* centers;
  Access<T> out;
  std::int64_t* indices;
  T divisor;
  bool takes_root;

  TARE_HD std::int64_t start(std::int64_t output) const { return in.loops.offset(output); }

  TARE_HD Total term(std::int64_t start, std::int64_t output, std::int64_t j) const {
    return R::lift(in.at_offset(start + reduced.offset(j)), centers != nullptr ? centers[output] : T{}, j);
  }

  TARE_HD void store(std::int64_t output, Total total) const {
    if constexpr (kLocates) {
      indices[output] = total.index;
      if (out.data != nullptr) out.write(output, total.value);
    } else if constexpr (std::is_integral_v<T>) {
      out.write(output, total);
    } else {
      out.write(output, quotient(total, divisor, takes_root));
    }
  }
};

template <class Launcher>
void reduce(Launcher launcher, const Reduce& job) {
  with_reducer(job.reducer, job.dtype, [&](auto reducer, auto zero) {
    using R = OnGpu<decltype(reducer)>;
    using T = decltype(zero);
    const StridedEnds<R, T> ends{
        job.in, job.reduced, as<T>(job.centers), job.out, job.indices, static_cast<T>(job.divisor), job.takes_root};
    reduce_terms<R>(launcher, ends, job.outputs, job.length, job.outputs_lie_together());
  });
}

}  // namespace tare::detail::gpu
