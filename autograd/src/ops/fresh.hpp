#pragma once

#include "autograd/src/tensor_impl.hpp"

namespace tare::detail {

/// A factory's result: a leaf, which requires a gradient if the options say so.
inline Tensor fresh(Array array, const TensorOptions& options) {
  Tensor result = wrap(std::move(array));
  if (options.requires_grad()) result.requires_grad_();
  return result;
}

}  // namespace tare::detail
