#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <string>
#include <type_traits>

#include <tare/kernels/dtype.hpp>

namespace tare {

/// A C++ number that remembers whether it was a bool, an integer or a floating-point value.
class Scalar {
 public:
  Scalar() = default;

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  Scalar(Number value) {
    if constexpr (std::is_floating_point_v<Number>) {
      dtype_ = kFloat64;
      real_ = static_cast<double>(value);
    } else {
      dtype_ = std::is_same_v<Number, bool> ? kBool : kInt64;
      integer_ = static_cast<std::int64_t>(value);
    }
  }

  /// kBool, kInt64 or kFloat64.
  Dtype type() const { return dtype_; }

  template <class T>
  T to() const {
    return dtype_ == kFloat64 ? static_cast<T>(real_) : static_cast<T>(integer_);
  }
  double toDouble() const { return to<double>(); }
  float toFloat() const { return to<float>(); }
  std::int64_t toLong() const { return to<std::int64_t>(); }
  std::int64_t toInt() const { return to<std::int64_t>(); }
  bool toBool() const { return to<bool>(); }

 private:
  union {
    double real_;
    std::int64_t integer_ = 0;
  };
  Dtype dtype_ = kInt64;
};

namespace detail {

template <class T>
concept PlainNumber = std::is_arithmetic_v<T>;

template <class T>
T& combine_into(T& number, const Scalar& scalar, auto operation) {
  return number = scalar.type() == kFloat64 ? static_cast<T>(operation(number, scalar.toDouble()))
                                            : static_cast<T>(operation(number, scalar.toLong()));
}

}  // namespace detail

// For `total += loss.item()`.
auto& operator+=(detail::PlainNumber auto& number, const std::same_as<Scalar> auto& scalar) {
  return detail::combine_into(number, scalar, std::plus());
}
auto& operator-=(detail::PlainNumber auto& number, const std::same_as<Scalar> auto& scalar) {
  return detail::combine_into(number, scalar, std::minus());
}
auto& operator*=(detail::PlainNumber auto& number, const std::same_as<Scalar> auto& scalar) {
  return detail::combine_into(number, scalar, std::multiplies());
}
auto& operator/=(detail::PlainNumber auto& number, const std::same_as<Scalar> auto& scalar) {
  return detail::combine_into(number, scalar, std::divides());
}

std::string to_string(const Scalar& scalar);
std::ostream& operator<<(std::ostream& out, const Scalar& scalar);

}  // namespace tare
