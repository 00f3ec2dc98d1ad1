// Adding gradients up, with no more memory than PyTorch takes for it.
#pragma once

#include "autograd/internal/graph.hpp"

namespace tare::detail {

/// Sums a broadcast gradient back to the shape that the edge leads to, in its dtype and on its device.
Tensor fit_gradient(Tensor grad, const Edge& edge);

/// total += grad, where `total` may be undefined. It reuses either's memory if nothing else can see it.
void add_gradient(Tensor& total, Tensor grad);

/// leaf.grad += grad. Thread-safe.
void accumulate_into_leaf(TensorImpl& leaf, Tensor grad);

}  // namespace tare::detail
