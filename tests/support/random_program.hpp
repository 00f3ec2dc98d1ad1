#pragma once

#include "tests/support/support.hpp"

/// A seeded mix of ops, views and writes in place over [rows, 16] tensors, with a scalar result. It is smooth, and
/// writes only what nothing has saved, so that backward() is always allowed.
class RandomProgram {
 public:
  static constexpr std::int64_t kWidth = 16;

  RandomProgram(unsigned seed, int length, std::int64_t rows, const tare::TensorOptions& options)
      : seed_(seed), length_(length) {
    tare::manual_seed(seed);
    for (const Shape& sizes : {Shape{rows, kWidth}, Shape{kWidth, kWidth}, Shape{kWidth}})
      leaves.push_back((tare::randn(sizes, options) * 0.3).requires_grad_());
  }

  Tensor operator()(const tare::Tensors& at) const {
    std::mt19937 random(seed_);
    tare::manual_seed(seed_);
    tare::Tensors live(3, at[0]);
    for (int i = 0; i < length_; ++i) {
      const Tensor a = live[random() % 3];
      const Tensor b = live[random() % 3];
      const Tensor result = step(random() % 16, a, b, at[1], at[2]);
      // Mixing the old one in keeps every op in the graph.
      Tensor& place = live[random() % 3];
      place = random() % 4 == 0 ? result : (result + place).mul_(0.5);
    }
    return (live[0] * live[1] + live[2]).square().mean();
  }

  Floats gradients() const {
    Floats all;
    for (const Tensor& grad : tare::autograd::grad({(*this)(leaves)}, leaves, {}, {}, false, /*allow_unused=*/true)) {
      const Floats values = grad.defined() ? floats(grad) : Floats();
      all.insert(all.end(), values.begin(), values.end());
    }
    return all;
  }

  tare::Tensors leaves;

 private:
  static Tensor step(std::size_t kind, const Tensor& a, const Tensor& b, const Tensor& weight, const Tensor& bias) {
    switch (kind) {
      case 0: return tare::linear(a, weight, bias).tanh_();
      case 1: return a.sigmoid() * b;
      case 2: return tare::dropout(a, 0.25, true).sin();
      case 3: return tare::layer_norm(a + bias, kWidth, bias, bias);
      case 4: return tare::batch_norm(a, bias, bias, {}, {}, true, 0.1, 0.1);
      case 5: return tare::cat({b.slice(1, 5).cos(), a.slice(1, 0, 5)}, 1);
      case 6: return (a + b).t().contiguous().softmax(0).t();
      case 7: return (a * tare::rand_like(a)).cumsum(1).div_(8);
      case 8: return a.mean(0).expand_as(b).tanh() * b.tanh();
      case 9: return tare::gelu(a.index_select(1, tare::randperm(kWidth, a.device())));
      case 10:
        return tare::conv1d(a.reshape({-1, 4, 4}), weight.slice(0, 0, 3).view({4, 4, 3}), {}, 1, 1).flatten(1).tanh();
      default: return written(kind, a + b, b);
    }
  }

  static Tensor written(std::size_t kind, const Tensor& sum, const Tensor& b) {
    // A reader of the value before the write, which it does not save.
    const Tensor earlier = (sum * 0.5).sin();
    if (kind == 11) sum.slice(1, 2, 9).mul_(b.slice(1, 4, 11).tanh());
    if (kind == 12) sum.t()[3] = b.t()[5].cos();
    if (kind == 13) sum.slice(1, 0, {}, 2).add_(sum.slice(1, 1, {}, 2).clone(), -0.5);
    if (kind == 14) sum.narrow(1, 1, 3).normal_();
    if (kind == 15) sum.unsqueeze(0).transpose(1, 2).sin_();
    return sum.tanh() * earlier;
  }

  unsigned seed_;
  int length_;
};
