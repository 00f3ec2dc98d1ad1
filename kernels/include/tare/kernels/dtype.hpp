#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string>
#include <type_traits>

namespace tare {

/// In the order of promotion: of two dtypes, the later one wins.
enum class Dtype : std::uint8_t { Bool, UInt8, Int64, Float32, Float64 };
using ScalarType = Dtype;

inline constexpr Dtype kBool = Dtype::Bool;
inline constexpr Dtype kUInt8 = Dtype::UInt8;
inline constexpr Dtype kInt64 = Dtype::Int64;
inline constexpr Dtype kFloat32 = Dtype::Float32;
inline constexpr Dtype kFloat64 = Dtype::Float64;
inline constexpr Dtype kByte = kUInt8;
inline constexpr Dtype kLong = kInt64;
inline constexpr Dtype kFloat = kFloat32;
inline constexpr Dtype kDouble = kFloat64;

constexpr bool is_floating_point(Dtype dtype) { return dtype >= kFloat32; }
constexpr std::size_t element_size(Dtype dtype) { return dtype <= kUInt8 ? 1 : dtype == kFloat32 ? 4 : 8; }

/// "float32".
std::string to_string(Dtype dtype);
std::ostream& operator<<(std::ostream& out, Dtype dtype);

namespace detail {

template <class T>
constexpr Dtype dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return kBool;
  } else if constexpr (std::is_same_v<T, std::uint8_t>) {
    return kUInt8;
  } else if constexpr (std::is_same_v<T, float>) {
    return kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return kFloat64;
  } else {
    static_assert(std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) == 8,
                  "tensors hold float, double, std::int64_t, std::uint8_t or bool");
    return kInt64;
  }
}

}  // namespace detail
}  // namespace tare
