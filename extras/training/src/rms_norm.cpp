#include <cfloat>

#include <tare/autograd/more_ops.hpp>

#include "autograd/internal/autocast.hpp"
#include "autograd/internal/graph.hpp"
#include "base/internal/fail.hpp"

namespace tare {

using namespace detail;

Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight, std::optional<double> eps,
                CallSite site) {
  const OpScope scope("rms_norm", site);
  require_floating(array_of(x), "input");
  const std::int64_t first = x.dim() - std::ssize(normalized_shape);
  if (normalized_shape.empty() || first < 0 ||
      !std::equal(normalized_shape.begin(), normalized_shape.end(), x.sizes().begin() + first) ||
      (weight.defined() && weight.sizes() != normalized_shape)) {
    fail("the input is {}; it must end in the normalized shape {}, which a weight must have too", x.sizes(),
         normalized_shape);
  }
  const WithoutAutocast inside_the_op;
  const Dtype wide = arithmetic_dtype(x.dtype());
  Shape dims;
  for (std::int64_t d = first; d < x.dim(); ++d) dims.push_back(d);
  const auto rstd_of = [=, eps = eps.value_or(wide == kFloat64 ? DBL_EPSILON : FLT_EPSILON)](const Tensor& in) {
    return in.to(wide).square().mean(dims, true).add_(eps).rsqrt_();
  };
  const Tensor rstd = rstd_of(x.detach());
  Tensor result = x.detach() * rstd;
  result = (weight.defined() ? result.mul_(weight.detach()) : result).to(x.dtype());
  if (!is_recorded(x, weight)) return result;
  // It saves what CUDA's fused kernel does. PyTorch's CPU keeps the normalized input as well.
  record("rms_norm", result, {x, weight}, {x, weight, rstd}, [=](const Backward& pass) -> Gradients {
    const Tensor scale = grad_enabled() ? rstd_of(pass.saved(0)) : pass.saved(2);
    const Tensor normalized = pass.saved(0) * scale;
    const Tensor by_weight =
        pass.needs(1) ? (pass.grad() * normalized).unsqueeze(0).flatten(0, first).sum(0) : Tensor();
    const Tensor grad = pass.saved(1).defined() ? pass.grad() * pass.saved(1) : pass.grad();
    const Tensor projection = (grad * normalized).mean(dims, true);
    return {pass.needs(0) ? addcmul(grad, normalized, projection, -1).mul_(scale) : Tensor(), by_weight};
  });
  return result;
}

}  // namespace tare
