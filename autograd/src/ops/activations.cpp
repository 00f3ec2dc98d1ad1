// An activation's derivative is one fused op. That op has derivatives too, so second derivatives work.
#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>

#include "autograd/src/ops/pointwise.hpp"
#include "base/internal/fail.hpp"

namespace tare {

using namespace detail;

namespace {

using T = const Terms&;

/// F(grad, at) = grad * slope(at), with `Curvature(at)` the derivative of that slope.
template <class F, Tensor (*Curvature)(const Tensor&)>
struct Slope {
  static Tensor of(const Tensor& grad, const Tensor& at) {
    static constexpr Pointwise kOp = {"activation_backward",
                                      kFunctor<F>,
                                      {{{kA | kB, [](T t) { return of(t.grad, *t.b.tensor()); }},
                                        {kA | kB, [](T t) { return t.grad * t.a * Curvature(*t.b.tensor()); }}}}};
    return apply(kOp, {grad, at});
  }
  static constexpr Pointwise::Partial kFromInput = {kA, [](T t) { return of(t.grad, t.x); }};
  static constexpr Pointwise::Partial kFromResult = {kResult, [](T t) { return of(t.grad, t.y); }};
};

Tensor tanh_curvature(const Tensor& y) { return -2 * y; }
Tensor sigmoid_curvature(const Tensor& y) { return 1 - 2 * y; }

Tensor silu_curvature(const Tensor& x) {
  const Tensor s = sigmoid(x);
  return s * (1 - s) * (2 + x * (1 - 2 * s));
}

Tensor gelu_curvature(const Tensor& x) { return kPeakDensity * exp(x * x / -2) * (2 - x * x); }

Tensor gelu_tanh_curvature(const Tensor& x) {
  constexpr double kScale = fn::GeluTanh::kScale;
  constexpr double kCubic = fn::GeluTanh::kCubic;
  const Tensor gate = tanh(kScale * (x + kCubic * x * x * x));
  const Tensor inner_slope = kScale * (1 + 3 * kCubic * x * x);
  return (1 - gate * gate) * (inner_slope + x * (3 * kScale * kCubic * x - gate * inner_slope * inner_slope));
}

constexpr Pointwise kTanh = {"tanh", kFunctor<fn::Tanh>, {Slope<fn::TanhBackward, tanh_curvature>::kFromResult}};
constexpr Pointwise kSigmoid = {
    "sigmoid", kFunctor<fn::Sigmoid>, {Slope<fn::SigmoidBackward, sigmoid_curvature>::kFromResult}};
constexpr Pointwise kSilu = {"silu", kFunctor<fn::Silu>, {Slope<fn::SiluBackward, silu_curvature>::kFromInput}};
constexpr Pointwise kGelu = {"gelu", kFunctor<fn::Gelu>, {Slope<fn::GeluBackward, gelu_curvature>::kFromInput}};
constexpr Pointwise kGeluTanh = {
    "gelu", kFunctor<fn::GeluTanh>, {Slope<fn::GeluTanhBackward, gelu_tanh_curvature>::kFromInput}};

constexpr Pointwise kReluBackward = {"relu_backward",
                                     kFunctor<fn::ReluBackward>,
                                     {{{kB,
                                        [](T t) {
                                          return apply(kReluBackward, {t.grad, t.b});
                                        }},
                                       {kB, zero_gradient}}}};
constexpr Pointwise kRelu = {"relu", kFunctor<fn::Relu>, {{{kResult, [](T t) {
                                                              return apply(kReluBackward, {t.grad, t.y});
                                                            }}}}};

constexpr Pointwise kLeakyBackward = {"leaky_relu_backward",
                                      kFunctor<fn::LeakyReluBackward>,
                                      {{{kB,
                                         [](T t) {
                                           return apply(kLeakyBackward, {t.grad, t.b, t.c});
                                         }},
                                        {kB, zero_gradient}}}};
constexpr Pointwise kLeakyRelu = {
    "leaky_relu", kFunctor<fn::LeakyRelu>, {{{kA, [](T t) {
                                                return apply(kLeakyBackward, {t.grad, t.x, t.b});
                                              }}}}};
// Unless the slope is negative, the result has the input's sign, and so the in-place form needs no copy.
constexpr Pointwise kLeakyReluInPlace = {
    "leaky_relu", kFunctor<fn::LeakyRelu>, {{{kResult, [](T t) {
                                                return apply(kLeakyBackward, {t.grad, t.y, t.b});
                                              }}}}};

constexpr Pointwise kDropout = {"dropout", kFunctor<fn::ScaledProduct>, {{{kB, [](T t) {
                                                                             return apply(kDropout, {t.grad, t.b, t.c});
                                                                           }}}}};

}  // namespace

Tensor relu(const Tensor& x, CallSite site) { return apply(kRelu, {x}, site); }
Tensor tanh(const Tensor& x, CallSite site) { return apply(kTanh, {x}, site); }
Tensor sigmoid(const Tensor& x, CallSite site) { return apply(kSigmoid, {x}, site); }
Tensor silu(const Tensor& x, CallSite site) { return apply(kSilu, {x}, site); }
Tensor leaky_relu(const Tensor& x, double negative_slope, CallSite site) {
  return apply(kLeakyRelu, {x, negative_slope}, site);
}

Tensor& Tensor::relu_(CallSite site) const { return apply_in_place("relu_", kRelu, {*this}, site); }
Tensor& Tensor::tanh_(CallSite site) const { return apply_in_place("tanh_", kTanh, {*this}, site); }
Tensor& Tensor::sigmoid_(CallSite site) const { return apply_in_place("sigmoid_", kSigmoid, {*this}, site); }
Tensor& leaky_relu_(const Tensor& x, double negative_slope, CallSite site) {
  return apply_in_place("leaky_relu_", negative_slope < 0 ? kLeakyRelu : kLeakyReluInPlace, {x, negative_slope}, site);
}

Tensor gelu(const Tensor& x, std::string_view approximate, CallSite site) {
  const OpScope scope("gelu", site);
  if (approximate != "none" && approximate != "tanh") fail("approximate is '{}'; use 'none' or 'tanh'", approximate);
  return apply(approximate == "none" ? kGelu : kGeluTanh, {x});
}

Tensor dropout(const Tensor& x, double p, bool train, CallSite site) {
  const OpScope scope("dropout", site);
  if (!(p >= 0 && p <= 1)) fail("p is {}, but must be from 0 to 1", p);
  if (x.numel() == 0 || !train || p == 0) return x;
  require_floating(array_of(x), "input");
  if (p == 1) return x * 0;
  // One byte an element, as on CUDA.
  return apply(kDropout, {x, empty_like(x, kBool).bernoulli_(1 - p), 1 / (1 - p)});
}

}  // namespace tare
