// The few functions of a SIMD register that tare computes itself, since the libraries' are much slower.
#pragma once

#include <bit>
#include <limits>
#include <numbers>

#include "kernels/src/cpu/simd/packet.hpp"

namespace tare::detail {

/// With the terms from the highest power down. It runs in two chains, whose steps need not wait for each other.
template <class P, class T, std::size_t Count>
P polynomial(const T (&terms)[Count], P x) {
  P chains[] = {terms[0] - P{}, terms[1] - P{}};
  for (std::size_t i = 2; i < Count; ++i) chains[i % 2] = chains[i % 2] * (x * x) + terms[i];
  return chains[Count % 2] * x + chains[1 - Count % 2];
}

template <class T>
struct ExpConstants {
  using Bits = std::uint32_t;
  /// Beyond them the result is 0 or infinite.
  static constexpr T kLeast = -104, kMost = 89;
  /// ln 2 in two parts, the first so short that its multiples are exact.
  static constexpr T kLn2 = 0.693359375F, kLn2Rest = -2.12194442e-4F;
  /// Of (exp(r) - 1 - r) / r^2.
  static constexpr T kTerms[] = {0.0013814467F, 0.008368781F, 0.041668393F, 0.1666652F, 0.49999994F};
};

template <>
struct ExpConstants<double> {
  using Bits = std::uint64_t;
  static constexpr double kLeast = -746, kMost = 710;
  static constexpr double kLn2 = 0x1.62e42feep-1, kLn2Rest = 0x1.a39ef35793c76p-33;
  static constexpr double kTerms[] = {1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800,
                                      1. / 362880,     1. / 40320,     1. / 5040,     1. / 720,
                                      1. / 120,        1. / 24,        1. / 6,        1. / 2};
};

/// For x = n ln 2 + r with r at most ln 2 / 2: exp(r) - 1, and bits whose lowest are n + `Bias`.
template <class T, int Bias>
auto split_exponent(Packet<T> x) {
  using P = Packet<T>;
  using C = ExpConstants<T>;
  // Adding this rounds to a whole number.
  constexpr T kRounder = (3LL << (std::numeric_limits<T>::digits - 2)) + Bias;
  const P rounded = x * std::numbers::log2e_v<T> + kRounder;
  const P n = rounded - kRounder;
  const P r = x - n * C::kLn2 - n * C::kLn2Rest;
  struct Split {
    P near_zero;
    Packet<typename C::Bits> exponent;
  };
  return Split{polynomial(C::kTerms, r) * (r * r) + r, Packet<typename C::Bits>(rounded)};
}

/// 2^n exp(r). It takes half as long as glibc's, or as Eigen's once that has the whole range.
template <class T>
Packet<T> exp_of_lanes(Packet<T> x) {
  using P = Packet<T>;
  using C = ExpConstants<T>;
  using Bits = Packet<typename C::Bits>;
  constexpr int kFraction = std::numeric_limits<T>::digits - 1;
  const P within = smaller_lanes(C::kMost - P{}, larger_lanes(C::kLeast - P{}, x));
  const auto [near_zero, exponent] = split_exponent<T, 2 * (std::numeric_limits<T>::max_exponent - 1)>(within);
  // Masked softmax needs exp(-inf) to be 0, and without slow denormals on the way.
  const P near_one = x < C::kLeast ? P{} : near_zero + 1;
  // In two factors, each with the exponent's bias, since 2^n itself may be out of range.
  const Bits half = exponent >> 1;
  return near_one * P(half << kFraction) * P((exponent - half) << kFraction);
}

/// t / (t + 2) for t = exp(2 |x|) - 1, which is 2^n (exp(r) - 1) + (2^n - 1) and so keeps its digits near 0.
inline Packet<double> tanh_of_lanes(Packet<double> x) {
  using P = Packet<double>;
  using Bits = Packet<std::uint64_t>;
  const Bits sign = Bits(x) >> 63 << 63;
  const auto [near_zero, exponent] = split_exponent<double, 1023>(2 * smaller_lanes(20 - P{}, P(Bits(x) ^ sign)));
  const P power = P(exponent << 52);
  const P t = power * near_zero + (power - 1);
  return P(Bits(t / (t + 2)) | sign);
}

#ifdef __AVX512F__
/// By Newton's method, which is quicker than the instruction. That still takes any packet whose rounding Tuckerman's
/// test does not prove right, so the results are the same.
inline Packet<double> sqrt_of_lanes(Packet<double> x) {
  using P = Packet<double>;
  using Bits = Packet<std::uint64_t>;
  const auto excess = [x](P a, P b) { return P(_mm512_fmsub_pd(a, b, x)); };
  P half_inverse = P(_mm512_rsqrt14_pd(x)) / 2;
  P root = 2 * half_inverse * x;
  for (int step = 0; step < 2; ++step) {
    const P error = 0.5 - root * half_inverse;
    root += root * error;
    half_inverse += half_inverse * error;
  }
  root -= excess(root, root) * half_inverse;
  const __mmask8 is_right =
      _mm512_mask_cmp_pd_mask(_mm512_cmp_pd_mask(excess(root, P(Bits(root) - 1)), P{}, _CMP_LT_OQ),
                              excess(root, P(Bits(root) + 1)), P{}, _CMP_GT_OQ);
  return is_right == 0xFF ? root : P(_mm512_sqrt_pd(x));
}
#endif

/// For x = 2^n (1 + f) with f near 0, n ln 2 + 2 atanh(f / (2 + f)).
inline Packet<double> log_of_lanes(Packet<double> x) {
  using P = Packet<double>;
  using C = ExpConstants<double>;
  using Bits = Packet<std::uint64_t>;
  using Limits = std::numeric_limits<double>;
  constexpr double kSeries[] = {2. / 21, 2. / 19, 2. / 17, 2. / 15, 2. / 13, 2. / 11, 2. / 9, 2. / 7, 2. / 5, 2. / 3};
  const auto bits = [](double number) { return std::bit_cast<std::uint64_t>(number); };
  const auto is_denormal = x < Limits::min();
  const Bits normal = Bits(is_denormal ? x * 0x1p54 : x);
  const Bits exponent = (normal + (bits(1) - bits(std::numbers::sqrt2 / 2))) >> 52;
  const P n = P(exponent | bits(0x1p52)) - (is_denormal ? 54 - P{} : P{}) - (0x1p52 + 1023);
  const P f = P(normal - (exponent << 52) + bits(1)) - 1;
  const P s = f / (2 + f);
  const P result = n * C::kLn2 + (f - (s * (f - s * s * polynomial(kSeries, s * s)) - n * C::kLn2Rest));
  const P otherwise = x == 0 ? -Limits::infinity() - P{} : Limits::quiet_NaN() - P{};
  return x > Limits::max() ? x : (x > 0 ? result : otherwise);
}

}  // namespace tare::detail
