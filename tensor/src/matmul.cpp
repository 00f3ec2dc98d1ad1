#include "tensor/src/matmul.hpp"

#include <optional>

#include "kernels/src/backend.hpp"
#include "memory/src/fail.hpp"
#include "tensor/src/copy.hpp"

namespace tare::detail::compute {
namespace {

/// The last two dims as BLAS takes them, if their strides allow.
std::optional<Matrix> as_matrix(const Array& array) {
  const std::int64_t batch_stride = array.dim() == 3 ? array.stride(0) : 0;
  for (const bool transposed : {false, true}) {
    const std::int64_t inner = array.dim() - (transposed ? 2 : 1);
    const std::int64_t outer = array.dim() - (transposed ? 1 : 2);
    const std::int64_t leading = array.size(outer) == 1 ? array.size(inner) : array.stride(outer);
    if ((array.size(inner) == 1 || array.stride(inner) == 1) && leading >= array.size(inner)) {
      return Matrix{array.data(), batch_stride, leading, transposed};
    }
  }
  return std::nullopt;
}

Matrix matrix_or_copy(const Array& array, Array& copy) {
  if (const auto matrix = as_matrix(array)) return *matrix;
  copy = contiguous(array);
  return *as_matrix(copy);
}

}  // namespace

Array matmul(const Array& a, const Array& b, const Array& bias) {
  require_alike(a, b);
  require_alike(a, bias);
  if (a.dtype() < kInt64) fail("{} tensors cannot be multiplied; convert them with .to(tare::kFloat32)", a.dtype());
  const std::int64_t last = a.dim() - 1;
  if (a.size(last) != b.size(last - 1) || (a.dim() == 3 && a.size(0) != b.size(0))) {
    fail("the shapes {} and {} cannot be multiplied; they must be [..., m, k] and [..., k, n]", a.sizes(), b.sizes());
  }
  Shape sizes = a.sizes();
  sizes[last] = b.size(last);
  Array out(sizes, a.dtype(), a.device());
  Backend& backend = backend_of(a.device());
  const bool fuses_bias = bias.dim() == 1 && bias.numel() == sizes[last] && bias.is_contiguous() && a.size(last) > 0 &&
                          is_floating_point(a.dtype()) && backend.adds_bias();
  if (bias.defined() && !fuses_bias) copy_into(out, bias);
  if (out.numel() == 0 || a.size(last) == 0) {
    if (!bias.defined()) fill(out, 0);
    return out;
  }
  Array a_copy;
  Array b_copy;
  backend.matmul({.dtype = a.dtype(),
                  .batch = a.dim() == 3 ? a.size(0) : 1,
                  .m = a.size(last - 1),
                  .n = b.size(last),
                  .k = a.size(last),
                  .a = matrix_or_copy(a, a_copy),
                  .b = matrix_or_copy(b, b_copy),
                  .out = out.data(),
                  .accumulate = bias.defined() && !fuses_bias,
                  .bias = fuses_bias ? bias.data() : nullptr});
  return out;
}

}  // namespace tare::detail::compute
