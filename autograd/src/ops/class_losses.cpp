// The losses that compare scores for several classes with the right class.
#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>
#include <tare/autograd/grad_mode.hpp>

#include "autograd/internal/autocast.hpp"
#include "autograd/internal/ops/shared.hpp"
#include "base/internal/fail.hpp"

namespace tare {

using namespace detail;

namespace {

std::int64_t class_dim(const Tensor& x) { return x.dim() == 1 ? 0 : 1; }

/// Which samples count, and each one's class, which is 0 for the others.
struct Samples {
  Samples(const Tensor& target, std::int64_t ignore_index)
      : ignored(target == ignore_index), classes(target.masked_fill(ignored, 0)) {}

  Tensor weights(const Tensor& of_classes) const {
    return index_select(of_classes, 0, classes.reshape(-1)).view_as(classes).masked_fill_(ignored, 0);
  }
  Tensor total_weight(const Tensor& of_classes, Dtype dtype) const {
    return (of_classes.defined() ? weights(of_classes) : ~ignored).sum(arithmetic_dtype(dtype));
  }
  /// Turns a number for each sample into its share of the loss, or of the loss's gradient.
  Tensor negate_and_weigh(const Tensor& values, const Tensor& of_classes) const {
    if (of_classes.defined()) values.mul_(weights(of_classes));
    return values.mul_(-1).masked_fill_(ignored, 0);
  }

  Tensor ignored;
  Tensor classes;
};

void check_class_weights(const Tensor& x, const Tensor& weight) {
  require_floating(array_of(x), "input");
  if (x.dim() == 0) fail("the input is 0-d, but must be [batch, classes, ...] or [classes]");
  require_constant(weight);
  if (!is_autocasting()) require_alike(array_of(x), optional_array(weight));
  if (weight.defined() && weight.sizes() != Shape(x.size(class_dim(x)))) {
    fail("the weights have the shape {}, but must be [{}], one for each class", weight.sizes(), x.size(class_dim(x)));
  }
}

Tensor checked_classes(const Tensor& x, const Tensor& target) {
  Shape expected = x.sizes();
  expected.erase_at(class_dim(x));
  if (target.sizes() != expected) {
    fail("the target has the shape {}, but for the input {} it must be {}", target.sizes(), x.sizes(), expected);
  }
  if (target.dtype() != kInt64 && target.dtype() != kUInt8) {
    fail("the target is {}, but classes must be int64; convert it with .to(tare::kInt64)", target.dtype());
  }
  require_same_device(x.device(), target.device());
  return target.to(kInt64);
}

/// Log-probabilities times their class's weight.
Tensor weighted(const Tensor& x, const Tensor& weight) {
  if (!weight.defined()) return x;
  Shape per_class = -1;
  per_class.resize(x.dim() - class_dim(x), 1);
  return x * weight.view(per_class);
}

}  // namespace

Tensor nll_loss(const Tensor& x, const Tensor& target, const Tensor& weight, Reduction reduction,
                std::int64_t ignore_index, CallSite site) {
  const OpScope scope("nll_loss", site);
  if (is_autocasting()) return with_autocast("nll_loss", nll_loss, x, target, weight, reduction, ignore_index, site);
  check_class_weights(x, weight);
  if (reduction == Reduction::BatchMean) fail("the reduction is BatchMean, which is for kl_div; use Mean");
  const Tensor classes = checked_classes(x, target);
  const std::int64_t dim = class_dim(x);
  Tensor loss;
  Tensor total_weight;
  {
    const NoGradGuard no_grad;
    const Samples samples(classes, ignore_index);
    total_weight = samples.total_weight(weight, x.dtype());
    const Tensor picked = gather(x, dim, samples.classes.unsqueeze(dim)).squeeze(dim).detach();
    loss = samples.negate_and_weigh(picked, weight);
    if (reduction != Reduction::None) loss = loss.sum(total_weight.dtype());
    if (reduction == Reduction::Mean) loss /= total_weight;
    loss = loss.to(x.dtype());
    total_weight = total_weight.to(x.dtype());
  }
  if (!is_recorded(x)) return loss;
  record("nll_loss", loss, {x}, {classes, weight, total_weight, x}, [=](const Backward& pass) -> Gradients {
    const Samples samples(pass.saved(0), ignore_index);
    const Tensor grad = reduction == Reduction::Mean ? pass.grad() / pass.saved(2) : pass.grad();
    const Tensor values = samples.negate_and_weigh(where(samples.ignored, 0, grad), pass.saved(1));
    return scatter_sum(values.unsqueeze(dim), dim, samples.classes.unsqueeze(dim), pass.input_sizes());
  });
  return loss;
}

Tensor cross_entropy_loss(const Tensor& x, const Tensor& target, const Tensor& weight, Reduction reduction,
                          std::int64_t ignore_index, double label_smoothing, CallSite site) {
  const OpScope scope("cross_entropy", site);
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    fail("label_smoothing is {}, but must be 0 to 1", label_smoothing);
  check_class_weights(x, weight);
  const std::int64_t dim = class_dim(x);
  const double share = label_smoothing / static_cast<double>(x.size(dim));
  const Tensor log_probabilities = [&] {
    const WithoutAutocast as_in_pytorch;  // There it is nll_loss that casts to float32.
    return log_softmax(x, dim);
  }();
  if (target.sizes() == x.sizes() && target.is_floating_point()) {
    const Tensor wanted = label_smoothing > 0 ? target * (1 - label_smoothing) + share : target;
    return reduce_losses(-weighted(log_probabilities * wanted, weight).sum(dim), reduction);
  }
  Tensor loss = nll_loss(log_probabilities, target, weight, reduction, ignore_index);
  if (label_smoothing == 0) return loss;

  const Samples samples(target.to(kInt64), ignore_index);
  Tensor uniform = samples.negate_and_weigh(weighted(log_probabilities, weight).sum(dim), {});
  if (reduction != Reduction::None) uniform = uniform.sum();
  if (reduction == Reduction::Mean) uniform = uniform / samples.total_weight(weight, x.dtype()).to(uniform.dtype());
  return loss * (1 - label_smoothing) + uniform * share;
}

}  // namespace tare
