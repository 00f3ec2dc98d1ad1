// Adding up gradients. One that nothing else owns is reused in place, and not copied.
#include "autograd/src/accumulate.hpp"

#include <array>
#include <mutex>

#include "base/internal/fail.hpp"
#include "tensor/internal/layout.hpp"
#include "tensor/internal/pointwise.hpp"

namespace tare::detail {
namespace {

/// Whether this handle is the only way to its storage, and covers all of it. Nobody can then see it being overwritten.
bool is_exclusive(const Tensor& tensor) {
  const TensorImpl& impl = impl_of(tensor);
  const Storage& storage = impl.array.storage();
  // A view qualifies too, if nothing else owns its base and only those two own the storage.
  const bool only_with_base = impl.is_view() && impl_of(impl.base).owners() == 1 && storage.owners() == 2;
  return impl.owners() == 1 && (storage.owners() == 1 || only_with_base) && !storage.is_borrowed() &&
         impl.array.is_dense() && impl.array.nbytes() == storage.allocation().bytes;
}

/// Undoes broadcasting: sums over the leading dims that were added, and over those that were stretched from size 1.
Tensor sum_to(const Tensor& grad, const Shape& sizes) {
  const std::int64_t added = grad.dim() - std::ssize(sizes);
  bool fits = added >= 0;
  Shape dims;
  for (std::int64_t d = 0; fits && d < grad.dim(); ++d) {
    if (d >= added && sizes[d - added] == grad.size(d)) continue;
    fits = d < added || sizes[d - added] == 1;
    dims.push_back(d);
  }
  if (!fits) fail("a gradient has the shape {}, but its tensor has {}; they must be equal", grad.sizes(), sizes);
  const bool only_leading = std::ssize(dims) == added;
  return only_leading ? grad.sum(dims) : grad.sum(dims, /*keepdim=*/true).view(sizes);
}

}  // namespace

Tensor fit_gradient(Tensor grad, const Edge& edge) {
  if (array_of(grad).sizes() != edge.sizes()) grad = sum_to(grad, edge.sizes());
  const Dtype type = edge.node ? edge.node->outputs[edge.output].dtype : array_of(edge.leaf).dtype();
  const Device place = edge.node ? edge.node->outputs[edge.output].device : array_of(edge.leaf).device();
  if (array_of(grad).dtype() != type || array_of(grad).device() != place) grad = grad.to(place, type);
  return grad;
}

void add_gradient(Tensor& total, Tensor grad) {
  if (!total.defined()) {
    total = std::move(grad);
    return;
  }
  // The sum goes into whichever of the two can be overwritten, and takes new memory only if neither can.
  if (!is_exclusive(total)) std::swap(total, grad);
  if (needs_grad(total) || is_recorded(grad) || !is_exclusive(total)) {
    total = total + grad;
  } else {
    compute::map_into<fn::Add>(array_of(total), {array_of(total), array_of(grad)});
  }
}

void accumulate_into_leaf(TensorImpl& leaf, Tensor grad) {
  // A mutex in every tensor would be wasteful, so the leaves share a few, by their addresses.
  static auto& mutexes = *new std::array<std::mutex, 61>;
  const std::lock_guard lock(mutexes[reinterpret_cast<std::uintptr_t>(&leaf) % mutexes.size()]);
  if (leaf.grad.defined()) {
    if (leaf.grad.sizes() != grad.sizes()) {
      fail("a leaf of shape {} was given a grad() of shape {}; reset it", grad.sizes(), leaf.grad.sizes());
    }
    if (grad_enabled()) {
      leaf.grad = leaf.grad + grad;
    } else {
      leaf.grad += grad;
    }
  } else if (!grad_enabled() && is_exclusive(grad) && array_of(grad).has_layout_of(leaf.array)) {
    // The first gradient is taken over as it is, with no copy.
    const TensorImpl& given = impl_of(grad);
    leaf.grad = given.base.defined() || given.requires_grad() ? wrap_unchecked(given.array) : std::move(grad);
  } else {
    // A gradient is laid out like its leaf, so that an optimizer can walk them together.
    leaf.grad = wrap_unchecked(compute::empty_like(leaf.array)).copy_(grad);
  }
  array_of(leaf.grad).storage().note_use(memory::Use::Gradient);
}

}  // namespace tare::detail
