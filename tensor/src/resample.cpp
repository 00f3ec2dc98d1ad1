#include "kernels/internal/backend.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/launch.hpp"
#include "tensor/internal/layout.hpp"

namespace tare::detail::compute {
namespace {

/// `rows` are along `dim`, or absent if that is -1. `columns` are along all the dims after it.
Array resample_two_dims(const Array& in, const Shape& sizes, std::int64_t dim, const Taps& rows, const Taps& columns,
                        bool transposed) {
  Array out(sizes, in.dtype(), in.device());
  if (in.numel() == 0) fill(out, 0);
  if (in.numel() == 0 || out.numel() == 0) return out;
  const bool channels_last =
      !transposed && dim == 2 && is_floating_point(in.dtype()) && suggests_channels_last(in) && in.size(1) >= 8;
  Resampling job{in.dtype(), 1, 1, rows, columns, channels_last, transposed};
  for (std::int64_t d = 0; d < dim; ++d) (d == 0 ? job.batch : job.channels) *= sizes[d];
  const auto kernel = [job](const Array& to, const Array& from) {
    backend_of(to.device()).resample(job, from.data(), to.data());
  };
  launch({}, kernel, out, contiguous(in, channels_last));
  return out;
}

}  // namespace

Array resample(const Array& in, std::span<const Taps> dims, bool transposed) {
  Shape sizes = in.sizes();
  const auto resize = [&](std::int64_t i) { sizes[in.dim() - 1 - i] = transposed ? dims[i].inputs : dims[i].outputs; };
  // The last two dims go together, and any others one by one.
  resize(0);
  if (dims.size() > 1) resize(1);
  const Taps rows = dims.size() > 1 ? dims[1] : Taps{in.dim() > 1 ? in.size(in.dim() - 2) : 1};
  Array out = resample_two_dims(in, sizes, in.dim() - 2, rows, dims[0], transposed);
  for (std::int64_t i = 2; i < std::ssize(dims); ++i) {
    const std::int64_t dim = in.dim() - 1 - i;
    resize(i);
    out = resample_two_dims(out, sizes, dim, dims[i], {out.stride(dim)}, transposed);
  }
  return out;
}

}  // namespace tare::detail::compute
