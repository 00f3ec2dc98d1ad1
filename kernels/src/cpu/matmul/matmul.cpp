#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/matmul/gemm.hpp"
#include "kernels/src/cpu/parallel.hpp"

namespace tare::detail {
namespace {

template <class T>
Gemm<T> gemm_at(const Matmul& job, std::int64_t i) {
  const auto operand = [i](const Matrix& matrix) {
    return GemmOperand<T>{static_cast<const T*>(matrix.data) + i * matrix.batch_stride, matrix.leading,
                          matrix.transposed};
  };
  return {job.m,          job.n,          job.k,
          operand(job.a), operand(job.b), static_cast<T*>(job.out) + i * job.m * job.n,
          job.n,          job.accumulate, as<T>(job.bias)};
}

/// Each thread takes a band of the result, across its longer side.
template <class T>
void multiply_in_bands(const Gemm<T>& whole) {
  constexpr std::int64_t kUnit = 16;
  const bool by_rows = whole.m > whole.n;
  const std::int64_t side = by_rows ? whole.m : whole.n;
  const std::int64_t cost = kUnit * divide_up(by_rows ? whole.n : whole.m, kProductsPerOperation) * whole.k / 2;
  parallel_for(divide_up(side, kUnit), cost, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * kUnit;
    Gemm<T> band = whole;
    (by_rows ? band.m : band.n) = std::min(end * kUnit, side) - first;
    if (by_rows) band.a.data = whole.a.at(first, 0);
    if (!by_rows) band.b.data = whole.b.at(0, first);
    if (!by_rows && band.bias != nullptr) band.bias += first;
    band.out += by_rows ? first * whole.out_leading : first;
    multiply(band);
  });
}

/// Where the result is too small to share out, each thread takes a stretch of the sum.
template <class T>
void multiply_in_depth(const Gemm<T>& whole) {
  const std::int64_t count = whole.m * whole.n;
  parallel_accumulate(whole.k, divide_up(count, kProductsPerOperation), whole.out, count,
                      [&](std::int64_t begin, std::int64_t end, T* partial) {
                        Gemm<T> stretch = whole;
                        stretch.k = end - begin;
                        stretch.a.data = whole.a.at(0, begin);
                        stretch.b.data = whole.b.at(begin, 0);
                        stretch.out = partial;
                        if (begin > 0) stretch.bias = nullptr;
                        multiply(stretch);
                      });
}

template <class T>
void multiply_batch(const Matmul& job) {
  if (job.batch < get_num_threads()) {
    const bool is_deep = std::max(job.m, job.n) <= 32 && job.k > 1024 && !job.accumulate;
    for (std::int64_t i = 0; i < job.batch; ++i)
      (is_deep ? multiply_in_depth<T> : multiply_in_bands<T>)(gemm_at<T>(job, i));
    return;
  }
  parallel_for(job.batch, job.m * job.n * job.k / kProductsPerOperation, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) multiply(gemm_at<T>(job, i));
  });
}

}  // namespace

void CpuBackend::matmul(const Matmul& product) {
  if (product.dtype == kInt64) return multiply_batch<std::int64_t>(product);
  with_floating_type(product.dtype, [&]<class T>(T) { multiply_batch<T>(product); });
}

}  // namespace tare::detail
