// Most GPUs compute in double at 1/32 to 1/64 of their speed in float. So here floats add up in pairs of floats.
#pragma once

#include "kernels/internal/reducers.hpp"

namespace tare::detail::gpu {

template <class Reducer>
struct OnGpu : Reducer {};

/// A sum, and what rounding has dropped from it, so that a long sum does not drift.
struct Compensated {
  float sum;
  float dropped;
};

template <>
struct OnGpu<reducer::Sum<float>> {
  using Total = Compensated;
  TARE_HD static Total identity() { return {0, 0}; }
  TARE_HD static Total lift(float x, float /*center*/, std::int64_t /*index*/) { return {x, 0}; }
  /// Knuth's two-sum finds the error of an addition exactly.
  TARE_HD static Total merge(Total a, Total b) {
    const float sum = a.sum + b.sum;
    const float from_b = sum - a.sum;
    return {sum, a.dropped + b.dropped + ((a.sum - (sum - from_b)) + (b.sum - from_b))};
  }
};

template <>
struct OnGpu<reducer::AbsoluteSum<float>> : OnGpu<reducer::Sum<float>> {
  TARE_HD static Total lift(float x, float /*center*/, std::int64_t /*index*/) { return {Math<float>::abs(x), 0}; }
};

/// The square of a large float would overflow, so large terms are scaled down and have a sum of their own.
struct Squares {
  static constexpr float kScale = 0x1p88F;

  float ordinary;
  float large;
};

template <>
struct OnGpu<reducer::SquaredDeviation<float>> {
  using Total = Squares;
  TARE_HD static Total identity() { return {0, 0}; }
  TARE_HD static Total lift(float x, float center, std::int64_t /*index*/) {
    const float deviation = x - center;
    const float scaled = x / Squares::kScale - center / Squares::kScale;
    return Math<float>::abs(deviation) < 0x1p40F ? Total{deviation * deviation, 0} : Total{0, scaled * scaled};
  }
  TARE_HD static Total merge(Total a, Total b) { return {a.ordinary + b.ordinary, a.large + b.large}; }
};

/// total / divisor, or the root of that plus `eps`.
template <class Total, class Real>
TARE_HD Real quotient(Total total, Real divisor, bool takes_root, Real eps = 0) {
  if constexpr (std::is_same_v<Total, Compensated>) {
    const bool is_finite = total.dropped == total.dropped;  // After an infinity, what was dropped is NaN.
    return quotient(is_finite ? total.sum + total.dropped : total.sum, divisor, takes_root, eps);
  } else if constexpr (std::is_same_v<Total, Squares>) {
    constexpr float kScale = Squares::kScale;
    if (total.large == 0) return quotient(total.ordinary, divisor, takes_root, eps);
    const float scaled = quotient(total.large + total.ordinary / kScale / kScale, divisor, takes_root);
    return takes_root ? scaled * kScale : scaled * kScale * kScale;
  } else {
    return takes_root ? Math<Real>::sqrt(total / divisor + eps) : total / divisor;
  }
}

}  // namespace tare::detail::gpu
