// Copies that repeat elements or put them in another order. Their derivatives need nothing saved.
#include <algorithm>

#include "autograd/internal/ops/shared.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/views.hpp"

namespace tare {

using namespace detail;

namespace {

/// A contiguous copy of `x`, broadcast to `sizes`. The engine sums its gradient back.
Tensor tiled(const char* name, const Tensor& x, const Shape& sizes) {
  Array out(sizes, x.dtype(), x.device());
  compute::copy_into(out, array_of(x));
  Tensor result = wrap(std::move(out));
  if (is_recorded(x)) record(name, result, {x}, {}, [](const Backward& pass) -> Gradients { return pass.grad(); });
  return result;
}

Tensor roll_along(const Tensor& x, std::int64_t shift, std::int64_t dim) {
  const std::int64_t size = x.size(dim);
  const std::int64_t moved = size == 0 ? 0 : (shift % size + size) % size;
  const Tensor values = x.detach();
  Tensor result = cat({values.narrow(dim, size - moved, moved), values.narrow(dim, 0, size - moved)}, dim);
  if (!is_recorded(x)) return result;
  record("roll", result, {x}, {},
         [=](const Backward& pass) -> Gradients { return roll_along(pass.grad(), -moved, dim); });
  return result;
}

}  // namespace

Tensor detail::with_sizes(const Tensor& result, const Shape& sizes) {
  const std::optional<Array> view = compute::try_view(array_of(result), sizes);
  if (!view) return with_sizes(result.contiguous(), sizes);
  Tensor reshaped = wrap_unchecked(*view);
  if (!is_recorded(result)) return reshaped;
  record("view", reshaped, {result}, {},
         [](const Backward& pass) -> Gradients { return pass.grad().reshape(pass.input_sizes()); });
  return reshaped;
}

Tensor Tensor::repeat(const Shape& repeats, CallSite site) const {
  const OpScope scope("repeat", site);
  const std::int64_t added = std::ssize(repeats) - dim();
  if (added < 0 || std::any_of(repeats.begin(), repeats.end(), [](std::int64_t count) { return count < 0; }))
    fail("the repeats are {} for the shape {}; give a count of 0 or more for each dim", repeats, sizes());
  // Each dim gets one before it, along which it is broadcast.
  Shape once, many, joined;
  for (std::int64_t d = 0; d < std::ssize(repeats); ++d) {
    const std::int64_t length = d < added ? 1 : size(d - added);
    for (const std::int64_t each : {std::int64_t{1}, length}) once.push_back(each);
    for (const std::int64_t each : {repeats[d], length}) many.push_back(each);
    joined.push_back(checked_numel({repeats[d], length}));
  }
  return with_sizes(tiled("repeat", view(once), many), joined);
}

Tensor repeat_interleave(const Tensor& x, const Operand& repeats, Position dim, CallSite site) {
  const OpScope scope("repeat_interleave", site);
  const Tensor* const each = repeats.tensor();
  const Dtype type = each != nullptr ? each->dtype() : repeats.number().type();
  if (type != kInt64 && type != kInt32) fail("the repeats are {}, but must be integers", type);
  const Tensor source = dim ? x : x.flatten();
  const std::int64_t along = existing_dim(dim.value_or(0), source.dim());
  if (each != nullptr) require_values(array_of(*each));
  std::vector<std::int64_t> counts =
      each != nullptr ? each->to_vector<std::int64_t>() : std::vector{repeats.number().toLong()};
  if (std::any_of(counts.begin(), counts.end(), [](std::int64_t count) { return count < 0; }))
    fail("a repeat is {}, but must be 0 or more", *std::min_element(counts.begin(), counts.end()));
  if (counts.size() == 1) {
    const Tensor column = source.unsqueeze(along + 1);
    Shape many = column.sizes(), joined = source.sizes();
    many[along + 1] = counts[0];
    joined[along] = checked_numel({counts[0], joined[along]});
    return with_sizes(tiled("repeat_interleave", column, many), joined);
  }
  if (each->dim() != 1 || std::ssize(counts) != source.size(along))
    fail("the repeats have the shape {}; give one number, or a list of {}", each->sizes(), source.size(along));
  std::int64_t total = 0;
  for (const std::int64_t count : counts) total = checked_numel(total + checked_numel(count));
  const Tensor positions = empty(total, dtype(kInt64).device(kCPU));
  auto* next = positions.data_ptr<std::int64_t>();
  for (std::int64_t i = 0; i < std::ssize(counts); ++i) next = std::fill_n(next, counts[i], i);
  return source.index_select(along, positions.to(x.device()));
}

Tensor flip(const Tensor& x, const Shape& dims, CallSite site) {
  const OpScope scope("flip", site);
  const compute::Dims each_once(dims, x.dim());
  Shape wrapped;
  for (const std::int64_t dim : dims) wrapped.push_back(wrap_dim(dim, x.dim()));
  Tensor result = wrap(compute::flip(array_of(x), wrapped));
  if (!is_recorded(x)) return result;
  record("flip", result, {x}, {}, [dims](const Backward& pass) -> Gradients { return flip(pass.grad(), dims); });
  return result;
}

Tensor roll(const Tensor& x, const Shape& shifts, const Shape& dims, CallSite site) {
  const OpScope scope("roll", site);
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1))
    fail("the shifts are {} and the dims {}; give one shift for each dim, or one and no dims", shifts, dims);
  if (dims.empty()) return with_sizes(roll_along(x.flatten(), shifts[0], 0), x.sizes());
  Tensor result = x;
  for (std::size_t i = 0; i < dims.size(); ++i) result = roll_along(result, shifts[i], dims[i]);
  return result;
}

}  // namespace tare
