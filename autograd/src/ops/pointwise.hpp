// An element-wise op is a constant that names its functor and, for each operand, a derivative and what that reads.
// From it, apply() does the rest: the forward, the in-place form, and saving no more than the needed gradients read.
#pragma once

#include <array>
#include <initializer_list>

#include "autograd/internal/graph.hpp"
#include "kernels/internal/functors.hpp"

namespace tare::detail {

/// What a derivative may read.
enum Reads : std::uint8_t { kNothing = 0, kA = 1, kB = 2, kC = 4, kResult = 8 };

/// The operands are a, b and c. `x` is a as a tensor, and `y` the result. Those not declared as read are undefined.
struct Terms {
  const Tensor& grad;
  const Tensor& x;
  const Tensor& y;
  Operand a;
  Operand b;
  Operand c;
};

struct Pointwise {
  struct Partial {
    int reads = kNothing;
    Tensor (*formula)(const Terms&) = nullptr;
  };

  const char* name;
  /// It may take fewer operands than the op.
  Functor functor;
  /// None, if the op has no gradient.
  std::array<Partial, 3> partials{};
};

using Operands = std::initializer_list<Operand>;

Tensor apply(const Pointwise& op, Operands operands, CallSite site = {});
/// Writes the result into the first operand.
Tensor& apply_in_place(const char* name, const Pointwise& op, Operands operands, CallSite site);

/// The derivative of a step function.
Tensor zero_gradient(const Terms& terms);

}  // namespace tare::detail
