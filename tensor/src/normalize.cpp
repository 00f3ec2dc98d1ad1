#include <algorithm>

#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/launch.hpp"
#include "tensor/internal/layout.hpp"
#include "tensor/internal/pointwise.hpp"

namespace tare::detail::compute {
namespace {

void require_shape(const Array& in, const Array& part, const Shape& shape, const char* name) {
  if (part.defined() && part.sizes() != shape) {
    fail("the {} has the shape {}, but for the input {} it must be {}", name, part.sizes(), in.sizes(), shape);
  }
}

/// As on CUDA, half images may come with float32 numbers for their channels, which is what autocast gives.
void require_per_channel(const Array& in, const Array& part, const char* name) {
  if (!part.defined()) return;
  require_same_device(in.device(), part.device());
  if (part.dtype() != arithmetic_dtype(in.dtype())) require_alike(in, part);
  require_shape(in, part, in.size(1), name);
}

bool has_half(std::initializer_list<const Array*> arrays) {
  return std::any_of(arrays.begin(), arrays.end(), [](const Array* one) { return is_half(one->dtype()); });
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

bool is_plain(const Array& values) { return values.is_contiguous() && values.is_aligned(); }

bool can_fuse(const Array& in, const Array& weight) {
  return in.numel() > 0 && has_format(in, !in.is_contiguous()) && in.is_aligned() && weight.defined() &&
         is_plain(weight);
}

BatchNormalize fused_job(const Array& in, const Array& weight, const Array& bias, const Array& mean, const Array& rstd,
                         double eps, bool training) {
  return {in.dtype(),          in.size(0),  in.size(1),    in.numel() / in.size(0) / in.size(1),
          !in.is_contiguous(), in.data(),   weight.data(), bias.data(),
          mean.data(),         rstd.data(), eps,           training};
}

std::optional<Normalized> fused_batch_norm(const Array& in, const Array& weight, const Array& bias,
                                           const BatchNorm& norm) {
  if (!can_fuse(in, weight) || !bias.defined()) return {};
  if (!is_plain(bias) || !is_plain(norm.running_mean) || !is_plain(norm.running_var)) return {};
  const auto statistic = [&] { return norm.training ? Array(in.size(1), weight.dtype(), in.device()) : Array(); };
  Normalized result{empty_like(in), statistic(), statistic()};
  // In training the running statistics are no operands, since only the first run touches them.
  const auto kernel = [eps = norm.eps, training = norm.training, momentum = norm.momentum,
                       updated = std::pair(norm.running_mean.data(), norm.running_var.data())](
                          const Array& y, const Array& mean, const Array& rstd, const Array& x, const Array& scale,
                          const Array& shift, const Array& known_mean, const Array& known_var) {
    BatchNormalize job = fused_job(x, scale, shift, training ? mean : known_mean, rstd, eps, training);
    job.momentum = momentum;
    std::tie(job.running_mean, job.running_var) =
        training && !thread_state().is_rerun ? updated : std::pair(known_mean.data(), known_var.data());
    return backend_of(x.device()).batch_norm(job, y.data());
  };
  const auto known = [&](const Array& running) -> const Array& {
    if (norm.training) before_write(running);
    return norm.training ? kNoArray : running;
  };
  const bool done = launch({.outputs = 3}, kernel, result.out, result.mean, result.rstd, in, weight, bias,
                           known(norm.running_mean), known(norm.running_var));
  if (!norm.training) result.mean = norm.running_mean;
  return done ? std::optional(result) : std::nullopt;
}

std::optional<NormGradients> fused_batch_norm_backward(const Array& grad, const Array& in, const Array& weight,
                                                       const Normalized& forward, double eps, bool training) {
  if (!can_fuse(in, weight)) return {};
  const NormGradients result{empty_like(in), empty_like(weight), empty_like(weight)};
  const auto kernel = [=](const Array& dx, const Array& dw, const Array& db, const Array& dy, const Array& x,
                          const Array& scale, const Array& mean, const Array& rstd) {
    return backend_of(x.device())
        .batch_norm_backward(fused_job(x, scale, {}, mean, rstd, eps, training), dy.data(), dx.data(), dw.data(),
                             db.data());
  };
  const bool done = launch({.outputs = 3}, kernel, result.in, result.weight, result.bias,
                           aligned(grad, !in.is_contiguous()), in, weight, forward.mean, forward.rstd);
  return done ? std::optional(result) : std::nullopt;
}

}  // namespace

Normalized layer_norm(const Array& in, const Shape& shape, const Array& weight, const Array& bias, double eps) {
  require_floating(in, "input");
  if (shape.empty() || std::ssize(shape) > in.dim() ||
      !std::equal(shape.begin(), shape.end(), in.sizes().end() - shape.size())) {
    fail("the input has the shape {}, but must end in the normalized shape {}", in.sizes(), shape);
  }
  require_alike(in, weight);
  require_alike(in, bias);
  require_shape(in, weight, shape, "weight");
  require_shape(in, bias, shape, "bias");
  Shape per_row = in.sizes();
  std::fill(per_row.end() - shape.size(), per_row.end(), 1);
  const auto statistic = [&] { return Array(per_row, arithmetic_dtype(in.dtype()), in.device()); };
  Normalized result{{in.sizes(), in.dtype(), in.device()}, statistic(), statistic()};
  if (in.numel() == 0) return result;
  const Rows rows{in.dtype(), result.mean.numel(), checked_numel(shape)};
  const auto kernel = [rows, eps](const Array& y, const Array& mean, const Array& rstd, const Array& x,
                                  const Array& scale, const Array& shift) {
    backend_of(x.device())
        .layer_norm({rows, x.data(), scale.data(), shift.data(), mean.data(), rstd.data()}, eps, y.data());
  };
  launch({.outputs = 3}, kernel, result.out, result.mean, result.rstd, contiguous(in), contiguous(weight),
         contiguous(bias));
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
  const auto kernel = [rows](const Array& dx, const Array& dw, const Array& dy, const Array& x, const Array& scale,
                             const Array& mean, const Array& rstd) {
    backend_of(x.device())
        .layer_norm_backward({rows, x.data(), scale.data(), nullptr, mean.data(), rstd.data()}, dy.data(), dx.data(),
                             dw.data());
  };
  launch({.outputs = 2}, kernel, result.in, result.weight, contiguous(grad), contiguous(in), contiguous(weight),
         forward.mean, forward.rstd);
  return result;
}

Normalized batch_norm(const Array& in, const Array& weight, const Array& bias, const BatchNorm& norm) {
  require_floating(in, "input");
  if (in.dim() < 2) fail("the input has the shape {}, but must be [batch, channels, ...]", in.sizes());
  require_per_channel(in, weight, "weight");
  require_per_channel(in, bias, "bias");
  require_per_channel(in, norm.running_mean, "running mean");
  require_per_channel(in, norm.running_var, "running variance");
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

  if (has_half({&weight, &bias, &norm.running_mean, &norm.running_var})) {
    const BatchNorm wide{widened(norm.running_mean), widened(norm.running_var), norm.training, norm.momentum, norm.eps};
    Normalized result = batch_norm(in, widened(weight), widened(bias), wide);
    if (!norm.training) result.mean = norm.running_mean;
    if (norm.training && has_running && !thread_state().is_rerun) {
      copy_into(norm.running_mean, wide.running_mean);
      copy_into(norm.running_var, wide.running_var);
    }
    return result;
  }
  if (const auto fused = fused_batch_norm(in, weight, bias, norm)) return *fused;

  Normalized result{empty_like(in), norm.training ? mean(in, dims, false) : norm.running_mean, {}};
  // The deviation, and not the variance, which may be too large for the dtype.
  const Array deviation = norm.training ? reduce(Reducer::SquaredDeviation, in, dims,
                                                 {false, result.mean.dtype(), count, &result.mean, true})
                                        : Array();
  result.rstd = norm.training ? map<fn::InverseDeviation>({deviation, norm.eps})
                              : map<fn::Rsqrt>({map<fn::Add>({norm.running_var, norm.eps})});
  const Array shift = bias.defined() ? per_channel(bias, in) : Array();
  map_into<fn::Normalize>(result.out,
                          {in, per_channel(result.mean, in), per_channel(times_weight(result.rstd, weight), in),
                           bias.defined() ? Term(shift) : Term(0)});
  if (norm.training && has_running && count > 0 && !thread_state().is_rerun) {
    const Array mean_step = map<fn::Mul>({result.mean, norm.momentum});
    const Array variance_step = map<fn::ScaledProduct>({deviation, deviation, norm.momentum * count / (count - 1)});
    map_into<fn::AddProduct>(norm.running_mean, {mean_step, norm.running_mean, 1 - norm.momentum});
    map_into<fn::AddProduct>(norm.running_var, {variance_step, norm.running_var, 1 - norm.momentum});
  }
  return result;
}

NormGradients batch_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  double eps, bool training, bool for_in) {
  require_alike(grad, in);
  require_per_channel(in, weight, "weight");
  if (has_half({&weight, &forward.mean, &forward.rstd}))
    return batch_norm_backward(grad, in, widened(weight), {{}, widened(forward.mean), widened(forward.rstd)}, eps,
                               training, for_in);
  if (const auto fused = fused_batch_norm_backward(grad, in, weight, forward, eps, training)) return *fused;

  const Dims dims = Dims::all_but(1);
  const ReduceOptions wide{.dtype = arithmetic_dtype(in.dtype())};
  const Array grad_bias = reduce(Reducer::Sum, grad, dims, wide);
  const Array center = per_channel(forward.mean, in);
  const Array out = empty_like(in);
  map_into<fn::ScaledDifference>(out, {in, center, grad});
  const Array grad_weight = in.numel() == 0 ? full(in.size(1), 0, in.dtype(), in.device())
                                            : map<fn::Mul>({reduce(Reducer::Sum, out, dims, wide), forward.rstd});
  if (!for_in) return {{}, grad_weight, grad_bias};

  const Array scale = times_weight(forward.rstd, weight);
  if (!training) {
    map_into<fn::Mul>(out, {grad, per_channel(scale, in)});
    return {out, grad_weight, grad_bias};
  }
  // scale * (grad - mean(grad) - normalized * mean(grad * normalized))
  const double share = 1 / static_cast<double>(dims.length(in.sizes()));
  const Array slope = map<fn::ScaledProduct>({grad_weight, forward.rstd, share});
  const Array shift = map<fn::Mul>({grad_bias, share});
  map_into<fn::Normalize>(out, {in, center, per_channel(slope, in), per_channel(shift, in)});
  map_into<fn::ScaledDifference>(out, {grad, out, per_channel(scale, in)});
  return {out, grad_weight, grad_bias};
}

}  // namespace tare::detail::compute
