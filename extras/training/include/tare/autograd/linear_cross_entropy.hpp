#pragma once

#include <tare/autograd/functional.hpp>

namespace tare {

/// The cross-entropy of linear(x, weight), for x of [..., in], a weight of [classes, in] and a class for each row of x.
/// It makes the logits a few rows at a time, once more in the backward, and never holds them all.
Tensor linear_cross_entropy(const Tensor& x, const Tensor& weight, const Tensor& target,
                            Reduction reduction = Reduction::Mean, std::int64_t ignore_index = -100,
                            CallSite site = {});

}  // namespace tare
