// Between tensors and Eigen's matrices. A program that includes this links Eigen3::Eigen as well.
#pragma once

#include <Eigen/Core>

#include <tare/autograd/factories.hpp>

namespace tare {

template <class T>
using EigenMap = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>, Eigen::Unaligned,
                            Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>>;

/// The memory of a cpu tensor, which must outlive the map. A list is one column. Autograd does not notice writes to it.
template <class T = float>
EigenMap<T> as_eigen(const Tensor& tensor, CallSite site = {}) {
  const Tensor matrix = tensor.dim() == 1 ? tensor.detach().unsqueeze(1) : tensor;
  const auto elements = matrix.accessor<T, 2>(site);
  return {elements.data(), elements.size(0), elements.size(1), {elements.stride(0), elements.stride(1)}};
}

/// A cpu tensor of [rows, columns] with a copy of the values. What Eigen declares a vector becomes a list.
template <class Derived>
Tensor from_eigen(const Eigen::DenseBase<Derived>& matrix, CallSite site = {}) {
  using T = typename Derived::Scalar;
  const Shape sizes = Derived::IsVectorAtCompileTime ? Shape(matrix.size()) : Shape{matrix.rows(), matrix.cols()};
  Tensor tensor = empty(sizes, dtype(detail::dtype_of<T>()).device(kCPU), site);
  EigenMap<T>(tensor.data_ptr<T>(), matrix.rows(), matrix.cols(), {matrix.cols(), 1}) = matrix.derived().matrix();
  return tensor;
}

}  // namespace tare
