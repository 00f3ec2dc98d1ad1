#include "tensor/src/normalize.hpp"

#include <tare/autograd/functional.hpp>

#include "autograd/src/graph.hpp"

namespace tare {

using namespace detail;

namespace {

/// Both ops save their tensors in this order.
enum Slot : std::uint8_t { kInput, kWeight, kMean, kInverseDeviation, kRunningVariance };

compute::Normalized statistics_of(const Backward& pass) {
  return {{}, array_of(pass.saved(kMean)), array_of(pass.saved(kInverseDeviation))};
}

struct SlowGradients {
  Tensor input;
  Tensor weight_terms;  ///< Still to be summed.
};

/// The derivative spelled out in ops, for when it will be differentiated in turn.
SlowGradients differentiable_gradients(const Tensor& grad, const Tensor& x, const Tensor& weight, const Shape& dims,
                                       double eps) {
  const auto average = [&](const Tensor& terms) { return terms.mean(dims, /*keepdim=*/true); };
  const Tensor centered = x - average(x);
  const Tensor inverse_deviation = rsqrt(average(square(centered)) + eps);
  const Tensor normalized = centered * inverse_deviation;
  const Tensor scaled = weight.defined() ? grad * weight : grad;
  return {(scaled - average(scaled) - normalized * average(scaled * normalized)) * inverse_deviation,
          grad * normalized};
}

Gradients layer_norm_gradients(const Backward& pass, const Shape& shape, double eps) {
  const Tensor x = pass.saved(kInput);
  const Tensor weight = pass.saved(kWeight);
  if (grad_enabled) {
    Shape dims;
    for (std::int64_t d = -std::ssize(shape); d < 0; ++d) dims.push_back(d);
    const SlowGradients slow = differentiable_gradients(pass.grad(), x, weight, dims, eps);
    return {slow.input, slow.weight_terms, pass.grad()};
  }
  const compute::NormGradients fused =
      compute::layer_norm_backward(array_of(pass.grad()), array_of(x), optional_array(weight), statistics_of(pass),
                                   shape, pass.needs(0), pass.needs(1));
  return {wrap(fused.in), wrap(fused.weight), pass.grad()};
}

Gradients batch_norm_gradients(const Backward& pass, bool training, double eps) {
  const Tensor& grad = pass.grad();
  const Tensor x = pass.saved(kInput);
  const Tensor weight = pass.saved(kWeight);
  Shape dims = 0;
  Shape channels = -1;
  for (std::int64_t d = 2; d < x.dim(); ++d) {
    dims.push_back(d);
    channels.push_back(1);
  }
  if (!grad_enabled) {
    const compute::Normalized statistics =
        training
            ? statistics_of(pass)
            : compute::Normalized{
                  {}, array_of(pass.saved(kMean).contiguous()), array_of(rsqrt(pass.saved(kRunningVariance) + eps))};
    const compute::NormGradients fused = compute::batch_norm_backward(
        array_of(grad), array_of(x), optional_array(weight), statistics, eps, training, pass.needs(0));
    return {wrap(fused.in), wrap(fused.weight), wrap(fused.bias)};
  }
  const Tensor grad_bias = pass.needs(2) ? grad.sum(dims) : Tensor();
  if (!training) {
    const Tensor inverse_deviation = rsqrt(pass.saved(kRunningVariance) + eps);
    const Tensor scale = weight.defined() ? inverse_deviation * weight : inverse_deviation;
    const Tensor grad_weight =
        pass.needs(1) ? ((x - pass.saved(kMean).view(channels)) * grad).sum(dims) * inverse_deviation : Tensor();
    return {pass.needs(0) ? grad * scale.view(channels) : Tensor(), grad_weight, grad_bias};
  }
  const SlowGradients slow =
      differentiable_gradients(grad, x, weight.defined() ? weight.view(channels) : weight, dims, eps);
  return {slow.input, slow.weight_terms.sum(dims), grad_bias};
}

}  // namespace

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, const Tensor& bias, double eps,
                  CallSite site) {
  const OpScope scope("layer_norm", site);
  compute::Normalized forward =
      compute::layer_norm(array_of(x), normalized_shape, optional_array(weight), optional_array(bias), eps);
  Tensor result = wrap(std::move(forward.out));
  if (!is_recorded(x, weight, bias)) return result;
  record("layer_norm", result, {x, weight, bias},
         {x, weight, wrap(forward.mean), wrap(forward.inverse_deviation), bias},
         [=](const Backward& pass) { return layer_norm_gradients(pass, normalized_shape, eps); });
  return result;
}

Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, bool training, double momentum, double eps, bool /*cudnn_enabled*/,
                  CallSite site) {
  const OpScope scope("batch_norm", site);
  compute::Normalized forward =
      compute::batch_norm(array_of(x), optional_array(weight), optional_array(bias),
                          {optional_array(running_mean), optional_array(running_var), training, momentum, eps});
  Tensor result = wrap(std::move(forward.out));
  if (!is_recorded(x, weight, bias)) return result;
  record("batch_norm", result, {x, weight, bias},
         {x, weight, wrap(forward.mean), save_if(training, wrap(forward.inverse_deviation)), running_var, running_mean},
         [=](const Backward& pass) { return batch_norm_gradients(pass, training, eps); });
  return result;
}

}  // namespace tare
