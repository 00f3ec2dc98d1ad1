#include "base/internal/fail.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/launch.hpp"
#include "tensor/internal/layout.hpp"
#include "tensor/internal/views.hpp"

namespace tare::detail::compute {
namespace {

Array with_a_dim(const Array& array) { return array.dim() == 0 ? unsqueeze(array, 0) : array; }

Indexing describe_indexing(const Array& dense, const Array& indexed, std::int64_t dim, const Array& index) {
  Indexing job{.count = 1,
               .width = 1,
               .index = {index.data(), index.dtype(), false, {{1, 1}}},
               .dense = {dense.data(), dense.dtype(), false, {{1, 1}}},
               .indexed = {indexed.data(), indexed.dtype(), false, {{1, 1}}},
               .stride = indexed.stride(dim),
               .limit = indexed.size(dim),
               .distinct = index.size(dim) == 1};
  const auto continues_row = [&](std::int64_t d) {
    return index.size(d) == 1 ||
           (index.stride(d) == 0 && dense.stride(d) == job.width && indexed.stride(d) == job.width);
  };
  std::int64_t last = index.dim() - 1;
  for (; last > (job.distinct ? 0 : dim) && continues_row(last); --last) job.width *= index.size(last);
  for (std::int64_t d = 0; d <= last; ++d) {
    job.count *= index.size(d);
    append_axis(job.index.axes, index.size(d), index.stride(d));
    append_axis(job.dense.axes, index.size(d), dense.stride(d));
    append_axis(job.indexed.axes, index.size(d), d == dim ? 0 : indexed.stride(d));
  }
  return job;
}

}  // namespace

void require_index(const Array& index, Device device) {
  if (index.dtype() != kInt64 && index.dtype() != kInt32) {
    fail("the indices are {}, but must be int64; convert them with .to(tare::kInt64)", index.dtype());
  }
  require_same_device(device, index.device());
}

Array gather(const Array& in, std::int64_t dim, const Array& index) {
  require_index(index, in.device());
  dim = wrap_dim(dim, in.dim());
  const Array source = with_a_dim(in);
  const Array positions = with_a_dim(index);
  bool fits = source.dim() == positions.dim();
  for (std::int64_t d = 0; fits && d < source.dim(); ++d) fits = d == dim || positions.size(d) <= source.size(d);
  if (!fits) {
    fail("indices of shape {} do not fit the shape {}; they need as many dims, and apart from dim {} no larger sizes",
         index.sizes(), in.sizes(), dim);
  }
  Array out(index.sizes(), in.dtype(), in.device());
  const auto kernel = [dim](const Array& dense, const Array& indexed, const Array& at) {
    backend_of(dense.device()).gather(describe_indexing(dense, indexed, dim, at));
  };
  if (out.numel() > 0) launch({}, kernel, with_a_dim(out), source, positions);
  return out;
}

void scatter_into(const Array& out, std::int64_t dim, const Array& index, const Array& values, bool assigns) {
  require_index(index, values.device());
  if (index.numel() == 0) return;
  const auto kernel = [assigns, dim = wrap_dim(dim, out.dim())](const Array& indexed, const Array& dense,
                                                                const Array& at) {
    Indexing job = describe_indexing(dense, indexed, dim, at);
    job.assigns = assigns;
    backend_of(dense.device()).scatter(job);
  };
  launch({}, kernel, with_a_dim(out), with_a_dim(values), with_a_dim(index));
}

Array scatter_sum(const Array& values, std::int64_t dim, const Array& index, const Shape& sizes) {
  Array out = full(sizes, 0, values.dtype(), values.device());
  scatter_into(out, dim, index, values, /*assigns=*/false);
  return out;
}

}  // namespace tare::detail::compute
