#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/launch.hpp"
#include "tensor/internal/layout.hpp"

namespace tare::detail::compute {
namespace {

Reduce describe_reduction(Reducer reducer, const Array& in, Dims dims, Dtype dtype) {
  Reduce job{.reducer = reducer,
             .dtype = dtype,
             .outputs = 1,
             .length = dims.length(in.sizes()),
             .in = {in.data(), in.dtype(), false, {{1, 1}}},
             .reduced = {{1, 1}},
             .out = {},
             .indices = nullptr};
  // Unless positions are wanted, the elements may be visited as they lie in memory.
  const Shape order = reducer >= Reducer::ArgMax ? Shape() : memory_order(in);
  for (std::int64_t d = 0; d < in.dim(); ++d) {
    const std::int64_t visited = order.empty() ? d : order[d];
    if (dims.contains(visited)) append_axis(job.reduced, in.size(visited), in.stride(visited));
    if (dims.contains(d)) continue;
    append_axis(job.in.axes, in.size(d), in.stride(d));
    job.outputs *= in.size(d);
  }
  return job;
}

/// Either `out` or `indices` may be undefined.
void launch_reduction(Reducer reducer, const Array& in, Dims dims, const ReduceOptions& options, const Array& out,
                      const Array& indices) {
  if (reducer >= Reducer::Max && dims.length(in.sizes()) == 0) {
    fail("the shape {} leaves no elements to choose from; check numel() first", in.sizes());
  }
  const auto kernel = [=, dtype = options.dtype.value_or(in.dtype()), divisor = options.divisor,
                       takes_root = options.takes_root](const Array& values, const Array& places, const Array& x,
                                                        const Array& centers) {
    Reduce job = describe_reduction(reducer, x, dims, dtype);
    if (values.defined()) job.out = strided(values);
    job.indices = as<std::int64_t>(places.data());
    job.centers = centers.data();
    job.divisor = divisor;
    job.takes_root = takes_root;
    backend_of(x.device()).reduce(job);
  };
  if (out.numel() + indices.numel() == 0) return;
  launch({.outputs = 2}, kernel, out, indices, in, options.centers != nullptr ? *options.centers : kNoArray);
}

}  // namespace

Dims::Dims(const Shape& listed, std::int64_t dims) : bits_(listed.empty() ? all().bits_ : 0) {
  for (const std::int64_t given : listed) {
    const std::int64_t dim = wrap_dim(given, dims);
    if (contains(dim)) fail("the dims {} name dim {} twice; list each once", listed, dim);
    bits_ |= std::uint64_t{1} << dim;
  }
}

Shape Dims::apply(const Shape& sizes, bool keepdim) const {
  Shape result;
  for (std::int64_t d = 0; d < std::ssize(sizes); ++d) {
    if (!contains(d) || keepdim) result.push_back(contains(d) ? 1 : sizes[d]);
  }
  return result;
}

std::int64_t Dims::length(const Shape& sizes) const {
  std::int64_t product = 1;
  for (std::int64_t d = 0; d < std::ssize(sizes); ++d) product *= contains(d) ? sizes[d] : 1;
  return product;
}

Array reduce(Reducer reducer, const Array& in, Dims dims, const ReduceOptions& options) {
  Array out(dims.apply(in.sizes(), options.keepdim), options.dtype.value_or(in.dtype()), in.device());
  launch_reduction(reducer, in, dims, options, out, kNoArray);
  return out;
}

Array mean(const Array& in, Dims dims, bool keepdim) {
  require_floating(in, "input");
  return reduce(Reducer::Sum, in, dims,
                {keepdim, arithmetic_dtype(in.dtype()), static_cast<double>(dims.length(in.sizes()))});
}

Extremes locate(Reducer reducer, const Array& in, Dims dims, bool keepdim, bool with_values) {
  const Shape sizes = dims.apply(in.sizes(), keepdim);
  Extremes result{with_values ? Array(sizes, in.dtype(), in.device()) : Array(), Array(sizes, kInt64, in.device())};
  launch_reduction(reducer, in, dims, {}, result.values, result.indices);
  return result;
}

}  // namespace tare::detail::compute
