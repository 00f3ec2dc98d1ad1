// Values that are a function of their position alone: ramps and random numbers. So any split of the work, on any
// device, gives the same tensor.
#pragma once

#include <cstdint>
#include <numbers>

#include "kernels/internal/math.hpp"

namespace tare::detail {

/// The finaliser of SplitMix64 (Steele, Lea and Flood, 2014).
TARE_HD inline std::uint64_t mix_bits(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

/// A stretch of the random stream.
struct RandomBits {
  static constexpr std::uint64_t kStep = 0x9e3779b97f4a7c15;
  std::uint64_t state = 0;

  TARE_HD std::uint64_t operator[](std::uint64_t i) const { return mix_bits(state + (i + 1) * kStep); }
};

/// In [0, 1), from the top bits.
template <class T>
TARE_HD T unit_interval(std::uint64_t bits) {
  if constexpr (std::is_same_v<T, float>) {
    return static_cast<float>(static_cast<std::int32_t>(bits >> 40)) * 0x1p-24F;
  } else {
    return static_cast<double>(static_cast<std::int64_t>(bits >> 11)) * 0x1p-53;
  }
}

/// Box and Muller's transform of two numbers in [0, 1).
template <class T>
TARE_HD T standard_normal(T u, T v) {
  return Math<T>::sqrt(Math<T>::log(1 - u) * -2) * Math<T>::cos(v * constant<T>(2 * std::numbers::pi));
}

struct Sequence {
  enum class Kind : std::uint8_t {
    Ramp,         ///< first + i * scale, and exactly `last` at position `count` - 1.
    IntegerRamp,  ///< low + i * span
    Uniform,      ///< From `first`, below `last`.
    Normal,       ///< Mean `first`, deviation `scale`.
    Bernoulli,    ///< 1 with probability span / 2^53.
    Integers,     ///< From `low`, below low + span.
  };

  Kind kind;
  double first = 0;
  double last = 0;
  double scale = 0;
  std::int64_t low = 0;
  std::uint64_t span = 0;
  RandomBits bits{};
  std::int64_t count = 0;

  /// Each element may use two draws.
  static constexpr std::uint64_t kDrawsPerElement = 2;

  template <class T>
  TARE_HD T uniform(std::int64_t i, int draw) const {
    return unit_interval<T>(bits[kDrawsPerElement * i + draw]);
  }

  template <class T>
  TARE_HD T at(std::int64_t i) const {
    using Real = std::conditional_t<std::is_same_v<Arithmetic<T>, float>, float, double>;
    switch (kind) {
      case Kind::Ramp: return convert<T>(i + 1 == count ? last : first + static_cast<double>(i) * scale);
      case Kind::IntegerRamp: return convert<T>(static_cast<std::int64_t>(low + i * span));
      case Kind::Bernoulli: return convert<T>(bits[kDrawsPerElement * i] >> 11 < span);
      case Kind::Integers: return convert<T>(static_cast<std::int64_t>(low + bits[kDrawsPerElement * i] % span));
      case Kind::Normal:
        return convert<T>(Real(first) + Real(scale) * standard_normal(uniform<Real>(i, 0), uniform<Real>(i, 1)));
      default:
        const T value = convert<T>(Real(first) + Real(last - first) * uniform<Real>(i, 0));
        return value < convert<T>(last) ? value : convert<T>(first);  // Rounding can reach the open end.
    }
  }
};

}  // namespace tare::detail
