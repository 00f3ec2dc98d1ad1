// The elements of float16 and bfloat16 tensors. They only store numbers: arithmetic on them is done in float. Each
// rounds to the nearest number that it has, and on a tie to the even one.
#pragma once

#include <cstdint>
#include <type_traits>

namespace tare {

namespace detail {

// The builtin serves GPU kernels too, where std::bit_cast may not.
constexpr std::uint32_t bits_of(float value) { return __builtin_bit_cast(std::uint32_t, value); }
constexpr float float_of(std::uint32_t bits) { return __builtin_bit_cast(float, bits); }

}  // namespace detail

/// IEEE's binary16: 5 bits of exponent and 10 of fraction. It has three digits, and nothing above 65,504.
struct Half {
  Half() = default;

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  constexpr Half(Number number) : bits(round(detail::bits_of(static_cast<float>(number)))) {}

  // Here and in round(), every case is computed and one is chosen, so that loops vectorise.
  constexpr operator float() const {
    const std::uint32_t size = (bits & 0x7fffU) << 13;
    const std::uint32_t subnormal = detail::bits_of(detail::float_of(size + kSmallestNormal) - 0x1p-14F);
    const std::uint32_t other = size + (size >= 31U << 23 ? 2 * kBiasGap : kBiasGap);  // The first is inf or NaN.
    return detail::float_of((size < 1U << 23 ? subnormal : other) | (bits & 0x8000U) << 16);
  }

  std::uint16_t bits;

 private:
  static constexpr std::uint32_t kBiasGap = (127U - 15) << 23;  ///< Between the exponents of float and of this.
  static constexpr std::uint32_t kSmallestNormal = detail::bits_of(0x1p-14F);

  static constexpr std::uint16_t round(std::uint32_t wide) {
    const std::uint32_t size = wide & 0x7fffffffU;
    const std::uint32_t normal = (size - kBiasGap + 0xfffU + (size >> 13 & 1)) >> 13;
    // Beside 0.5, a float's last bit is worth as much as a subnormal's, so the addition does the rounding.
    const std::uint32_t subnormal = detail::bits_of(detail::float_of(size) + 0.5F) - detail::bits_of(0.5F);
    const std::uint32_t finite = size < kSmallestNormal ? subnormal : normal;
    const std::uint32_t not_finite = size > 0x7f800000U ? 0x7e00U : 0x7c00U;
    return static_cast<std::uint16_t>((size < detail::bits_of(0x1p16F) ? finite : not_finite) | (wide >> 16 & 0x8000U));
  }
};

/// The upper half of a float: all its 8 bits of exponent, and 7 of fraction. It has a float's range, and two digits.
struct BFloat16 {
  BFloat16() = default;

  template <class Number, class = std::enable_if_t<std::is_arithmetic_v<Number>>>
  constexpr BFloat16(Number number) : bits(round(detail::bits_of(static_cast<float>(number)))) {}

  constexpr operator float() const { return detail::float_of(std::uint32_t{bits} << 16); }

  std::uint16_t bits;

 private:
  static constexpr std::uint16_t round(std::uint32_t wide) {
    const bool is_nan = (wide & 0x7fffffffU) > 0x7f800000U;
    return static_cast<std::uint16_t>(is_nan ? 0x7fc0U : (wide + 0x7fffU + (wide >> 16 & 1)) >> 16);
  }
};

}  // namespace tare
