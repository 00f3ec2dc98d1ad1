// Choosing elements by masks, and by lists of positions.
#include <algorithm>

#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>

#include "autograd/src/ops/shared.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/layout.hpp"
#include "tensor/internal/views.hpp"

namespace tare {

using namespace detail;

namespace {

TensorOptions integers_beside(const Tensor& x) { return dtype(kInt64).device(x.device()); }

Tensor triangle(const char* name, const Tensor& x, std::int64_t diagonal, bool lower) {
  Tensor result = wrap(compute::triangle(array_of(x), diagonal, lower));
  if (!is_recorded(x)) return result;
  record(name, result, {x}, {},
         [=](const Backward& pass) -> Gradients { return triangle(name, pass.grad(), diagonal, lower); });
  return result;
}

/// Where the mask is true, in row-major order. The host must wait for their number in any case, so it finds them too.
std::vector<std::int64_t> true_positions(const Tensor& mask) {
  require_values(array_of(mask));
  const std::vector<std::uint8_t> flags = (mask.dtype() == kBool ? mask : mask != 0).to_vector<std::uint8_t>();
  std::vector<std::int64_t> positions;
  for (std::int64_t i = 0; i < std::ssize(flags); ++i) {
    if (flags[i] != 0) positions.push_back(i);
  }
  return positions;
}

void require_mask_at(const Tensor& mask, const Shape& sizes, std::int64_t first) {
  if (mask.dtype() != kBool) fail("the mask is {}, but must be bool; compare it with 0", mask.dtype());
  if (mask.dim() > std::ssize(sizes) - first ||
      !std::equal(mask.sizes().begin(), mask.sizes().end(), sizes.begin() + first)) {
    fail("the mask has the shape {}, but must match the shape {} from dim {}", mask.sizes(), sizes, first);
  }
}

/// Positions in a dim of size `span`, where a negative one counted from the end.
Tensor from_start(const Tensor& index, std::int64_t span) {
  Tensor wrapped = where((index < 0) & (index >= -span), index + span, index);
  // Looking each up refuses those out of range.
  zeros({}, index.options()).expand(span).index_select(0, wrapped.flatten());
  return wrapped;
}

/// The indexed dims as one, and the positions in it.
struct Picked {
  Picked(const Shape& sizes, const Tensors& indices, Device device) {
    std::int64_t dim = 0;
    for (const Tensor& index : indices) {
      Tensor own;
      std::int64_t span = 0;
      if (index.dtype() == kBool) {
        require_mask_at(index, sizes, dim);
        own = tensor(true_positions(index), device);
        span = index.numel();
        dim += index.dim();
      } else {
        if (dim == std::ssize(sizes)) fail("there are more indices than the shape {} has dims", sizes);
        span = sizes[dim++];
        own = index.to(device);
        compute::require_index(array_of(own), device);
        own = from_start(own, span);
      }
      positions = positions.defined() ? positions * span + own : own;
      flat[0] *= span;
    }
    flat.append(sizes.begin() + dim, sizes.end());
  }

  Tensor positions;
  Shape flat = 1;
};

Tensor pick(const Tensor& x, const Tensors& indices, const Tensor& also_saved) {
  if (indices.empty()) fail("the list of indices is empty; give a mask, or int64 positions for each leading dim");
  const Picked picked(x.sizes(), indices, x.device());
  Shape sizes = picked.positions.sizes();
  sizes.append(picked.flat.begin() + 1, picked.flat.end());
  const Tensor rows = x.detach().reshape(picked.flat).index_select(0, picked.positions.flatten());
  Tensor result = wrap(*compute::try_view(array_of(rows), sizes));
  if (!is_recorded(x)) return result;
  BorrowedTensors saved{also_saved};
  for (const Tensor& index : indices) saved.push_back(index);
  record("index", result, {x}, saved, [count = indices.size()](const Backward& pass) -> Gradients {
    Tensors same;
    for (std::size_t i = 1; i <= count; ++i) same.push_back(pass.saved(i));
    const Picked again(pass.input_sizes(), same, pass.grad().device());
    const Tensor index = slices_at(again.positions, 0, again.flat);
    return scatter_sum(pass.grad().reshape(index.sizes()), 0, index, again.flat).view(pass.input_sizes());
  });
  return result;
}

}  // namespace

Tensor tril(const Tensor& x, std::int64_t diagonal, CallSite site) {
  const OpScope scope("tril", site);
  return triangle("tril", x, diagonal, true);
}

Tensor triu(const Tensor& x, std::int64_t diagonal, CallSite site) {
  const OpScope scope("triu", site);
  return triangle("triu", x, diagonal, false);
}

Tensor one_hot(const Tensor& classes, std::int64_t num_classes, CallSite site) {
  const OpScope scope("one_hot", site);
  if (num_classes == -1) {
    require_values(array_of(classes));
    num_classes = std::max<std::int64_t>(classes.max().item<std::int64_t>(), 0) + 1;
  }
  Shape sizes = classes.sizes();
  sizes.push_back(num_classes);
  const Tensor index = classes.unsqueeze(-1);
  return scatter_sum(ones({}, integers_beside(classes)).expand(index.sizes()), -1, index, sizes);
}

Tensor nonzero(const Tensor& x, CallSite site) {
  const OpScope scope("nonzero", site);
  require_values(array_of(x));
  const std::vector<std::int64_t> positions = true_positions(x.detach().cpu());
  const Shape& sizes = x.sizes();
  std::vector<std::int64_t> places(positions.size() * sizes.size());
  for (std::size_t i = 0; i < positions.size(); ++i) {
    std::int64_t rest = positions[i];
    for (std::size_t d = sizes.size(); d-- > 0; rest /= sizes[d]) places[i * sizes.size() + d] = rest % sizes[d];
  }
  return tensor(places, x.device()).view({std::ssize(positions), x.dim()});
}

Tensor masked_select(const Tensor& x, const Tensor& mask, CallSite site) {
  const OpScope scope("masked_select", site);
  require_same_device(x.device(), mask.device());
  const Shape sizes = compute::broadcast_sizes(x.sizes(), mask.sizes());
  require_mask_at(mask.expand(sizes), sizes, 0);
  return pick(x.expand(sizes), {mask.expand(sizes)}, x);
}

Tensor Tensor::index(const Tensors& indices, CallSite site) const {
  const OpScope scope("index", site);
  return pick(*this, indices, {});
}

Tensor& Tensor::index_put_(const Tensors& indices, const Operand& values, CallSite site) const {
  const OpScope scope("index_put_", site);
  if (indices.size() != 1 || indices[0].dtype() != kBool)
    fail("it takes one bool mask, and no positions; to write at those, use [] or scatter_add_");
  require_mask_at(indices[0], sizes(), 0);
  Shape column = indices[0].sizes();
  column.resize(dim(), 1);
  const Tensor mask = indices[0].to(device()).reshape(column);
  if (values.tensor() == nullptr || values.tensor()->dim() == 0) return masked_fill_(mask, values);
  require_alike(array_of(*this), array_of(*values.tensor()));
  const Picked picked(sizes(), indices, device());
  const Tensor index = slices_at(picked.positions, 0, picked.flat);
  Tensor given = *values.tensor();
  while (given.dim() > index.dim() && given.size(0) == 1) given = given.squeeze(0);
  const Tensor spread = scatter_sum(given.expand(index.sizes()), 0, index, picked.flat);
  return copy_(where(mask, spread.view(sizes()), *this));
}

}  // namespace tare
