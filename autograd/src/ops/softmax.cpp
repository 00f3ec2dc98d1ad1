#include "autograd/internal/autocast.hpp"
#include "autograd/internal/graph.hpp"
#include "tensor/internal/compute.hpp"

namespace tare {

using namespace detail;

namespace {

Tensor softmax_gradient(const Tensor& grad, const Tensor& y, std::int64_t dim, bool log) {
  Tensor result = wrap(compute::softmax_backward(array_of(grad), array_of(y), dim, log));
  if (!is_recorded(grad, y)) return result;
  record("softmax_backward", result, {grad, y}, {grad, y}, [dim, log](const Backward& pass) -> Gradients {
    const auto total = [dim](const Tensor& terms) { return terms.sum(dim, /*keepdim=*/true); };
    const Tensor first_grad = pass.saved(0);
    const Tensor output = pass.saved(1);
    if (log) {
      const Tensor weighted = pass.grad() * exp(output);
      return {pass.grad() - total(weighted), -weighted * total(first_grad)};
    }
    return {softmax_gradient(pass.grad(), output, dim, log),
            pass.grad() * (first_grad - total(first_grad * output)) - first_grad * total(pass.grad() * output)};
  });
  return result;
}

Tensor normalize_exponentials(const char* name, const Tensor& x, std::int64_t dim, bool log, CallSite site) {
  const OpScope scope(name, site);
  if (is_autocasting()) return with_autocast(name, normalize_exponentials, name, x, dim, log, site);
  dim = wrap_dim(dim, x.dim());
  Tensor result = wrap(compute::softmax(array_of(x), dim, log));
  if (!is_recorded(x)) return result;
  record(name, result, {x}, {result}, [dim, log](const Backward& pass) -> Gradients {
    return softmax_gradient(pass.grad(), pass.saved(0), dim, log);
  });
  return result;
}

}  // namespace

Tensor softmax(const Tensor& x, std::int64_t dim, CallSite site) {
  return normalize_exponentials("softmax", x, dim, false, site);
}

Tensor log_softmax(const Tensor& x, std::int64_t dim, CallSite site) {
  return normalize_exponentials("log_softmax", x, dim, true, site);
}

}  // namespace tare
