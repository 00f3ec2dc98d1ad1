// Ops that only some models need.
#pragma once

#include <optional>
#include <string_view>

#include <tare/autograd/tensor.hpp>

namespace tare {

/// As in einsum("bij,bjk->bik", {a, b}). It multiplies from left to right.
Tensor einsum(std::string_view equation, const Tensors& tensors, CallSite site = {});

/// x over its root mean square. By default `eps` is the precision of the dtype that it computes in.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {}, CallSite site = {});

}  // namespace tare
