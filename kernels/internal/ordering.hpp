// Sorting and running sums, as every back end does them.
#pragma once

#include <cstdint>
#include <type_traits>

#include "kernels/internal/dispatch.hpp"

namespace tare::detail {

/// Integers in the order of the values. NaN is the largest, and the two zeros are equal.
template <class T>
TARE_HD std::int64_t sort_key(T value, bool descending) {
  std::int64_t key = 0;
  if constexpr (std::is_floating_point_v<T>) {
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
