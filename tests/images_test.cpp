// Convolution and pooling at random geometries, where the fast paths and the libraries have their edge cases.
#include "support.hpp"

namespace {

using Op = std::function<Tensor(const Tensor& x, const Tensor& weight)>;

/// The result and its gradients in one list, as float64 on the cpu.
Tensor outcome(const Op& op, const Tensor& x, const Tensor& weight) {
  const tare::Tensors inputs = {x.detach().requires_grad_(), weight.detach().requires_grad_()};
  const Tensor y = op(inputs[0], inputs[1]);
  (y * tare::arange(y.numel(), y.options()).sin().view_as(y)).sum().backward();
  tare::Tensors parts = {y.detach().flatten()};
  for (const Tensor& input : inputs) {
    if (input.grad().defined()) parts.push_back(input.grad().flatten());
  }
  return tare::cat(parts).to(kCPU, tare::kFloat64);
}

}  // namespace

TEST_CASE("float32 in either format agrees with the plain float64 kernels, which are checked against libtorch") {
  const tare::Device device = EACH_DEVICE();
  std::mt19937 random(1);
  tare::manual_seed(1);
  const auto pick = [&](int least, int most) {
    return least + static_cast<std::int64_t>(random() % (most - least + 1));
  };
  const auto pair = [&](int least, int most) { return Shape{pick(least, most), pick(least, most)}; };
  for (int round = 0; round < 150; ++round) {
    const std::int64_t groups = pick(1, 3);
    const std::int64_t channels = pick(0, 1) == 0 ? pick(1, 3) : 8;
    const Shape kernel = pair(1, 4);
    const Shape stride = pair(1, 3);
    const Shape padding = pair(0, 4);
    const Shape dilation = pair(1, 2);
    const Shape half{kernel[0] / 2, pick(0, 1) * (kernel[1] / 2)};
    const bool flag = pick(0, 1) == 1;
    const Tensor x = tare::randn({pick(1, 3), groups * channels, pick(7, 12), pick(7, 19)});
    const Tensor weight = tare::randn({groups * pick(1, 9), channels, kernel[0], kernel[1]});
    const auto format = pick(0, 1) == 0 ? tare::MemoryFormat::Contiguous : tare::MemoryFormat::ChannelsLast;
    using In = const Tensor&;
    const std::vector<Op> ops = {
        [&](In image, In filters) { return tare::conv2d(image, filters, {}, stride, padding, dilation, groups); },
        [&](In image, In) { return tare::max_pool2d(image, kernel, stride, half, dilation, flag); },
        [&](In image, In) { return tare::avg_pool2d(image, kernel, stride, half, flag, groups > 1); },
        [&](In image, In) {
          return tare::adaptive_avg_pool2d(image, {kernel[0] * stride[0], kernel[1]});
        }};
    for (std::size_t i = 0; i < ops.size(); ++i) {
      INFO("op " << i << " of round " << round << " on " << device << ": " << x.sizes() << weight.sizes() << stride
                 << padding << dilation);
      const Tensor expected = outcome(ops[i], x.to(tare::kFloat64), weight.to(tare::kFloat64));
      CHECK(outcome(ops[i], x.to(device).to(format), weight.to(device).to(format)).allclose(expected, 1e-3, 1e-3));
    }
  }
}
