// There are dozens of element-wise ops, so most are a line in a table: a functor, and for each operand a derivative and
// what that reads. From it, apply() does what basic.cpp spells out for mul and tanh, and the in-place form too.
#pragma once

#include <array>
#include <initializer_list>

#include "autograd/internal/graph.hpp"
#include "kernels/internal/functors.hpp"

namespace tare::detail {

/// What a derivative reads, and so what the op must save for it.
enum Reads : std::uint8_t {
  kReadsNothing = 0,
  kReadsA = 1,
  kReadsB = 2,
  kReadsAB = 3,
  kReadsC = 4,
  kReadsABC = 7,
  kReadsResult = 8
};

/// The operands are a, b, c and d, which can only be a number. `x` is a as a tensor, and `y` the result. Tensors that
/// are not declared as read are undefined.
struct Terms {
  const Tensor& grad;
  const Tensor& x;
  const Tensor& y;
  Operand a;
  Operand b;
  Operand c;
  const Scalar& d;
};

struct Pointwise {
  struct Partial {
    int reads = kReadsNothing;
    Tensor (*formula)(const Terms&) = nullptr;
  };

  const char* name;
  /// It may take fewer operands than the op.
  Functor functor;
  /// None, if the op has no gradient.
  std::array<Partial, kMaxArity> partials{};
};

/// The op that computes `F`, with a derivative for each operand that has one.
template <class F>
constexpr Pointwise op(const char* name, Pointwise::Partial a = {}, Pointwise::Partial b = {},
                       Pointwise::Partial c = {}) {
  return {name, kFunctor<F>, {a, b, c}};
}

using Operands = std::initializer_list<Operand>;

Tensor apply(const Pointwise& op, Operands operands, CallSite site = {});
/// Writes the result into the first operand.
Tensor& apply_in_place(const char* name, const Pointwise& op, Operands operands, CallSite site);

/// The derivative of a step function.
Tensor zero_gradient(const Terms& terms);

}  // namespace tare::detail
