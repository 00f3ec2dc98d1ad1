#include "tensor/src/normalize.hpp"

#include <algorithm>

#include "memory/src/fail.hpp"
#include "tensor/src/copy.hpp"
#include "tensor/src/layout.hpp"
#include "tensor/src/pointwise.hpp"
#include "tensor/src/reduce.hpp"

namespace tare::detail::compute {
namespace {

void require_shape(const Array& in, const Array& part, const Shape& shape, const char* name) {
  require_alike(in, part);
  if (part.defined() && part.sizes() != shape) {
    fail("the {} has the shape {}, but for the input {} it must be {}", name, part.sizes(), in.sizes(), shape);
  }
}

/// One number for each channel, shaped to broadcast against `in`.
Array per_channel(const Array& values, const Array& in) {
  Shape sizes = values.sizes();
  Shape strides = values.strides();
  sizes.resize(in.dim() - 1, 1);
  strides.resize(in.dim() - 1, 1);
  return values.view(sizes, strides, values.offset());
}

Array times_weight(const Array& values, const Array& weight) {
  return weight.defined() ? map<fn::Mul>({values, weight}) : values;
}

}  // namespace

Normalized layer_norm(const Array& in, const Shape& shape, const Array& weight, const Array& bias, double eps) {
  require_floating(in, "input");
  if (shape.empty() || std::ssize(shape) > in.dim() ||
      !std::equal(shape.begin(), shape.end(), in.sizes().end() - shape.size())) {
    fail("the input has the shape {}, but must end in the normalized shape {}", in.sizes(), shape);
  }
  require_shape(in, weight, shape, "weight");
  require_shape(in, bias, shape, "bias");
  Shape per_row = in.sizes();
  std::fill(per_row.end() - shape.size(), per_row.end(), 1);
  Normalized result{
      {in.sizes(), in.dtype(), in.device()}, {per_row, in.dtype(), in.device()}, {per_row, in.dtype(), in.device()}};
  if (in.numel() == 0) return result;
  const Rows rows{in.dtype(), result.mean.numel(), checked_numel(shape)};
  backend_of(in.device())
      .layer_norm({rows, contiguous(in).data(), contiguous(weight).data(), contiguous(bias).data(), result.mean.data(),
                   result.inverse_deviation.data()},
                  eps, result.out.data());
  return result;
}

NormGradients layer_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  const Shape& shape, bool for_in, bool for_weight) {
  require_alike(grad, in);
  require_alike(grad, weight);
  NormGradients result{for_in ? Array(in.sizes(), in.dtype(), in.device()) : Array(),
                       for_weight ? full(shape, 0, in.dtype(), in.device()) : Array()};
  if (in.numel() == 0) return result;
  const Rows rows{in.dtype(), forward.mean.numel(), checked_numel(shape)};
  backend_of(in.device())
      .layer_norm_backward({rows, contiguous(in).data(), contiguous(weight).data(), nullptr, forward.mean.data(),
                            forward.inverse_deviation.data()},
                           contiguous(grad).data(), result.in.data(), result.weight.data());
  return result;
}

Normalized batch_norm(const Array& in, const Array& weight, const Array& bias, const BatchNorm& norm) {
  require_floating(in, "input");
  if (in.dim() < 2) fail("the input has the shape {}, but must be [batch, channels, ...]", in.sizes());
  require_shape(in, weight, in.size(1), "weight");
  require_shape(in, bias, in.size(1), "bias");
  require_shape(in, norm.running_mean, in.size(1), "running mean");
  require_shape(in, norm.running_var, in.size(1), "running variance");
  const bool has_running = norm.running_mean.defined();
  if (has_running != norm.running_var.defined() || (!has_running && !norm.training)) {
    fail("give both the running mean and the running variance; only in training can they be left out");
  }
  const Dims dims = Dims::all_but(1);
  const auto count = static_cast<double>(dims.length(in.sizes()));
  if (norm.training && count == 1) {
    fail("training needs more than one value for each channel, but the input is {}; call eval(), or drop_last",
         in.sizes());
  }

  Normalized result{empty_like(in), norm.training ? mean(in, dims, false) : norm.running_mean, {}};
  const Array spread = norm.training ? variance(in, result.mean, dims, false, 0) : norm.running_var;
  result.inverse_deviation = map<fn::Rsqrt>({map<fn::Add>({spread, norm.eps})});
  const Array shift = bias.defined() ? per_channel(bias, in) : Array();
  map_into<fn::Normalize>(
      result.out, {in, per_channel(result.mean, in), per_channel(times_weight(result.inverse_deviation, weight), in),
                   bias.defined() ? Term(shift) : Term(0)});
  if (norm.training && has_running && count > 0) {
    const Array mean_step = map<fn::Mul>({result.mean, norm.momentum});
    const Array variance_step = map<fn::Mul>({spread, norm.momentum * count / (count - 1)});
    map_into<fn::AddProduct>(norm.running_mean, {mean_step, norm.running_mean, 1 - norm.momentum});
    map_into<fn::AddProduct>(norm.running_var, {variance_step, norm.running_var, 1 - norm.momentum});
  }
  return result;
}

NormGradients batch_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  bool for_in) {
  const Dims dims = Dims::all_but(1);
  const Array& inverse = forward.inverse_deviation;
  const Array center = per_channel(forward.mean, in);
  const Array out = empty_like(in);
  map_into<fn::ScaledDifference>(out, {in, center, grad});
  const Array grad_weight = in.numel() == 0 ? full(in.size(1), 0, in.dtype(), in.device())
                                            : map<fn::Mul>({reduce(Reducer::Sum, out, dims), inverse});
  if (!for_in) return {{}, grad_weight};

  // scale * (grad - mean(grad) - normalized * mean(grad * normalized))
  const double share = -1 / static_cast<double>(dims.length(in.sizes()));
  const Array scale = times_weight(inverse, weight);
  const Array slope = map<fn::ScaledProduct>({map<fn::Mul>({grad_weight, inverse}), scale, share});
  const Array shift = map<fn::ScaledProduct>({reduce(Reducer::Sum, grad, dims), scale, share});
  map_into<fn::Normalize>(out, {in, center, per_channel(slope, in), per_channel(shift, in)});
  map_into<fn::AddProduct>(out, {out, grad, per_channel(scale, in)});
  return {out, grad_weight};
}

}  // namespace tare::detail::compute
