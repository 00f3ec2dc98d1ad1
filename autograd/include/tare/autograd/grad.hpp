#pragma once

#include <optional>

#include <tare/autograd/tensor.hpp>

namespace tare::autograd {

using Variable = Tensor;
using variable_list = Tensors;
using tensor_list = Tensors;

/// Adds the outputs' gradients to each leaf's grad(), or only to those of `inputs`. An output of one element needs no
/// entry in `grad_outputs`. `retain_graph` defaults to `create_graph`.
void backward(const Tensors& outputs, const Tensors& grad_outputs = {}, std::optional<bool> retain_graph = {},
              bool create_graph = false, const Tensors& inputs = {}, CallSite site = {});

/// Returns the gradient by each input, and leaves the leaves' grad() alone.
Tensors grad(const Tensors& outputs, const Tensors& inputs, const Tensors& grad_outputs = {},
             std::optional<bool> retain_graph = {}, bool create_graph = false, bool allow_unused = false,
             CallSite site = {});

}  // namespace tare::autograd
