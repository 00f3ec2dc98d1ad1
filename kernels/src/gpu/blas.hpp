#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail::gpu {

/// The arguments of a strided, batched, column-major product: c = op(a) op(b) + beta c, where c is m by n.
struct BlasProduct {
  struct Factor {
    const void* data;
    bool transposed;
    std::int64_t leading;
    std::int64_t stride;
  };

  std::int64_t m;
  std::int64_t n;
  std::int64_t k;
  Factor a;
  Factor b;
  double beta;
  void* c;
  std::int64_t c_leading;
  std::int64_t c_stride;
  std::int64_t batch;
  const void* bias;  ///< Null, or m numbers to add to each column.
};

/// Read by columns, a row-major matrix is its own transpose. So out = a b is asked for as out' = b' a', with no copy.
inline BlasProduct as_column_major(const Matmul& job) {
  const auto factor = [](const Matrix& matrix) {
    return BlasProduct::Factor{matrix.data, matrix.transposed, matrix.leading, matrix.batch_stride};
  };
  return {job.n,   job.m, job.k,         factor(job.b), factor(job.a), job.accumulate ? 1.0 : 0.0,
          job.out, job.n, job.m * job.n, job.batch,     job.bias};
}

}  // namespace tare::detail::gpu
