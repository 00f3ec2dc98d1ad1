// Who keeps what alive, across whole loops. A matrix is 1 MiB, and a scalar takes a block of 512 bytes.
#include "tests/support/support.hpp"

namespace {

Tensor layer(const Tensor& x, const Tensor& weight) { return tare::tanh(tare::linear(x, weight)); }

}  // namespace

TEST_CASE("a copy on the cpu keeps its graph's device memory until it is detached") {
  const FreshSim sim;
  const Tensor weight = sim.matrix().requires_grad_();
  Tensor result = layer(sim.matrix(), weight).cpu();
  CHECK(sim.allocated() == 3_MiB);
  result = result.detach();
  CHECK(sim.allocated() == 1_MiB);
}

TEST_CASE("a running total holds every batch unless backward has freed them") {
  const FreshSim sim;
  const bool training = GENERATE(true, false);
  const Tensor weight = sim.matrix().requires_grad_();
  const Tensor total = tare::zeros({}, sim.device);
  for (int step = 0; step < 3; ++step) {
    const Tensor loss = layer(sim.matrix(), weight).sum();
    if (training) loss.backward();
    total += loss;
  }
  CHECK(sim.allocated() == (training ? 2_MiB : 7_MiB) + 512);
}

TEST_CASE("a kept loss owns the old model and its gradients, but not the optimizer's state") {
  const FreshSim sim;
  Tensor loss;
  {
    nn::Linear model(512, 512, {.bias = false});
    model.to(sim.device);
    tare::optim::Adam optimizer(model.parameters());
    loss = model(sim.matrix()).sum();
    loss.backward();
    optimizer.step();
    CHECK(sim.allocated() == 4_MiB + 512);
  }
  CHECK(sim.allocated() == 2_MiB + 512);
  loss.detach_();
  CHECK(sim.allocated() == 512);
}

TEST_CASE("moving a model to the cpu frees what a kept loss owns") {
  const FreshSim sim;
  nn::Linear model(512, 512, {.bias = false});
  model.to(sim.device);
  const Tensor loss = model(sim.matrix()).sum();
  loss.backward();
  model.to(kCPU);
  CHECK(sim.allocated() == 512);
  CHECK(model.weight.grad().is_cpu());
}

TEST_CASE("a view owns its base and that base's graph, even if made under NoGradGuard") {
  const FreshSim sim;
  Tensor base = sim.matrix().requires_grad_().sin();
  const tare::NoGradGuard no_grad;
  Tensor row = base[0];
  base.reset();
  CHECK(sim.allocated() == 2_MiB);
  row = row.detach();
  CHECK(sim.allocated() == 1_MiB);
  row = row.clone();
  CHECK(sim.allocated() == 2_KiB);
}

TEST_CASE("backward frees each saved tensor as it passes") {
  const FreshSim sim;
  const Tensor x = sim.matrix().requires_grad_();
  std::size_t at_the_start = 0;
  x.register_hook([&](const Tensor&) { at_the_start = sim.allocated(); });
  Tensor y = x;
  for (int i = 0; i < 8; ++i) y = y.tanh();
  y = y.sum();
  y.backward();
  CHECK(at_the_start == 2_MiB + 512);
  CHECK(memory::max_allocated(sim.device) == 10_MiB + 1024);
}

TEST_CASE("retain_grad keeps a gradient only while its tensor lives") {
  const FreshSim sim;
  Tensor inner = sim.matrix().requires_grad_() + 1;
  inner.retain_grad();
  const Tensor loss = inner.sum();
  loss.backward();
  CHECK(sim.allocated() == 4_MiB + 512);
  inner.reset();
  CHECK(sim.allocated() == 2_MiB + 512);
}

TEST_CASE("dropout saves one byte for each element") {
  const FreshSim sim;
  const Tensor bias = tare::zeros({}, sim.device).requires_grad_();
  const Tensor loss = tare::dropout(sim.matrix() + bias, 0.5, true).sum();
  CHECK(sim.allocated() == 256_KiB + 1024);
}

TEST_CASE("writing a tensor with itself makes no cycle") {
  const FreshSim sim;
  const Tensor x = sim.matrix().requires_grad_();
  const Tensor y = x.clone();
  y.mul_(y);
  y.sum().backward();
  CHECK(x.grad()[0][0].item<float>() == Approx(0.02));
  y[0].mul_(y[1]);
}

TEST_CASE("a training step that runs out of memory leaks nothing, and changes no parameter") {
  const FreshSim sim;
  nn::Sequential model{nn::Linear(512, 512), nn::Tanh(), nn::Linear(512, 512)};
  model.to(sim.device);
  const Tensor original = model.at<nn::Linear>(0).weight.detach().cpu();
  const std::size_t at_rest = sim.allocated();
  tare::optim::Adam optimizer(model.parameters());
  int failures = 0;
  for (std::size_t capacity = sim.reserved();; capacity += 2_MiB) {
    memory::set_capacity(sim.device, capacity);
    try {
      model(sim.matrix()).square().sum().backward();
      optimizer.step();
      break;
    } catch (const tare::OutOfMemoryError&) {
      ++failures;
      optimizer.zero_grad();
      CHECK(sim.allocated() == at_rest);
      CHECK(model.at<nn::Linear>(0).weight.cpu().equal(original));
    }
  }
  CHECK(failures >= 3);
}
