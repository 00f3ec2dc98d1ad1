#include "kernels/internal/backend.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/launch.hpp"
#include "tensor/internal/views.hpp"

namespace tare::detail::compute {

Array sorted_positions(const Array& in, std::int64_t dim, std::int64_t kept, bool descending) {
  if (in.dim() == 0) return full({}, 0, kInt64, in.device());
  const Array rows = transpose(in, dim, -1);
  Shape sizes = rows.sizes();
  sizes.back() = kept;
  const Array positions(sizes, kInt64, in.device());
  const auto kernel = [=](const Array& out, const Array& x) {
    backend_of(x.device())
        .sort({{x.dtype(), out.numel() / kept, x.sizes().back()},
               kept,
               descending,
               x.data(),
               as<std::int64_t>(out.data())});
  };
  if (positions.numel() > 0) launch({.products = 256 * in.numel()}, kernel, positions, contiguous(rows));
  return contiguous(transpose(positions, dim, -1));
}

Array scan(const Array& in, std::int64_t dim, bool reversed) {
  Array sums(in.sizes(), in.dtype(), in.device());
  const auto kernel = [=](const Array& out, const Array& x) {
    const std::int64_t length = out.dim() == 0 ? 1 : out.size(dim);
    const std::int64_t inner = out.dim() == 0 ? 1 : out.stride(dim);
    backend_of(x.device()).scan({x.dtype(), x.numel() / length / inner, length, inner, reversed, x.data(), out.data()});
  };
  if (sums.numel() > 0) launch({}, kernel, sums, contiguous(in));
  return sums;
}

}  // namespace tare::detail::compute
