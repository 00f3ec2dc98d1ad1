#include "autograd/internal/autocast.hpp"
#include "autograd/internal/ops/shared.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"

namespace tare {

using namespace detail;

namespace {

std::int64_t length_along(const Tensor& x, std::int64_t dim) {
  dim = wrap_dim(dim, x.dim());
  return x.dim() == 0 ? 1 : x.size(dim);
}

ValuesAndIndices first_in_order(const char* name, const Tensor& x, std::int64_t dim, std::int64_t kept,
                                bool descending) {
  const Tensor indices = wrap(compute::sorted_positions(array_of(x), dim, kept, descending));
  return {take(name, x, dim, indices), indices};
}

/// Its derivative is itself, run from the other end.
Tensor running_sum(const Tensor& x, std::int64_t dim, bool reversed) {
  Tensor result = wrap(compute::scan(array_of(x), dim, reversed));
  if (!is_recorded(x)) return result;
  record("cumsum", result, {x}, {},
         [=](const Backward& pass) -> Gradients { return running_sum(pass.grad(), dim, !reversed); });
  return result;
}

}  // namespace

ValuesAndIndices sort(const Tensor& x, std::int64_t dim, bool descending, CallSite site) {
  const OpScope scope("sort", site);
  return first_in_order("sort", x, dim, length_along(x, dim), descending);
}

Tensor argsort(const Tensor& x, std::int64_t dim, bool descending, CallSite site) {
  const OpScope scope("argsort", site);
  return wrap(compute::sorted_positions(array_of(x), dim, length_along(x, dim), descending));
}

ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t dim, bool largest, bool /*sorted*/, CallSite site) {
  const OpScope scope("topk", site);
  const std::int64_t length = length_along(x, dim);
  if (k < 0 || k > length) fail("k is {}, but must be from 0 to {}, the size of dim {}", k, length, dim);
  return first_in_order("topk", x, dim, k, largest);
}

Tensor cumsum(const Tensor& x, std::int64_t dim, std::optional<Dtype> dtype, CallSite site) {
  const OpScope scope("cumsum", site);
  return running_sum(x.to(dtype.value_or(promote(reduction_dtype(x), kInt64))), wrap_dim(dim, x.dim()), false);
}

}  // namespace tare
