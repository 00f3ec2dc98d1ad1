#pragma once

#include <tare/autograd/tensor.hpp>

namespace tare::nn::utils {

/// Scales the gradients down, if need be, so that their joint norm is at most `max_norm`. Returns the norm before.
double clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type = 2,
                       bool error_if_nonfinite = false, CallSite site = {});

/// Clamps each element of the gradients to within `clip_value` of 0.
void clip_grad_value_(const Tensors& parameters, double clip_value, CallSite site = {});

}  // namespace tare::nn::utils
