#pragma once

#include "autograd/internal/tensor_impl.hpp"

namespace tare::detail {

/// A factory's result, whose values are not yet set: a leaf, which requires a gradient if the options say so.
inline Tensor blank(Array array, const TensorOptions& options) {
  Tensor result = wrap_unchecked(std::move(array));
  if (options.requires_grad()) result.requires_grad_();
  return result;
}

/// The same, with values.
inline Tensor fresh(Array array, const TensorOptions& options) {
  check_result(array);
  return blank(std::move(array), options);
}

}  // namespace tare::detail
