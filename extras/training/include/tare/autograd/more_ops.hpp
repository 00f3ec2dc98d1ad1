// Ops that only some models need.
#pragma once

#include <optional>
#include <string_view>

#include <tare/autograd/functional.hpp>

namespace tare {

/// As in einsum("bij,bjk->bik", {a, b}). It multiplies from left to right.
Tensor einsum(std::string_view equation, const Tensors& tensors, CallSite site = {});

/// x over its root mean square. By default `eps` is the precision of the dtype that it computes in.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {}, CallSite site = {});

Tensor smooth_l1_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean, double beta = 1,
                      CallSite site = {});
/// Log-probabilities against probabilities, or with `log_target`, against their logarithms.
Tensor kl_div(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean, bool log_target = false,
              CallSite site = {});
/// Of probabilities. It and its gradient stay finite at 0 and 1.
Tensor binary_cross_entropy(const Tensor& x, const Tensor& target, const Tensor& weight = {},
                            Reduction reduction = Reduction::Mean, CallSite site = {});

}  // namespace tare
