#include "tests/support/support.hpp"

TEST_CASE("attention's backward uses the forward's dropout") {
  const Tensor x = tare::randn({2, 5, 3}, tare::dtype(tare::kFloat64).device(EACH_DEVICE())).requires_grad_();
  const Tensor direction = tare::randn_like(x);
  const auto loss = [](const Tensor& at) {
    tare::manual_seed(3);
    return tare::scaled_dot_product_attention(at, at * 2, at.sin(), {}, 0.4).square().sum();
  };
  loss(x).backward();
  const double measured = (loss(x + 1e-6 * direction) - loss(x - 1e-6 * direction)).item<double>() / 2e-6;
  CHECK((x.grad() * direction).sum().item<double>() == Approx(measured));
}

TEST_CASE("a mask takes values as well as giving them, with gradients for both") {
  const tare::Device device = EACH_DEVICE();
  const Tensor x = tare::tensor({{1., 2.}, {3., 4.}, {5., 6.}}, device).requires_grad_();
  const Tensor rows = tare::tensor({{10., 20.}, {30., 40.}}, device).requires_grad_();
  const Tensor y = x.clone().index_put_({tare::tensor({true, false, true}, device)}, rows);
  CHECK(floats(y) == Floats{10, 20, 3, 4, 30, 40});
  (y * x.detach()).sum().backward();
  CHECK(floats(x.grad()) == Floats{0, 0, 3, 4, 0, 0});
  CHECK(floats(rows.grad()) == Floats{1, 2, 5, 6});
}

TEST_CASE("layers and indices refuse what does not fit, and say what would") {
  const Tensor x = tare::ones({2, 3});
  CHECK_THROWS_WITH(x.index({tare::tensor({-5})}), says("the index -5"));
  CHECK_THROWS_WITH(nn::Upsample({})(x), says("give one of them"));
  CHECK_THROWS_WITH(x.index({tare::tensor({0}), tare::tensor({3})}), says("out of range for size 3"));
  CHECK_THROWS_WITH(x[x > 0], says("use index({...})"));
  CHECK_THROWS_WITH(x.to(tare::kMeta).index({x.to(tare::kMeta) > 0}), says("cannot run on meta"));
  CHECK_THROWS_WITH(tare::one_hot(tare::tensor({4}), 3), says("the index 4 is out of range"));
}
