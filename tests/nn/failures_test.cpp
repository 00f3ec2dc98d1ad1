#include "tests/support/failing_allocations.hpp"

namespace {

nn::Sequential convolutional() {
  return {nn::Conv2d(1, 2, 3), nn::BatchNorm2d(2),           nn::ReLU({.inplace = true}),
          nn::MaxPool2d(2),    nn::ConvTranspose2d(2, 2, 2), nn::GroupNorm(1, 2),
          nn::AvgPool2d(2)};
}

Tensor call_and_upsample(const nn::Sequential& model, const Tensor& x) {
  return tare::upsample_bilinear2d(model(x), {4, 4}, /*align_corners=*/false);
}

}  // namespace

TEST_CASE("a training step survives the failure of each allocation") {
  const bool is_first = GENERATE(true, false);
  CHECK(fail_each_allocation([&] { return training_step(perceptron(), tare::randn({5, 3}), call, is_first); }) > 30);
  CHECK(fail_each_allocation([&] {
          return training_step(convolutional(), tare::randn({2, 1, 6, 6}), call_and_upsample, is_first);
        }) > 30);
}

TEST_CASE("a failed to() leaves each tensor whole, with its gradient beside it, and can be repeated") {
  const int allocations = fail_each_allocation([] {
    nn::Sequential model = convolutional();
    model(tare::randn({2, 1, 6, 6})).square().sum().backward();
    return Job{[=]() mutable {
                 model.to(kFailing);
                 for (const Tensor& buffer : model.buffers()) REQUIRE(buffer.device() == kFailing);
               },
               [=] {
                 for (const Tensor& parameter : model.parameters())
                   REQUIRE(parameter.grad().device() == parameter.device());
                 return state_of(model, /*with_gradients=*/true);
               }};
  });
  CHECK(allocations == 8 * 2 + 3);
}

TEST_CASE("halving the batch in a catch block finds one that fits, and trains as if it had been the first") {
  const auto train = [](std::int64_t batch, std::size_t capacity) {
    const FreshSim sim(capacity);
    tare::manual_seed(1);
    nn::Sequential model{nn::Linear(64, 256), nn::ReLU(), nn::Linear(256, 1)};
    model.to(sim.device);
    tare::optim::Adam optimizer(model.parameters());
    for (int steps = 0; steps < 2;) {
      try {
        optimizer.zero_grad();
        model(tare::ones({batch, 64}, sim.device)).square().mean().backward();
        optimizer.step();
        ++steps;
      } catch (const tare::OutOfMemoryError&) {
        batch /= 2;
      }
    }
    return std::pair(batch, state_of(model));
  };
  const auto [batch, weights] = train(1 << 18, 44_MiB);
  CHECK(batch == 1 << 13);
  CHECK((train(batch, 1_GiB).second == weights));
}

TEST_CASE("a request beyond the host's memory says that it was the host, on the cpu and behind sim", "[terabytes]") {
  const FreshSim sim(std::size_t{1} << 50);
  memory::set_allocator_settings(sim.device, GENERATE("", "expandable_segments:True"));
  for (const tare::Device device : {tare::Device(kCPU), sim.device})
    CHECK_THAT(failure_of([&] { tare::empty(std::int64_t{1} << 42, device); }).what(),
               says("the host has no more memory"));
}
