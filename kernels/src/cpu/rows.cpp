// Softmax and layer normalisation, which work on one contiguous row at a time.
#include <functional>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet_math.hpp"
#include "kernels/src/cpu/simd/packet_reducer.hpp"

namespace tare::detail {
namespace {

constexpr std::int64_t kCostPerElement = 8;

/// The sum of term(x[i]...). Partial sums stay short, so that long rows lose no precision.
template <class T, class Term, class... More>
T sum_of(std::int64_t length, const Term& term, const T* x, const More*... more) {
  constexpr std::int64_t kPiece = 2048;
  double total = 0;
  for (std::int64_t i = 0; i < length; i += kPiece)
    total += Lanes<reducer::Sum<T>, T>::over(std::min(kPiece, length - i), term, x + i, (more + i)...);
  return static_cast<T>(total);
}

template <class T>
void exponentiate(std::int64_t count, T* out, const T* in) {
  map_packets(
      count, [](auto x) { return fn::Exp::call(x); }, out, in);
}

/// Calls `body(offset, rows)` on groups of rows, so that short rows share their packets of exp().
template <class Body>
void for_each_group(const Rows& rows, const Body& body) {
  const std::int64_t group = std::max<std::int64_t>(1, 2048 / rows.length);
  parallel_for(rows.count, kCostPerElement * rows.length, [&](std::int64_t begin, std::int64_t end) {
    for (; begin < end; begin += group) body(begin * rows.length, std::min(group, end - begin));
  });
}

template <class T>
void softmax_rows(std::int64_t count, std::int64_t length, bool log, const T* in, T* out) {
  const auto subtract_largest = [&](std::int64_t start, T more) {
    const T largest = Lanes<reducer::Extreme<T, true>, T>::along(in + start, length, 0);
    map_row(
        length, [=](auto x) { return x - largest - more; }, out + start, in + start);
  };
  for (std::int64_t row = 0; row < count; ++row) subtract_largest(row * length, 0);
  exponentiate(count * length, out, out);
  for (std::int64_t row = 0; row < count; ++row) {
    T* y = out + row * length;
    const T sum = sum_of(length, std::identity(), y);
    if (log) {
      subtract_largest(row * length, std::log(sum));
    } else {
      const T inverse = 1 / sum;
      for (std::int64_t i = 0; i < length; ++i) y[i] *= inverse;
    }
  }
}

template <class T>
void softmax_backward_rows(std::int64_t count, std::int64_t length, bool log, const T* grad, const T* y, T* out) {
  if (log) exponentiate(count * length, out, y);
  for (std::int64_t row = 0; row < count; ++row, grad += length, y += length, out += length) {
    if (log) {
      const T sum = sum_of(length, std::identity(), grad);
      for (std::int64_t i = 0; i < length; ++i) out[i] = grad[i] - out[i] * sum;
    } else {
      const T dot = sum_of(length, std::multiplies(), grad, y);
      for (std::int64_t i = 0; i < length; ++i) out[i] = (grad[i] - dot) * y[i];
    }
  }
}

template <class T>
void normalize_row(const LayerNorm& norm, std::int64_t row, T eps, T* out) {
  const std::int64_t length = norm.rows.length;
  const T* x = as<T>(norm.in) + row * length;
  const T mean = sum_of(length, std::identity(), x) / length;
  const T variance = sum_of(
                         length, [=](auto one) { return (one - mean) * (one - mean); }, x) /
                     length;
  const T scale = 1 / std::sqrt(variance + eps);
  as<T>(norm.mean)[row] = mean;
  as<T>(norm.rstd)[row] = scale;
  for (std::int64_t i = 0; i < length; ++i) out[i] = (x[i] - mean) * scale;
  for (std::int64_t i = 0; norm.weight != nullptr && i < length; ++i) out[i] *= as<T>(norm.weight)[i];
  for (std::int64_t i = 0; norm.bias != nullptr && i < length; ++i) out[i] += as<T>(norm.bias)[i];
}

template <class T>
void normalize_row_backward(const LayerNorm& norm, std::int64_t row, const T* grad, T* grad_in, T* grad_weight) {
  const std::int64_t length = norm.rows.length;
  const T* x = as<T>(norm.in) + row * length;
  const T* g = grad + row * length;
  const T mean = as<T>(norm.mean)[row];
  const T scale = as<T>(norm.rstd)[row];
  const auto normalized = [=](std::int64_t i) { return (x[i] - mean) * scale; };
  for (std::int64_t i = 0; grad_weight != nullptr && i < length; ++i) grad_weight[i] += g[i] * normalized(i);
  if (grad_in == nullptr) return;

  T* out = grad_in + row * length;
  if (norm.weight != nullptr) {
    for (std::int64_t i = 0; i < length; ++i) out[i] = g[i] * as<T>(norm.weight)[i];
    g = out;
  }
  const T mean_grad = sum_of(length, std::identity(), g) / length;
  const T projection = sum_of(
                           length, [=](auto a, auto b) { return a * (b - mean) * scale; }, g, x) /
                       length;
#pragma omp simd
  for (std::int64_t i = 0; i < length; ++i) out[i] = (g[i] - mean_grad - normalized(i) * projection) * scale;
}

}  // namespace

void CpuBackend::softmax(const Rows& rows, bool log, const void* in, void* out) {
  with_floating_type(rows.dtype, [&]<class T>(T) {
    for_each_group(rows, [&](std::int64_t at, std::int64_t count) {
      softmax_rows(count, rows.length, log, as<T>(in) + at, as<T>(out) + at);
    });
  });
}

void CpuBackend::softmax_backward(const Rows& rows, bool log, const void* grad, const void* result, void* out) {
  with_floating_type(rows.dtype, [&]<class T>(T) {
    for_each_group(rows, [&](std::int64_t at, std::int64_t count) {
      softmax_backward_rows(count, rows.length, log, as<T>(grad) + at, as<T>(result) + at, as<T>(out) + at);
    });
  });
}

void CpuBackend::layer_norm(const LayerNorm& norm, double eps, void* out) {
  with_floating_type(norm.rows.dtype, [&]<class T>(T) {
    parallel_for(norm.rows.count, kCostPerElement * norm.rows.length, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin; row < end; ++row) {
        normalize_row(norm, row, static_cast<T>(eps), as<T>(out) + row * norm.rows.length);
      }
    });
  });
}

void CpuBackend::layer_norm_backward(const LayerNorm& norm, const void* grad, void* grad_in, void* grad_weight) {
  with_floating_type(norm.rows.dtype, [&]<class T>(T) {
    parallel_accumulate(norm.rows.count, kCostPerElement * norm.rows.length, as<T>(grad_weight),
                        grad_weight == nullptr ? 0 : norm.rows.length,
                        [&](std::int64_t begin, std::int64_t end, T* partial) {
                          for (std::int64_t row = begin; row < end; ++row) {
                            normalize_row_backward(norm, row, as<T>(grad), as<T>(grad_in), partial);
                          }
                        });
  });
}

}  // namespace tare::detail
