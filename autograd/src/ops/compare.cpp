#include "autograd/internal/ops/pointwise.hpp"

namespace tare {

using namespace detail;

namespace {

template <class F>
Tensor test(const char* name, const Operand& a, const Operand& b, CallSite site) {
  return apply({name, kFunctor<F>}, {a, b}, site);
}

}  // namespace

Tensor eq(const Operand& x, const Operand& other, CallSite site) { return test<fn::Equal>("eq", x, other, site); }
Tensor ne(const Operand& x, const Operand& other, CallSite site) { return test<fn::NotEqual>("ne", x, other, site); }
Tensor lt(const Operand& x, const Operand& other, CallSite site) { return test<fn::Less>("lt", x, other, site); }
Tensor le(const Operand& x, const Operand& other, CallSite site) { return test<fn::LessEqual>("le", x, other, site); }
Tensor gt(const Operand& x, const Operand& other, CallSite site) { return test<fn::Greater>("gt", x, other, site); }
Tensor ge(const Operand& x, const Operand& other, CallSite site) {
  return test<fn::GreaterEqual>("ge", x, other, site);
}

Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b, b.site()); }
Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b, b.site()); }
Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b, b.site()); }
Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b, b.site()); }
Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b, b.site()); }
Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b, b.site()); }

Tensor operator&(const Operand& a, const Operand& b) { return test<fn::BitwiseAnd>("&", a, b, b.site()); }
Tensor operator|(const Operand& a, const Operand& b) { return test<fn::BitwiseOr>("|", a, b, b.site()); }
Tensor operator^(const Operand& a, const Operand& b) { return test<fn::BitwiseXor>("^", a, b, b.site()); }

Tensor operator~(const Operand& x) {
  const OpScope scope("~", x.site());
  const bool is_bool = x.tensor() != nullptr && x.tensor()->dtype() == kBool;
  return x ^ (is_bool ? Scalar(true) : Scalar(-1));
}

Tensor logical_and(const Operand& x, const Operand& other, CallSite site) {
  return test<fn::LogicalAnd>("logical_and", x, other, site);
}

Tensor logical_or(const Operand& x, const Operand& other, CallSite site) {
  return test<fn::LogicalOr>("logical_or", x, other, site);
}

Tensor logical_not(const Tensor& x, CallSite site) { return test<fn::Equal>("logical_not", x, false, site); }
Tensor isnan(const Tensor& x, CallSite site) { return test<fn::NotEqual>("isnan", x, x, site); }

Tensor isinf(const Tensor& x, CallSite site) {
  const OpScope scope("isinf", site);
  return (x == INFINITY) | (x == -INFINITY);
}

Tensor isfinite(const Tensor& x, CallSite site) {
  const OpScope scope("isfinite", site);
  return (x < INFINITY) & (x > -INFINITY);
}

bool equal(const Tensor& x, const Tensor& other, CallSite site) {
  const OpScope scope("equal", site);
  require_values(array_of(x));
  return x.sizes() == other.sizes() && (x == other).all().item<bool>();
}

bool allclose(const Tensor& x, const Tensor& other, double rtol, double atol, bool equal_nan, CallSite site) {
  const OpScope scope("allclose", site);
  require_values(array_of(x));
  require_alike(array_of(x), array_of(other));
  const Dtype real = x.is_floating_point() ? x.dtype() : kFloat64;
  const Tensor a = x.detach().to(real);
  const Tensor b = other.detach().to(real);
  const Tensor distance = abs(a - b);
  Tensor close = (a == b) | (isfinite(distance) & (distance <= atol + rtol * abs(b)));
  if (equal_nan) close = close | (isnan(a) & isnan(b));
  return close.all().item<bool>();
}

}  // namespace tare
