#include "tensor/internal/views.hpp"

#include <algorithm>

#include <tare/autograd/factories.hpp>

#include "autograd/internal/aliasing.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"

namespace tare {

using namespace detail;

namespace {

template <class Derivative>
Tensor recorded_view(const char* name, const Tensor& x, Array window, Derivative derivative) {
  Tensor view = make_view(x, std::move(window));
  if (is_recorded(x)) record(name, view, {x}, {}, std::move(derivative));
  return view;
}

constexpr auto kReshapeBack = [](const Backward& pass) -> Gradients { return pass.grad().reshape(pass.input_sizes()); };

/// The derivative of taking a part: zeros, with the gradient in the part that `part_of` takes.
template <class PartOf>
auto place_in_zeros(PartOf part_of) {
  return [part_of](const Backward& pass) -> Gradients {
    Tensor whole = zeros(pass.input_sizes(), pass.grad().options());
    part_of(whole).copy_(pass.grad());
    return whole;
  };
}

/// One node for all the pieces, whose derivative puts theirs together.
Tensors recorded_pieces(const char* name, const Tensor& x, std::vector<Array> windows, std::int64_t dim,
                        Tensor (*join)(const Tensors&, std::int64_t, CallSite)) {
  Tensors pieces;
  for (Array& window : windows) pieces.push_back(make_view(x, std::move(window), ViewKind::OneOfSeveral));
  if (!is_recorded(x)) return pieces;
  const Ref<Node> node = make_node(
      name, {x}, [=](const Backward& pass) -> Gradients { return join(pass.all_grads(/*expanded=*/true), dim, {}); });
  for (const Tensor& piece : pieces) node->attach(piece);
  return pieces;
}

}  // namespace

Tensor Tensor::view(const Shape& sizes, CallSite site) const {
  const OpScope scope("view", site);
  std::optional<Array> window = compute::try_view(array_of(*this), compute::infer_sizes(sizes, numel()));
  if (!window) {
    fail("the shape {} with strides {} cannot be viewed as {}; use reshape, which copies when it must", this->sizes(),
         strides(), sizes);
  }
  return recorded_view("view", *this, std::move(*window), kReshapeBack);
}

Tensor reshape(const Tensor& x, const Shape& sizes, CallSite site) {
  const OpScope scope("reshape", site);
  const Shape wanted = compute::infer_sizes(sizes, x.numel());
  if (std::optional<Array> window = compute::try_view(array_of(x), wanted)) {
    return recorded_view("view", x, std::move(*window), kReshapeBack);
  }
  Tensor copy = wrap(*compute::try_view(compute::contiguous(array_of(x)), wanted));
  if (is_recorded(x)) record("reshape", copy, {x}, {}, kReshapeBack);
  return copy;
}

Tensor flatten(const Tensor& x, std::int64_t start_dim, std::int64_t end_dim, CallSite site) {
  const OpScope scope("flatten", site);
  const std::int64_t first = wrap_dim(start_dim, x.dim());
  const std::int64_t last = wrap_dim(end_dim, x.dim());
  if (first > last)
    fail("start_dim {} comes after end_dim {} in the shape {}; swap them", start_dim, end_dim, x.sizes());
  if (x.dim() == 0) return reshape(x, 1);
  if (first == last) return x;
  Shape sizes = x.sizes();
  for (std::int64_t d = last; d > first; --d) {
    sizes[first] *= sizes[d];
    sizes.erase_at(d);
  }
  return reshape(x, sizes);
}

Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1, CallSite site) {
  const OpScope scope("transpose", site);
  return recorded_view("transpose", x, compute::transpose(array_of(x), dim0, dim1),
                       [=](const Backward& pass) -> Gradients { return transpose(pass.grad(), dim0, dim1); });
}

Tensor t(const Tensor& x, CallSite site) {
  const OpScope scope("t", site);
  if (x.dim() > 2) fail("the shape {} has more than 2 dims; use transpose or permute", x.sizes());
  return transpose(x, 0, -1);
}

Tensor permute(const Tensor& x, const Shape& dims, CallSite site) {
  const OpScope scope("permute", site);
  return recorded_view("permute", x, compute::permute(array_of(x), dims), [dims](const Backward& pass) -> Gradients {
    Shape inverse = dims;
    for (std::int64_t d = 0; d < std::ssize(dims); ++d) inverse[wrap_dim(dims[d], std::ssize(dims))] = d;
    return permute(pass.grad(), inverse);
  });
}

Tensor squeeze(const Tensor& x, CallSite site) {
  const OpScope scope("squeeze", site);
  Shape dims;
  for (std::int64_t d = 0; d < x.dim(); ++d) dims.push_back(d);
  return squeeze(x, dims);
}

