// Filling and copying, between any dtypes, layouts and devices.
#pragma once

#include <span>

#include <tare/kernels/scalar.hpp>

#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// `in` is broadcast. If this throws, `out` is unchanged.
void copy_into(const Array& out, const Array& in, bool non_blocking = false);
void fill(const Array& out, const Scalar& value);
Array full(const Shape& sizes, const Scalar& value, Dtype dtype, Device device);
/// Read from any device.
Scalar first_element(const Array& in);

/// A copy that keeps the order of the dims in memory.
Array convert(const Array& in, Dtype dtype, Device device, bool non_blocking = false);
inline Array clone(const Array& in) { return convert(in, in.dtype(), in.device()); }
/// A float32 copy of a half array, and otherwise the array itself.
Array widened(const Array& in);
/// The array itself if it is contiguous or undefined, and otherwise a copy that is.
Array contiguous(const Array& in, bool channels_last = false);
/// As contiguous(), and on a GPU at a multiple of 16 bytes, which cuDNN may demand and a view need not be.
Array aligned(const Array& in, bool channels_last = false);
/// A copy in pinned host memory.
Array pin(const Array& in);
/// The arrays side by side along `dim`, in their common dtype.
Array concatenate(std::span<const Array* const> parts, std::int64_t dim);
/// A contiguous copy with zeros above `diagonal` of the last two dims, or if not `lower`, below it.
Array triangle(const Array& in, std::int64_t diagonal, bool lower);
/// A copy with the order of the elements reversed along each of `dims`, which are already wrapped.
Array flip(const Array& in, const Shape& dims);

/// Refuses a number that the dtype cannot hold.
void require_representable(const Scalar& value, Dtype dtype);
/// Refuses an array whose elements share memory.
void require_writable(const Array& out);
/// Whether writing `out` might change elements of `in` before they are read. Where that is certain it throws, as
/// PyTorch does.
bool would_overwrite(const Array& out, const Array& in);

// Copies to, from and between GPUs.

/// Both are dense, and have one dtype and layout. Unless `non_blocking`, the host's side may be read or reused as
/// soon as this returns.
void transfer(const Array& out, const Array& in, bool non_blocking);

}  // namespace tare::detail::compute
