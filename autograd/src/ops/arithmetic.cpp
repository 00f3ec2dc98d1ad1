#include <tare/autograd/factories.hpp>

#include "autograd/internal/ops/pointwise.hpp"
#include "autograd/internal/ops/shared.hpp"
#include "base/internal/fail.hpp"
#include "tensor/internal/copy.hpp"

namespace tare {

using namespace detail;

namespace {

constexpr Pointwise::Partial kPassOn = {kReadsNothing, [](const Terms& t) { return t.grad; }};
constexpr Pointwise::Partial kNegated = {kReadsNothing, [](const Terms& t) { return -t.grad; }};
constexpr Pointwise::Partial kTimesA = {kReadsA, [](const Terms& t) { return t.grad * t.a; }};
constexpr Pointwise::Partial kTimesB = {kReadsB, [](const Terms& t) { return t.grad * t.b; }};
constexpr Pointwise::Partial kTimesAlpha = {kReadsNothing, [](const Terms& t) { return t.grad * t.c; }};
constexpr Pointwise::Partial kByDividend = {kReadsB, [](const Terms& t) { return t.grad / t.b; }};
constexpr Pointwise::Partial kByDivisor = {kReadsAB, [](const Terms& t) { return -t.grad * (t.a / t.b / t.b); }};

constexpr Pointwise kAdd = op<fn::Add>("add", kPassOn, kPassOn);
constexpr Pointwise kSub = op<fn::Sub>("sub", kPassOn, kNegated);
constexpr Pointwise kAddScaled = op<fn::AddProduct>("add", kPassOn, kTimesAlpha);
constexpr Pointwise kMul = op<fn::Mul>("mul", kTimesB, kTimesA);
constexpr Pointwise kDiv = op<fn::Div>("div", kByDividend, kByDivisor);

// A temporary lives until the end of its statement, so a long formula is split, or works in place.
Tensor power_by_base(const Terms& t) {
  const Tensor slope = where(t.b == 0, 0, t.b * pow(t.a, t.b - 1));
  return t.grad * slope;
}

Tensor power_by_exponent(const Terms& t) {
  const Tensor base = t.x.defined() ? t.x : full({}, t.a.number(), dtype(t.y.dtype()).device(kCPU));
  const Tensor slope = t.y * log(base.to(t.y.dtype()));
  slope.masked_fill_((base == 0) & (t.b >= 0), 0);
  return t.grad * slope;
}

constexpr int kReadsAll = kReadsAB | kReadsResult;
constexpr Pointwise kPow = op<fn::Pow>("pow", {kReadsAll, power_by_base}, {kReadsAll, power_by_exponent});

Tensor power_by_number(const Terms& t) {
  const double exponent = t.b.number().toDouble();
  if (exponent == 0) return zero_gradient(t);
  return t.grad * ((exponent == 2 ? t.x : pow(t.x, exponent - 1)) * exponent);
}

template <class F>
constexpr Pointwise kPowerOf = op<F>("pow", {kReadsA, power_by_number});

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
Tensor unless_beaten(const Terms& t, const Tensor& beaten) {
  return where(t.a == t.b, t.grad / 2, t.grad).masked_fill_(beaten, 0);
}
constexpr Pointwise::Partial kUnlessLess = {kReadsAB, [](const Terms& t) { return unless_beaten(t, t.a < t.b); }};
constexpr Pointwise::Partial kUnlessGreater = {kReadsAB, [](const Terms& t) { return unless_beaten(t, t.a > t.b); }};
constexpr Pointwise kMaximum = op<fn::Maximum>("maximum", kUnlessLess, kUnlessGreater);
constexpr Pointwise kMinimum = op<fn::Minimum>("minimum", kUnlessGreater, kUnlessLess);

/// The gradient goes to the operand that the result was taken from, which is where `Chosen(a, b)` holds.
template <Tensor (*Chosen)(const Operand&, const Operand&, CallSite)>
constexpr Pointwise::Partial kWhereChosen = {kReadsAB,
                                             [](const Terms& t) { return where(Chosen(t.a, t.b, {}), t.grad, 0); }};
constexpr Pointwise kClampMin = op<fn::Maximum>("clamp", kWhereChosen<ge>, kWhereChosen<lt>);
constexpr Pointwise kClampMax = op<fn::Minimum>("clamp", kWhereChosen<le>, kWhereChosen<gt>);

Tensor clamp_by_input(const Terms& t) {
  const Tensor is_inside = (t.a >= t.b) & (t.a <= t.c);
  return where(is_inside, t.grad, 0);
}

Tensor clamp_by_min(const Terms& t) { return where((t.a < t.b) & (t.b < t.c), t.grad, 0); }
Tensor clamp_by_max(const Terms& t) { return where((t.a > t.c) | (t.c < t.b), t.grad, 0); }
constexpr Pointwise kClamp =
    op<fn::Clamp>("clamp", {kReadsABC, clamp_by_input}, {kReadsABC, clamp_by_min}, {kReadsABC, clamp_by_max});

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

constexpr Pointwise::Partial kWhereA = {kReadsA, [](const Terms& t) { return where(t.x, t.grad, 0); }};
constexpr Pointwise::Partial kWhereNotA = {kReadsA, [](const Terms& t) { return where(t.x, 0, t.grad); }};
constexpr Pointwise::Partial kWhereB = {kReadsB, [](const Terms& t) { return where(*t.b.tensor(), t.grad, 0); }};
constexpr Pointwise::Partial kWhereNotB = {kReadsB, [](const Terms& t) { return where(*t.b.tensor(), 0, t.grad); }};
constexpr Pointwise kWhere = op<fn::Where>("where", {}, kWhereA, kWhereNotA);
constexpr Pointwise kMaskedFill = op<fn::MaskedFill>("masked_fill", kWhereNotB, {}, kWhereB);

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

Tensor mul(const Operand& x, const Operand& other, CallSite site) {
  if (x.tensor() != nullptr && other.tensor() != nullptr) return mul_tensors(*x.tensor(), *other.tensor(), site);
  return apply(kMul, {x, other}, site);
}

Tensor& Tensor::mul_(const Operand& other, CallSite site) const {
  return apply_in_place("mul_", kMul, {*this, other}, site);
}

Tensor div(const Operand& x, const Operand& other, CallSite site) { return apply(kDiv, {x, other}, site); }
Tensor& Tensor::div_(const Operand& other, CallSite site) const {
  return apply_in_place("div_", kDiv, {*this, other}, site);
}

Tensor operator+(const Operand& a, const Operand& b) { return apply(kAdd, {a, b}, b.site()); }
Tensor operator-(const Operand& a, const Operand& b) { return apply(kSub, {a, b}, b.site()); }
Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b, b.site()); }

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
