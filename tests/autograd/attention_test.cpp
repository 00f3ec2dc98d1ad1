#include "tests/support/emulated_gpu.hpp"
#include "tests/support/support.hpp"

TEST_CASE("causal attention, which skips masked blocks, has the values and gradients of its definition") {
  const tare::Device device = EACH_DEVICE();
  const auto [queries, keys] = GENERATE(table<int, int>({{150, 150}, {70, 200}, {200, 70}}));
  const bool has_mask = GENERATE(false, true);
  const auto draw = [&](const Shape& sizes) { return tare::randn(sizes, tare::kFloat64).to(device); };
  const tare::Tensors inputs = {draw({2, queries, 4}).requires_grad_(), draw({2, keys, 4}).requires_grad_(),
                                draw({2, keys, 3}).requires_grad_()};
  const Tensor mask = has_mask ? draw({queries, keys}) : Tensor();
  const Tensor direction = draw({2, queries, 3});
  const auto outcome = [&](const Tensor& result) {
    tare::Tensors all = tare::autograd::grad({result}, inputs, {direction});
    all.push_back(result.detach());
    for (Tensor& one : all) one = one.flatten();
    return tare::cat(all);
  };

  Tensor scores = tare::matmul(inputs[0], inputs[1].transpose(1, 2)) / 2;
  if (has_mask) scores = scores + mask;
  const Tensor is_later = tare::ones({queries, keys}, device).triu(1) > 0;
  const Tensor expected = outcome(tare::matmul(tare::softmax(scores.masked_fill(is_later, -INFINITY), -1), inputs[2]));
  CHECK(outcome(tare::scaled_dot_product_attention(inputs[0], inputs[1], inputs[2], mask, 0, /*is_causal=*/true))
            .allclose(expected, 1e-9, 1e-9));
}

TEST_CASE("attention in half precision, fused where it can be, has the values and gradients that float64 gives") {
  const tare::Device device = EACH_GPU();
  const bool is_causal = GENERATE(false, true);
  const Tensor packed = tare::randn({2, 24, 3 * 2, 16}).to(tare::kFloat16);
  const auto outcome = [&](const Tensor& all) {
    const tare::Tensors parts = all.requires_grad_().transpose(1, 2).chunk(3, 1);
    const Tensor result = tare::scaled_dot_product_attention(parts[0], parts[1], parts[2], {}, 0, is_causal);
    result.sum().backward({}, /*retain_graph=*/true);
    result.square().sum().backward();
    return tare::cat({result.detach().flatten(), all.grad().flatten()}).to(kCPU, tare::kFloat64);
  };
  const int before = emulation::fused_attentions;
  CHECK(outcome(packed.to(device)).allclose(outcome(packed.to(tare::kFloat64)), 0.02, 0.02));
  CHECK(emulation::fused_attentions - before == (device == tare::Device(kSim, 2) ? 3 : 0));
}