Tensor squeeze(const Tensor& x, const Shape& dims, CallSite site) {
  const OpScope scope("squeeze", site);
  const compute::Dims chosen(dims, x.dim());
  Array window = array_of(x);
  for (std::int64_t d = x.dim(); !dims.empty() && d-- > 0;) {
    if (chosen.contains(d) && window.size(d) == 1) window = compute::select(window, d, 0);
  }
  return recorded_view("squeeze", x, std::move(window), kReshapeBack);
}

Tensor unsqueeze(const Tensor& x, std::int64_t dim, CallSite site) {
  const OpScope scope("unsqueeze", site);
  return recorded_view("unsqueeze", x, compute::unsqueeze(array_of(x), dim), kReshapeBack);
}

Tensor Tensor::expand(const Shape& sizes, CallSite site) const {
  const OpScope scope("expand", site);
  return recorded_view("expand", *this, compute::expand(array_of(*this), sizes),
                       [](const Backward& pass) -> Gradients { return pass.grad(); });
}

Tensor select(const Tensor& x, std::int64_t dim, std::int64_t index, CallSite site) {
  const OpScope scope("select", site);
  return recorded_view("select", x, compute::select(array_of(x), dim, index),
                       place_in_zeros([=](const Tensor& whole) { return select(whole, dim, index); }));
}

Tensor Tensor::operator[](const Operand& index) const {
  const OpScope scope("select", index.site());
  if (index.tensor() != nullptr && index.tensor()->dim() != 0) {
    fail("the index has the shape {}, but [] takes one number; use index({{...}}), index_put_ or index_select",
         index.tensor()->sizes());
  }
  const Scalar number = index.tensor() != nullptr ? index.tensor()->item() : index.number();
  if (number.type() != kInt64) fail("the index is {}, but must be an integer", number);
  return select(0, number.toLong());
}

Tensor slice(const Tensor& x, std::int64_t dim, Position start, Position end, std::int64_t step, CallSite site) {
  const OpScope scope("slice", site);
  return recorded_view("slice", x, compute::slice(array_of(x), dim, start.value_or(0), end.value_or(INT64_MAX), step),
                       place_in_zeros([=](const Tensor& whole) { return slice(whole, dim, start, end, step); }));
}

Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length, CallSite site) {
  const OpScope scope("narrow", site);
  const std::int64_t size = x.size(dim);
  const std::int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail("{} elements from {} do not fit in dim {} of the shape {}; use slice, which clips", length, start, dim,
         x.sizes());
  }
  return slice(x, dim, first, first + length);
}

Tensors split_with_sizes(const Tensor& x, const Shape& sizes, std::int64_t dim, CallSite site) {
  const OpScope scope("split", site);
  const std::int64_t total = x.size(dim);
  std::vector<Array> windows;
  std::int64_t start = 0;
  for (const std::int64_t size : sizes) {
    if (size < 0 || size > total - start) break;
    windows.push_back(compute::slice(array_of(x), dim, start, start + size));
    start += size;
  }
  if (windows.size() != sizes.size() || start != total) {
    fail("the sizes {} must be 0 or more and add up to {}, the size of dim {}", sizes, total, dim);
  }
  return recorded_pieces("split", x, std::move(windows), dim, cat);
}

Tensors split(const Tensor& x, std::int64_t size, std::int64_t dim, CallSite site) {
  const OpScope scope("split", site);
  const std::int64_t total = x.size(dim);
  if (size < (total == 0 ? 0 : 1)) fail("the size of a piece is {}, but must be positive", size);
  Shape sizes = std::min(size, total);
  for (std::int64_t left = total - sizes[0]; left > 0; left -= size) sizes.push_back(std::min(size, left));
  return split_with_sizes(x, sizes, dim);
}

Tensors chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim, CallSite site) {
  const OpScope scope("chunk", site);
  if (chunks < 1) fail("the number of chunks is {}, but must be positive", chunks);
  if (x.size(dim) == 0) return split_with_sizes(x, std::vector<std::int64_t>(chunks, 0), dim);
  return split(x, (x.size(dim) - 1) / chunks + 1, dim);
}

Tensors unbind(const Tensor& x, std::int64_t dim, CallSite site) {
  const OpScope scope("unbind", site);
  std::vector<Array> windows;
  for (std::int64_t i = 0; i < x.size(dim); ++i) windows.push_back(compute::select(array_of(x), dim, i));
  return recorded_pieces("unbind", x, std::move(windows), dim, stack);
}

}  // namespace tare
