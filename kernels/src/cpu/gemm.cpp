#include "kernels/src/cpu/gemm.hpp"

#include <Eigen/Core>

#include "kernels/src/cpu/onednn.hpp"

namespace tare::detail {
namespace {

template <class T, int Order>
using MatrixMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Order>, 0, Eigen::OuterStride<>>;

template <class T, class Body>
void with_matrix(const GemmOperand<T>& operand, std::int64_t rows, std::int64_t columns, const Body& body) {
  T* data = const_cast<T*>(operand.data);
  if (operand.transposed) return body(MatrixMap<T, Eigen::ColMajor>(data, rows, columns, operand.leading));
  body(MatrixMap<T, Eigen::RowMajor>(data, rows, columns, operand.leading));
}

template <class T>
void multiply_with_eigen(const Gemm<T>& gemm) {
  MatrixMap<T, Eigen::RowMajor> out(gemm.out, gemm.m, gemm.n, gemm.out_leading);
  if (!gemm.accumulate) out.setZero();
  with_matrix(gemm.a, gemm.m, gemm.k, [&](const auto& a) {
    with_matrix(gemm.b, gemm.k, gemm.n, [&](const auto& b) {
      if constexpr (std::is_integral_v<T>) {
        out += a.lazyProduct(b);
      } else {
        out.noalias() += a * b;
      }
    });
  });
}

}  // namespace

void multiply(const Gemm<float>& gemm) {
  if (!onednn::multiply(gemm)) multiply_with_eigen(gemm);
}

void multiply(const Gemm<double>& gemm) { multiply_with_eigen(gemm); }
void multiply(const Gemm<std::int64_t>& gemm) { multiply_with_eigen(gemm); }

}  // namespace tare::detail
