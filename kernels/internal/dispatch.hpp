// From a Dtype to its C++ type. The body is a generic lambda that is given a zero of that type.
#pragma once

#include <cstdint>
#include <type_traits>

#include <tare/kernels/dtype.hpp>

/// Marks code that every back end shares.
#ifdef __CUDACC__
#include <cuda_fp16.h>
#define TARE_HD __host__ __device__
#else
#define TARE_HD
#endif

namespace tare::detail {

template <class Body>
constexpr void with_type(Dtype dtype, Body&& body) {
  switch (dtype) {
    case kBool: return body(bool{});
    case kUInt8: return body(std::uint8_t{});
    case kInt64: return body(std::int64_t{});
    case kFloat32: return body(float{});
    case kFloat64: return body(double{});
    case kFloat16: return body(Half{});
    case kBFloat16: return body(BFloat16{});
    case kInt32: return body(std::int32_t{});
  }
}

/// What arithmetic on a T is done in, as arithmetic_dtype() says.
template <class T>
using Arithmetic = std::conditional_t<is_half(dtype_of<T>()), float,
                                      std::conditional_t<std::is_same_v<T, std::int32_t>, std::int64_t, T>>;

/// A bool counts as a byte, which compilers can vectorise.
template <class T>
using BoolAsByte = std::conditional_t<std::is_same_v<T, bool>, std::uint8_t, T>;

/// For a kernel that reads and writes any floating-point dtype.
template <class Body>
void with_floating_type(Dtype dtype, Body&& body) {
  with_type(dtype, [&](auto zero) {
    if constexpr (std::is_integral_v<decltype(zero)>) {
      fail_dtype(dtype);
    } else {
      body(zero);
    }
  });
}

/// For one that is given only float32 and float64.
template <class Body>
void with_float_or_double(Dtype dtype, Body&& body) {
  if (dtype != kFloat32 && dtype != kFloat64) fail_dtype(dtype);
  dtype == kFloat32 ? body(float{}) : body(double{});
}

/// For a library that has a constant for each floating-point dtype.
template <class T>
T by_precision(Dtype dtype, T for_float32, T for_float64, T for_float16, T for_bfloat16) {
  switch (dtype) {
    case kFloat32: return for_float32;
    case kFloat64: return for_float64;
    case kFloat16: return for_float16;
    case kBFloat16: return for_bfloat16;
    case kBool:
    case kUInt8:
    case kInt32:
    case kInt64: break;
  }
  fail_dtype(dtype);
}

template <class T>
TARE_HD T* as(void* data) {
  return static_cast<T*>(data);
}

template <class T>
TARE_HD const T* as(const void* data) {
  return static_cast<const T*>(data);
}

/// As in PyTorch, a negative or large float wraps round on its way to uint8.
template <class To, class From>
TARE_HD To convert(From value) {
  if constexpr (std::is_same_v<To, From>) {
    return value;
#ifdef __CUDA_ARCH__
  } else if constexpr (std::is_same_v<From, Half>) {
    return convert<To>(__half2float(__ushort_as_half(value.bits)));
  } else if constexpr (std::is_same_v<To, Half> && std::is_same_v<From, float>) {
    return __builtin_bit_cast(Half, __half_as_ushort(__float2half_rn(value)));
#endif
  } else if constexpr (std::is_class_v<From>) {
    return convert<To>(static_cast<float>(value));
  } else if constexpr (std::is_same_v<To, std::uint8_t> && std::is_floating_point_v<From>) {
    return static_cast<To>(static_cast<std::int64_t>(value));
  } else {
    return static_cast<To>(value);
  }
}

template <class... Types>
struct TypeList {};

template <class Wanted, class... Types>
constexpr std::uint8_t index_in(TypeList<Types...> /*list*/) {
  static_assert((std::is_same_v<Wanted, Types> || ...), "add the type to the list");
  std::uint8_t index = 0;
  static_cast<void>(((std::is_same_v<Wanted, Types> || (++index, false)) || ...));
  return index;
}

constexpr std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace tare::detail
