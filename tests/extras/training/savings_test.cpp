// The two helpers for training in less memory.
#include <tare/tare.hpp>

#include "tests/support/support.hpp"

TEST_CASE("the scaler skips a step that overflows, and changes its scale as PyTorch's does") {
  const tare::Device device = EACH_DEVICE();
  const Tensor weight = tare::ones({1, 1}, device).requires_grad_();
  tare::optim::SGD optimizer({weight}, 0.25);
  tare::amp::GradScaler scaler({.growth_interval = 2});
  CHECK_THROWS_WITH(scaler.update(), says("call step()"));
  std::vector<double> scales;
  std::vector<bool> steps;
  for (int step = 0; step < 5; ++step) {
    optimizer.zero_grad();
    const tare::AutocastGuard autocast(tare::kFloat16);
    scaler.scale(tare::ones({1, 1}, device).mm(weight).sum()).backward();  // A gradient of 65,536 is too large.
    if (step == 1) scaler.unscale_(optimizer);
    if (step == 1) CHECK_THROWS_WITH(scaler.unscale_(optimizer), says("already"));
    steps.push_back(scaler.step(optimizer));
    scaler.update();
    scales.push_back(scaler.get_scale());
  }
  CHECK(steps == std::vector{false, true, true, false, true});
  CHECK(scales == std::vector<double>{32768, 32768, 65536, 32768, 32768});
  CHECK(weight.item<float>() == 0.25F);
  CHECK_THROWS_WITH(scaler.set_backoff_factor(2), says("backoff_factor is 2"));
}

TEST_CASE("the fused loss has the values and the first and second derivatives of the plain one") {
  const tare::Device device = EACH_DEVICE();
  const auto reduction = GENERATE(tare::Reduction::Mean, tare::Reduction::Sum, tare::Reduction::None);
  const auto options = tare::dtype(tare::kFloat64).device(device).requires_grad(true);
  const Tensor x = tare::randn({3, 25, 6}, options);
  const Tensor weight = tare::randn({11, 6}, options);
  const Tensor drawn = tare::randint(11, {3, 25}, device);
  const Tensor target = drawn.masked_fill(drawn == 2, -100);
  const auto all_of = [&](const Tensor& loss) {
    const tare::Tensors first = tare::autograd::grad({loss.square().sum()}, {x, weight}, {}, true, true);
    const tare::Tensors second = tare::autograd::grad({first[0].sin().sum() + first[1].sum()}, {x, weight});
    return tare::cat(
        {loss.flatten(), first[0].flatten(), first[1].flatten(), second[0].flatten(), second[1].flatten()});
  };
  const Tensor plain = tare::cross_entropy_loss(tare::linear(x, weight).flatten(0, 1), target.flatten(), {}, reduction);
  CHECK(all_of(tare::linear_cross_entropy(x, weight, target, reduction)).allclose(all_of(plain), 1e-6, 1e-6));
  CHECK_THROWS_WITH(tare::linear_cross_entropy(x, weight, target[0]), says("[3, 25, 6], [11, 6] and [25]"));
}

TEST_CASE("the fused loss never holds all the logits") {
  const bool is_autocast = GENERATE(false, true);
  const Tensor x = tare::zeros({8192, 64}, tare::kMeta).requires_grad_();
  const Tensor weight = tare::zeros({32768, 64}, tare::kMeta).requires_grad_();
  memory::reset_peak(tare::kMeta);
  const tare::AutocastGuard autocast(tare::kBFloat16, is_autocast);
  const Tensor loss = tare::linear_cross_entropy(x, weight, x.argmax(1));
  loss.backward();
  CHECK(loss.dtype() == tare::kFloat32);
  CHECK(memory::max_allocated(tare::kMeta) < 1_GiB / 8);
}
