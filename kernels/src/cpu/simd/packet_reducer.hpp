// Reducers of floating-point numbers, on packets. A sum stays in the numbers' own precision for a short stretch, and
// the caller adds the stretches up in double.
#pragma once

#include <algorithm>
#include <span>

#include "kernels/internal/reducers.hpp"
#include "kernels/src/cpu/simd/packet.hpp"

namespace tare::detail {

template <class R, class T>
struct Lanes {
  using P = Packet<T>;
  static constexpr bool kSquares = std::is_same_v<R, reducer::SquaredDeviation<T>>;
  static constexpr bool kAdds = kSquares || std::is_same_v<R, reducer::Sum<T>>;

  static P identity() { return static_cast<T>(R::identity()) - P{}; }
  static P lift(P x, P center) { return kSquares ? (x - center) * (x - center) : x; }
  static P merge(P a, P b) {
    if constexpr (kAdds) return a + b;
    // A NaN stays: in a by the choice, and in b since it has all bits set then.
    using Bits = decltype(a < b);
    return P(Bits(std::is_same_v<R, reducer::Extreme<T, true>> ? larger_lanes(b, a) : smaller_lanes(b, a)) | (b != b));
  }

  /// Of contiguous numbers.
  static T along(const T* x, std::int64_t count, T center) {
    return over(
        count, [middle = center - P{}](P one) { return lift(one, middle); }, x);
  }

  /// Of each of a few rows, at most one for each lane. It is quicker to fold them together than one by one.
  [[gnu::flatten]] static P along_each(const T* x, std::span<const std::int64_t> rows, std::int64_t count,
                                       const T* centers) {
    P totals[kLanes<T>];
    for (std::size_t i = 0; i < rows.size(); ++i) {
      const P middle = (kSquares && centers != nullptr ? centers[i] : T{}) - P{};
      totals[i] = unfolded(
          count, [=](P one) { return lift(one, middle); }, x + rows[i]);
    }
    std::fill(totals + rows.size(), totals + kLanes<T>, identity());
    for (int left = kLanes<T> / 2; left > 0; left /= 2) {
      for (int i = 0; i < left; ++i)
        totals[i] = merge(alternate_lanes<0>(totals[2 * i], totals[2 * i + 1]),
                          alternate_lanes<1>(totals[2 * i], totals[2 * i + 1]));
    }
    return totals[0];
  }

  /// Of term(x[i]...).
  template <class Term, class... Inputs>
  [[gnu::flatten]] static T over(std::int64_t count, const Term& term_of, const Inputs*... x) {
    return fold(unfolded(count, term_of, x...));
  }

  template <class Term, class... Inputs>
  [[gnu::flatten]] static P unfolded(std::int64_t count, const Term& term_of, const Inputs*... x) {
    constexpr int kStep = kLanes<T>;
    if (count < kStep) return lane_numbers<T>() < static_cast<T>(count) ? term_of(load_lanes(x, count)...) : identity();
    const auto term = [&](std::int64_t i) { return term_of(load_packet(x + i)...); };
    P total = identity();
    std::int64_t i = 0;
    if (count >= 4 * kStep) {
      P ways[4] = {total, total, total, total};
      for (; i + 4 * kStep <= count; i += 4 * kStep) {
        (fetch_ahead(x + i), ...);
        for (int way = 0; way < 4; ++way) ways[way] = merge(ways[way], term(i + way * kStep));
      }
      total = merge(merge(ways[0], ways[1]), merge(ways[2], ways[3]));
    }
    for (; i + kStep <= count; i += kStep) total = merge(total, term(i));
    // The last packet overlaps the one before.
    if (i < count)
      total = merge(total, lane_numbers<T>() >= static_cast<T>(i + kStep - count) ? term(count - kStep) : identity());
    return total;
  }

  static T fold(P all) {
    constexpr int kStep = kLanes<T>;
#pragma GCC unroll 4
    for (int half = kStep / 2; half > 0; half /= 2) {
      P swapped = all;
#pragma GCC unroll 16
      for (int lane = 0; lane < kStep; ++lane) swapped[lane] = all[lane ^ half];
      all = merge(all, swapped);
    }
    return all[0];
  }

  /// out[i] is that of x[row + i] over the rows. `out` has room for a whole packet.
  static void across(const T* x, std::span<const std::int64_t> rows, std::int64_t count, const T* centers, T* out) {
    // One packet wide, four rows at a time, so that the additions overlap.
    const auto narrow = [&](const auto& load, std::int64_t i) {
      const auto term = [&, middle = load(centers + i)](std::size_t j) { return lift(load(x + rows[j] + i), middle); };
      P total = identity();
      std::size_t j = 0;
      for (; j + 4 <= rows.size(); j += 4)
        total = merge(total, merge(merge(term(j), term(j + 1)), merge(term(j + 2), term(j + 3))));
      for (; j < rows.size(); ++j) total = merge(total, term(j));
      store_packet(out + i, total);
    };
    if (count < kLanes<T>) return narrow([=](const T* from) { return load_lanes(from, count); }, 0);
    std::int64_t i = 0;
    for (; i + 4 * kLanes<T> <= count; i += 4 * kLanes<T>) {
      P totals[4] = {identity(), identity(), identity(), identity()};
      for (const std::int64_t row : rows) {
        for (int k = 0; k < 4; ++k)
          totals[k] = merge(totals[k],
                            lift(load_packet(x + row + i + k * kLanes<T>), load_packet(centers + i + k * kLanes<T>)));
      }
      for (int k = 0; k < 4; ++k) store_packet(out + i + k * kLanes<T>, totals[k]);
    }
    for (; i < count; i += kLanes<T>)
      narrow([](const T* from) { return load_packet(from); }, std::min(i, count - kLanes<T>));
  }
};

}  // namespace tare::detail
