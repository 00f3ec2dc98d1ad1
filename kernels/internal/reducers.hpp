// A reducer lifts each element into a total, and merges totals in any order.
#pragma once

#include <cstdint>
#include <limits>
#include <type_traits>

#include "kernels/internal/dispatch.hpp"
#include "kernels/internal/functors.hpp"

namespace tare::detail {

enum class Reducer : std::uint8_t { Sum, AbsoluteSum, SquaredDeviation, Product, Max, Min, ArgMax, ArgMin };

namespace reducer {

/// On a CPU floats add up in double, so that the result hardly depends on the order or the length.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, std::int64_t, double>;

template <class T, class Accumulator = Wide<T>>
struct Sum {
  using Total = Accumulator;
  TARE_HD static Total identity() { return 0; }
  TARE_HD static Total lift(T x, T /*center*/, std::int64_t /*index*/) { return x; }
  TARE_HD static Total merge(Total a, Total b) { return a + b; }
};

template <class T>
struct AbsoluteSum : Sum<T> {
  TARE_HD static Wide<T> lift(T x, T /*center*/, std::int64_t /*index*/) { return x < 0 ? -x : x; }
};

template <class T>
struct SquaredDeviation : Sum<T> {
  TARE_HD static Wide<T> lift(T x, T center, std::int64_t /*index*/) {
    const Wide<T> deviation = static_cast<Wide<T>>(x) - center;
    return deviation * deviation;
  }
};

template <class T>
struct Product : Sum<T> {
  TARE_HD static Wide<T> identity() { return 1; }
  TARE_HD static Wide<T> merge(Wide<T> a, Wide<T> b) { return a * b; }
};

template <class T, bool Largest>
struct Extreme {
  using Total = T;
  static constexpr T kWorst = std::is_floating_point_v<T>
                                  ? (Largest ? -std::numeric_limits<T>::infinity() : std::numeric_limits<T>::infinity())
                                  : (Largest ? std::numeric_limits<T>::lowest() : std::numeric_limits<T>::max());
  TARE_HD static T identity() { return kWorst; }
  TARE_HD static T lift(T x, T /*center*/, std::int64_t /*index*/) { return x; }
  TARE_HD static T merge(T a, T b) { return Largest ? fn::Maximum::call(a, b) : fn::Minimum::call(a, b); }
};

template <class T>
struct Located {
  T value;
  std::int64_t index;
};

/// NaN beats every number, and among equals the first wins.
template <class T, bool Largest>
struct ArgExtreme {
  using Total = Located<T>;
  using Plain = Extreme<T, Largest>;
  TARE_HD static Total identity() { return {Extreme<T, Largest>::kWorst, INT64_MAX}; }
  TARE_HD static Total lift(T x, T /*center*/, std::int64_t index) { return {x, index}; }
  TARE_HD static bool beats(T a, T b) { return (Largest ? a > b : a < b) | ((a != a) & (b == b)); }
  TARE_HD static Total merge(Total a, Total b) {
    if (beats(a.value, b.value)) return a;
    return beats(b.value, a.value) || b.index < a.index ? b : a;
  }
};

}  // namespace reducer

/// Calls `body(reducer, zero)` with the reducer's type, and the type that it reads `dtype` as.
template <class Body>
void with_reducer(Reducer kind, Dtype dtype, Body&& body) {
  const auto choose = [&]<class T>(T zero) {
    switch (kind) {
      case Reducer::Sum: return body(reducer::Sum<T>{}, zero);
      case Reducer::AbsoluteSum: return body(reducer::AbsoluteSum<T>{}, zero);
      case Reducer::SquaredDeviation: return body(reducer::SquaredDeviation<T>{}, zero);
      case Reducer::Product: return body(reducer::Product<T>{}, zero);
      case Reducer::Max: return body(reducer::Extreme<T, true>{}, zero);
      case Reducer::Min: return body(reducer::Extreme<T, false>{}, zero);
      case Reducer::ArgMax: return body(reducer::ArgExtreme<T, true>{}, zero);
      case Reducer::ArgMin: return body(reducer::ArgExtreme<T, false>{}, zero);
    }
  };
  with_type(dtype,
            [&]<class T>(T) { choose(std::conditional_t<std::is_integral_v<T>, std::int64_t, Arithmetic<T>>{}); });
}

// Sorting and running sums, as every back end does them.

/// Integers in the order of the values. NaN is the largest, and the two zeros are equal.
template <class T>
TARE_HD std::int64_t sort_key(T value, bool descending) {
  std::int64_t key = 0;
  if constexpr (!std::is_integral_v<T>) {
    const auto bits = __builtin_bit_cast(std::int64_t, static_cast<double>(value));
    key = value != value ? INT64_MAX : bits < 0 ? -(bits & INT64_MAX) : bits;
  } else {
    key = value;
  }
  return descending ? ~key : key;
}

/// Sums along the middle dim of contiguous [outer, length, inner].
struct Scan {
  Dtype dtype;
  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
  bool reversed;
  const void* in;
  void* out;

  /// Of the `step`th element that a line meets. There are outer x inner lines.
  TARE_HD std::int64_t offset(std::int64_t line, std::int64_t step) const {
    return (line / inner * length + (reversed ? length - 1 - step : step)) * inner + line % inner;
  }
};

}  // namespace tare::detail
