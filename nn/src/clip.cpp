#include <cmath>

#include <tare/autograd/grad_mode.hpp>
#include <tare/nn/clip.hpp>

#include "base/internal/fail.hpp"
#include "base/internal/op_scope.hpp"

namespace tare::nn::utils {

double clip_grad_norm_(const Tensors& parameters, double max_norm, double norm_type, bool error_if_nonfinite,
                       CallSite site) {
  const detail::OpScope scope("clip_grad_norm_", site);
  if (!(max_norm >= 0)) detail::fail("max_norm is {}, but must be 0 or more", max_norm);
  const NoGradGuard no_grad;
  Tensors norms;
  for (const Tensor& parameter : parameters) {
    if (!parameter.grad().defined() || parameter.numel() == 0) continue;
    const Tensor one = parameter.grad().norm(norm_type);
    norms.push_back(norms.empty() ? one : one.to(norms[0].device()));
  }
  if (norms.empty()) return 0;
  const auto total = stack(norms).norm(norm_type).item<double>();
  if (error_if_nonfinite && !norms[0].device().is_meta() && !std::isfinite(total)) {
    detail::fail("the gradients' norm is {}; find the step where they blew up, or lower the learning rate", total);
  }
  const double scale = max_norm / (total + 1e-6);
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined() && !(scale >= 1)) parameter.grad().mul_(scale);
  }
  return total;
}

void clip_grad_value_(const Tensors& parameters, double clip_value, CallSite site) {
  const detail::OpScope scope("clip_grad_value_", site);
  if (!(clip_value >= 0)) detail::fail("clip_value is {}, but must be 0 or more", clip_value);
  const NoGradGuard no_grad;
  for (const Tensor& parameter : parameters) {
    if (parameter.grad().defined()) parameter.grad().clamp_(-clip_value, clip_value);
  }
}

}  // namespace tare::nn::utils
