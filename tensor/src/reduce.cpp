#include "tensor/src/reduce.hpp"

#include <algorithm>

#include "memory/src/fail.hpp"
#include "tensor/src/layout.hpp"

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
  if (job.length == 0 && reducer >= Reducer::Max) {
    fail("the shape {} leaves no elements to choose from; check numel() first", in.sizes());
  }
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
  const Dtype dtype = options.dtype.value_or(in.dtype());
  Reduce job = describe_reduction(reducer, in, dims, dtype);
  Array out(dims.apply(in.sizes(), options.keepdim), dtype, in.device());
  job.out = strided(out);
  job.divisor = options.divisor;
  if (options.centers != nullptr) job.centers = options.centers->data();
  if (job.outputs > 0) backend_of(in.device()).reduce(job);
  return out;
}

Array mean(const Array& in, Dims dims, bool keepdim) {
  require_floating(in, "input");
  return reduce(Reducer::Sum, in, dims, {.keepdim = keepdim, .divisor = static_cast<double>(dims.length(in.sizes()))});
}

Array variance(const Array& in, const Array& mean, Dims dims, bool keepdim, double correction) {
  const double freedom = std::max(0.0, static_cast<double>(dims.length(in.sizes())) - correction);
  return reduce(Reducer::SquaredDeviation, in, dims, {.keepdim = keepdim, .divisor = freedom, .centers = &mean});
}

Extremes locate(Reducer reducer, const Array& in, Dims dims, bool keepdim, bool with_values) {
  Reduce job = describe_reduction(reducer, in, dims, in.dtype());
  const Shape sizes = dims.apply(in.sizes(), keepdim);
  Extremes result{with_values ? Array(sizes, in.dtype(), in.device()) : Array(), Array(sizes, kInt64, in.device())};
  if (with_values) job.out = strided(result.values);
  job.indices = as<std::int64_t>(result.indices.data());
  if (job.outputs > 0) backend_of(in.device()).reduce(job);
  return result;
}

}  // namespace tare::detail::compute
