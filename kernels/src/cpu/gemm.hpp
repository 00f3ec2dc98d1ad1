#pragma once

#include <cstdint>

namespace tare::detail {

/// A matrix whose rows, or columns if transposed, lie `leading` apart.
template <class T>
struct GemmOperand {
  const T* data;
  std::int64_t leading;
  bool transposed = false;

  const T* at(std::int64_t row, std::int64_t column) const {
    return transposed ? data + column * leading + row : data + row * leading + column;
  }
};

/// out = a b, or out += a b: [m, k] times [k, n], into rows that lie `out_leading` apart.
template <class T>
struct Gemm {
  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  GemmOperand<T> a;
  GemmOperand<T> b;
  T* out;
  std::int64_t out_leading;
  bool accumulate;
};

/// On the calling thread.
void multiply(const Gemm<float>& gemm);
void multiply(const Gemm<double>& gemm);
void multiply(const Gemm<std::int64_t>& gemm);

}  // namespace tare::detail
