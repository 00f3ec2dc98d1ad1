// The ops that a reader meets first. Every op has these three steps:
//   1. Compute the result from the inputs' arrays, which know nothing of gradients.
//   2. Return it as it is, if no input requires a gradient or a NoGradGuard is in force.
//   3. Otherwise record a node: the inputs, the tensors to save, and the derivative.
// What an op saves stays in memory until backward(), and so decides what a forward costs.
#include "autograd/internal/autocast.hpp"
#include "autograd/internal/ops/shared.hpp"
#include "tensor/internal/compute.hpp"
#include "tensor/internal/pointwise.hpp"
#include "tensor/internal/views.hpp"

namespace tare {

using namespace detail;

/// mul() and operator*, when both operands are tensors.
Tensor detail::mul_tensors(const Tensor& a, const Tensor& b, CallSite site) {
  const OpScope scope("mul", site);
  Tensor product = wrap(compute::map<fn::Mul>({array_of(a), array_of(b)}));
  if (!is_recorded(a, b)) return product;
  // Each factor is needed only for the other's gradient.
  const BorrowedTensors factors{save_if(needs_grad(b), a), save_if(needs_grad(a), b)};
  // The derivative captures no tensor: explain() and backward() must see all that a node holds.
  record("mul", product, {a, b}, factors, [](const Backward& pass) -> Gradients {
    return {pass.needs(0) ? pass.grad() * pass.saved(1) : Tensor(),
            pass.needs(1) ? pass.grad() * pass.saved(0) : Tensor()};
  });
  return product;
}

Tensor tanh(const Tensor& x, CallSite site) {
  const OpScope scope("tanh", site);
  Tensor y = wrap(compute::map<fn::Tanh>({array_of(x)}));
  if (!is_recorded(x)) return y;
  // The slope is 1 - y^2. So it saves its result, and x can be freed.
  record("tanh", y, {x}, {y},
         [](const Backward& pass) -> Gradients { return tanh_backward(pass.grad(), pass.saved(0)); });
  return y;
}

Tensor relu(const Tensor& x, CallSite site) {
  const OpScope scope("relu", site);
  Tensor y = wrap(compute::map<fn::Relu>({array_of(x)}));
  if (!is_recorded(x)) return y;
  // Either x or y would tell where the slope is 1. The next layer will save y in any case, so that costs nothing more.
  record("relu", y, {x}, {y},
         [](const Backward& pass) -> Gradients { return relu_backward(pass.grad(), pass.saved(0)); });
  return y;
}

Tensor sum(const Tensor& x, const Shape& dims, bool keepdim, std::optional<Dtype> dtype, CallSite site) {
  const OpScope scope("sum", site);
  const compute::Dims summed(dims, x.dim());
  const Dtype result_dtype = dtype.value_or(promote(reduction_dtype(x), kInt64));  // Integers add up as int64.
  Tensor total = wrap(compute::reduce(Reducer::Sum, array_of(x), summed, {.keepdim = keepdim, .dtype = result_dtype}));
  if (!is_recorded(x)) return total;
  // Every term gets the sum's gradient, so nothing is saved. The expanded gradient is a view, and takes no memory.
  record("sum", total, {x}, {}, [summed, keepdim](const Backward& pass) -> Gradients {
    const Shape& sizes = pass.input_sizes();
    if (keepdim || pass.grad().dim() == 0) return pass.grad().expand(sizes);
    return pass.grad().reshape(summed.apply(sizes, /*keepdim=*/true)).expand(sizes);
  });
  return total;
}

namespace {

bool is_column_major(const Tensor& x) { return x.dim() == 2 && !x.is_contiguous() && x.strides()[0] == 1; }

/// A gradient is computed in its operand's layout, so that a leaf can take it without a copy.
Tensor product_in_layout(const Tensor& a, const Tensor& b, bool column_major) {
  return column_major ? transposed(matrix_product(transposed(b), transposed(a))) : matrix_product(a, b);
}

}  // namespace

/// matmul() and linear() come down to this: a b + bias.
Tensor detail::matrix_product(const Tensor& a, const Tensor& b, const Tensor& bias, const Shape* result_sizes) {
  Array values = compute::matmul(array_of(a), array_of(b), optional_array(bias));
  const Shape matrix_sizes = values.sizes();
  Tensor result = wrap(result_sizes != nullptr ? *compute::try_view(values, *result_sizes) : std::move(values));
  if (!is_recorded(a, b, bias)) return result;
  // As in mul, each factor is needed only for the other's gradient. So a frozen layer does not save its input.
  const BorrowedTensors factors{save_if(needs_grad(b), a), save_if(needs_grad(a), b)};
  const bool a_by_columns = is_column_major(a);
  const bool b_by_columns = is_column_major(b);
  record("matmul", result, {a, b, bias}, factors, [=](const Backward& pass) -> Gradients {
    Tensor grad = pass.take_grad();
    if (grad.sizes() != matrix_sizes) grad = grad.reshape(matrix_sizes);
    return {pass.needs(0) ? product_in_layout(grad, transposed(pass.saved(1)), a_by_columns) : Tensor(),
            pass.needs(1) ? product_in_layout(transposed(pass.saved(0)), grad, b_by_columns) : Tensor(), grad};
  });
  return result;
}

}  // namespace tare
