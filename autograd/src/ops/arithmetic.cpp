#include <tare/autograd/factories.hpp>

#include "autograd/src/ops/pointwise.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/copy.hpp"

namespace tare {

using namespace detail;

namespace {

using T = const Terms&;

constexpr Pointwise::Partial kPassOn = {kNothing, [](T t) { return t.grad; }};

constexpr Pointwise kAdd = {"add", kFunctor<fn::Add>, {kPassOn, kPassOn}};
constexpr Pointwise kSub = {"sub", kFunctor<fn::Sub>, {{kPassOn, {kNothing, [](T t) { return -t.grad; }}}}};
constexpr Pointwise kAddScaled = {
    "add", kFunctor<fn::AddProduct>, {{kPassOn, {kNothing, [](T t) { return t.grad * t.c; }}}}};

// Each factor is needed only for the other's gradient.
constexpr Pointwise kMul = {
    "mul", kFunctor<fn::Mul>, {{{kB, [](T t) { return t.grad * t.b; }}, {kA, [](T t) { return t.grad * t.a; }}}}};

constexpr Pointwise kDiv = {
    "div",
    kFunctor<fn::Div>,
    {{{kB, [](T t) { return t.grad / t.b; }}, {kA | kB, [](T t) { return -t.grad * (t.a / t.b / t.b); }}}}};

Tensor power_by_base(T t) { return t.grad * where(t.b == 0, 0, t.b * pow(t.a, t.b - 1)); }

Tensor power_by_exponent(T t) {
  const Tensor base = t.x.defined() ? t.x : full({}, t.a.number(), dtype(t.y.dtype()).device(kCPU));
  return t.grad * where((base == 0) & (t.b >= 0), 0, t.y * log(base.to(t.y.dtype())));
}

constexpr Pointwise kPow = {
    "pow", kFunctor<fn::Pow>, {{{kA | kB | kResult, power_by_base}, {kA | kB | kResult, power_by_exponent}}}};

Tensor power_by_number(T t) {
  const double exponent = t.b.number().toDouble();
  if (exponent == 0) return zero_gradient(t);
  return t.grad * ((exponent == 2 ? t.x : pow(t.x, exponent - 1)) * exponent);
}

template <class F>
constexpr Pointwise kPowerOf = {"pow", kFunctor<F>, {{{kA, power_by_number}}}};

const Pointwise& power_for(const Operand& base, const Operand& exponent) {
  if (exponent.tensor() != nullptr || base.tensor() == nullptr) return kPow;
  const double number = exponent.number().toDouble();
  if (!base.tensor()->is_floating_point()) {
    if (number < 0 && exponent.number().type() == kInt64) {
      fail("an integer tensor cannot be raised to {}; convert it with .to(tare::kFloat32)", number);
    }
    return kPowerOf<fn::Pow>;
  }
  if (number == 2) return kPowerOf<fn::Square>;
  if (number == 3) return kPowerOf<fn::Cube>;
  if (number == 0.5) return kPowerOf<fn::Sqrt>;
  if (number == -0.5) return kPowerOf<fn::Rsqrt>;
  return number == -1 ? kPowerOf<fn::Reciprocal> : kPowerOf<fn::Pow>;
}

/// A tie shares the gradient.
Tensor unless_beaten(T t, const Tensor& beaten) { return where(t.a == t.b, t.grad / 2, t.grad).masked_fill(beaten, 0); }
constexpr Pointwise::Partial kUnlessLess = {kA | kB, [](T t) { return unless_beaten(t, t.a < t.b); }};
constexpr Pointwise::Partial kUnlessGreater = {kA | kB, [](T t) { return unless_beaten(t, t.a > t.b); }};
constexpr Pointwise kMaximum = {"maximum", kFunctor<fn::Maximum>, {kUnlessLess, kUnlessGreater}};
constexpr Pointwise kMinimum = {"minimum", kFunctor<fn::Minimum>, {kUnlessGreater, kUnlessLess}};

Tensor only_where(T t, const Tensor& condition) { return where(condition, t.grad, 0); }
constexpr Pointwise kClampMin = {"clamp",
                                 kFunctor<fn::Maximum>,
                                 {{{kA | kB, [](T t) { return only_where(t, t.a >= t.b); }},
                                   {kA | kB, [](T t) { return only_where(t, t.a < t.b); }}}}};
constexpr Pointwise kClampMax = {"clamp",
                                 kFunctor<fn::Minimum>,
                                 {{{kA | kB, [](T t) { return only_where(t, t.a <= t.b); }},
                                   {kA | kB, [](T t) { return only_where(t, t.a > t.b); }}}}};
constexpr Pointwise kClamp = {"clamp",
                              kFunctor<fn::Clamp>,
                              {{{kA | kB | kC, [](T t) { return only_where(t, (t.a >= t.b) & (t.a <= t.c)); }},
                                {kA | kB | kC, [](T t) { return only_where(t, (t.a < t.b) & (t.b < t.c)); }},
                                {kA | kB | kC, [](T t) { return only_where(t, (t.a > t.c) | (t.c < t.b)); }}}}};

/// A number that is copied into a uint8 result must fit, where one that is added may wrap.
void require_fitting(const Operand& x, const Operand& other) {
  if (x.tensor() == nullptr || other.tensor() != nullptr || other.number().type() != kInt64) return;
  compute::require_representable(other.number(), x.tensor()->dtype());
}

const Pointwise& clamp_for(const Tensor& x, const Bound& min, const Bound& max) {
  if (!min && !max) fail("neither bound is given; pass min, max or both");
  if (min) require_fitting(x, *min);
  if (max) require_fitting(x, *max);
  return min && max ? kClamp : min ? kClampMin : kClampMax;
}

constexpr Pointwise kWhere = {
    "where",
    kFunctor<fn::Where>,
    {{{}, {kA, [](T t) { return where(t.x, t.grad, 0); }}, {kA, [](T t) { return where(t.x, 0, t.grad); }}}}};

constexpr Pointwise kMaskedFill = {"masked_fill",
                                   kFunctor<fn::MaskedFill>,
                                   {{{kB, [](T t) { return where(*t.b.tensor(), 0, t.grad); }},
                                     {},
                                     {kB, [](T t) { return where(*t.b.tensor(), t.grad, 0); }}}}};

void require_mask(const Tensor& mask) {
  if (mask.dtype() != kBool) fail("the mask is {}, but must be bool; compare it, as in mask != 0", mask.dtype());
}

/// The value in the tensor's own dtype, so that it promotes nothing. `converted` holds it if it is a tensor.
Operand filler_for(const Tensor& x, const Tensor& mask, const Operand& value, Tensor& converted) {
  require_mask(mask);
  if (value.tensor() != nullptr) {
    if (value.tensor()->dim() != 0)
      fail("the value has the shape {}, but must be 0-d; use where", value.tensor()->sizes());
    return converted = value.tensor()->to(x.dtype());
  }
  compute::require_representable(value.number(), x.dtype());
  if (x.is_floating_point()) return value;
  return x.dtype() == kBool ? Scalar(value.number().toBool()) : Scalar(value.number().toLong());
}

Scalar negated(const Scalar& number) {
  return number.type() == kFloat64 ? Scalar(-number.toDouble()) : Scalar(0 - number.to<std::uint64_t>());
}

bool is_one(const Scalar& alpha) { return alpha.toDouble() == 1; }

}  // namespace

Tensor add(const Operand& x, const Operand& other, const Scalar& alpha, CallSite site) {
  return is_one(alpha) ? apply(kAdd, {x, other}, site) : apply(kAddScaled, {x, other, alpha}, site);
}

Tensor& Tensor::add_(const Operand& other, const Scalar& alpha, CallSite site) const {
  if (is_one(alpha)) return apply_in_place("add_", kAdd, {*this, other}, site);
  return apply_in_place("add_", kAddScaled, {*this, other, alpha}, site);
}

Tensor sub(const Operand& x, const Operand& other, const Scalar& alpha, CallSite site) {
  const OpScope scope("sub", site);
  return is_one(alpha) ? apply(kSub, {x, other}) : apply(kAddScaled, {x, other, negated(alpha)});
}

Tensor& Tensor::sub_(const Operand& other, const Scalar& alpha, CallSite site) const {
  if (is_one(alpha)) return apply_in_place("sub_", kSub, {*this, other}, site);
  return apply_in_place("sub_", kAddScaled, {*this, other, negated(alpha)}, site);
}

Tensor mul(const Operand& x, const Operand& other, CallSite site) { return apply(kMul, {x, other}, site); }
Tensor& Tensor::mul_(const Operand& other, CallSite site) const {
  return apply_in_place("mul_", kMul, {*this, other}, site);
}

Tensor div(const Operand& x, const Operand& other, CallSite site) { return apply(kDiv, {x, other}, site); }
Tensor& Tensor::div_(const Operand& other, CallSite site) const {
  return apply_in_place("div_", kDiv, {*this, other}, site);
}

Tensor operator+(const Operand& a, const Operand& b) { return apply(kAdd, {a, b}, b.site()); }
Tensor operator-(const Operand& a, const Operand& b) { return apply(kSub, {a, b}, b.site()); }
Tensor operator*(const Operand& a, const Operand& b) { return apply(kMul, {a, b}, b.site()); }

Tensor operator/(const Operand& a, const Operand& b) {
  if (a.tensor() != nullptr || b.tensor() == nullptr || !is_recorded(*b.tensor())) return apply(kDiv, {a, b}, b.site());
  // libtorch makes a full tensor of the number, and so that is what the graph holds.
  const OpScope scope("div", b.site());
  return apply(kDiv, {full_like(*b.tensor(), a.number()), b});
}

Tensor pow(const Operand& x, const Operand& exponent, CallSite site) {
  const OpScope scope("pow", site);
  return apply(power_for(x, exponent), {x, exponent});
}

Tensor& Tensor::pow_(const Operand& exponent, CallSite site) const {
  const OpScope scope("pow_", site);
  return apply_in_place("pow_", power_for(*this, exponent), {*this, exponent}, site);
}

Tensor square(const Tensor& x, CallSite site) {
  const OpScope scope("square", site);
  return pow(x, 2);
}

Tensor& Tensor::square_(CallSite site) const {
  const OpScope scope("square_", site);
  return pow_(2);
}

Tensor maximum(const Operand& x, const Operand& other, CallSite site) { return apply(kMaximum, {x, other}, site); }
Tensor minimum(const Operand& x, const Operand& other, CallSite site) { return apply(kMinimum, {x, other}, site); }

Tensor clamp(const Tensor& x, const Bound& min, const Bound& max, CallSite site) {
  const OpScope scope("clamp", site);
  const Pointwise& op = clamp_for(x, min, max);
  return apply(op, {x, min ? *min : *max, max ? *max : *min});
}

Tensor& Tensor::clamp_(const Bound& min, const Bound& max, CallSite site) const {
  const OpScope scope("clamp_", site);
  const Pointwise& op = clamp_for(*this, min, max);
  return apply_in_place("clamp_", op, {*this, min ? *min : *max, max ? *max : *min}, site);
}

Tensor clamp_min(const Tensor& x, const Operand& min, CallSite site) { return clamp(x, min, {}, site); }
Tensor clamp_max(const Tensor& x, const Operand& max, CallSite site) { return clamp(x, {}, max, site); }
Tensor& Tensor::clamp_min_(const Operand& min, CallSite site) const { return clamp_(min, {}, site); }
Tensor& Tensor::clamp_max_(const Operand& max, CallSite site) const { return clamp_({}, max, site); }

Tensor where(const Tensor& condition, const Operand& a, const Operand& b, CallSite site) {
  const OpScope scope("where", site);
  require_mask(condition);
  require_fitting(a, b);
  require_fitting(b, a);
  return apply(kWhere, {condition, a, b});
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value, CallSite site) {
  const OpScope scope("masked_fill", site);
  Tensor converted;
  return apply(kMaskedFill, {x, mask, filler_for(x, mask, value, converted)});
}

Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value, CallSite site) const {
  const OpScope scope("masked_fill_", site);
  Tensor converted;
  return apply_in_place("masked_fill_", kMaskedFill, {*this, mask, filler_for(*this, mask, value, converted)}, site);
}

}  // namespace tare
