// Layer and batch normalisation. A weight, a bias or a running statistic may be undefined.
#pragma once

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

struct Normalized {
  Array out;
  Array mean;
  Array rstd;
};

/// Those not asked for are undefined.
struct NormGradients {
  Array in;
  Array weight;
  Array bias{};  ///< Of batch norm alone.
};

/// Over the last dims, whose sizes are `shape`.
Normalized layer_norm(const Array& in, const Shape& shape, const Array& weight, const Array& bias, double eps);
/// `forward.out` is not read.
NormGradients layer_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  const Shape& shape, bool for_in, bool for_weight);

struct BatchNorm {
  Array running_mean;
  Array running_var;
  bool training;
  double momentum;
  double eps;
};

/// Over all dims but 1. In training it updates the running statistics, as its last step, and returns the batch's.
Normalized batch_norm(const Array& in, const Array& weight, const Array& bias, const BatchNorm& norm);
/// In training, the batch's statistics, which depend on `in`.
NormGradients batch_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  double eps, bool training, bool for_in);

}  // namespace tare::detail::compute
