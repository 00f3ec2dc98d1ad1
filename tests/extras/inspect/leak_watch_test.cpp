#include <functional>

#include <tare/tare.hpp>

#include "tests/support/support.hpp"

TEST_CASE("the leak watch reports a growing holder once, after a few steps") {
  const FreshSim sim;
  const Tensor weight = sim.matrix().requires_grad_();
  std::vector<Tensor> kept;
  Tensor carried = sim.matrix();
  const int kind = GENERATE(range(0, 5));
  const int every = kind == 4 ? 5 : 1;
  memory::LeakWatch watch(sim.device, {.print = false});
  std::vector<int> reports;
  for (int step = 1; step <= 20; ++step) {
    const Tensor output = weight.tanh();
    if (kind == 1) output.sum().backward();
    if (kind == 0 || (kind == 4 && step % every == 0)) kept.push_back(output.cpu());
    if (kind == 1 || kind == 2) carried += output;
    if (kind == 3) carried = tare::cat({carried, output.detach()});
    if (const auto leak = watch.step()) {
      reports.push_back(step);
      CHECK(to_string(leak->holder.origin.site) == line_at(kind == 3 ? -3 : kind == 1 || kind == 2 ? -4 : -5));
      CHECK((kind == 1 ? leak->host_bytes_per_step > 0 : leak->bytes_per_step >= 1_MiB / 2));
    }
  }
  INFO(kind);
  REQUIRE(reports.size() == 1);
  CHECK(reports[0] <= 4 * every);
}

TEST_CASE("the leak watch is silent on warm-up, accumulated gradients, batches of any length and kept numbers") {
  const FreshSim sim;
  memory::LeakWatch watch(sim.device, {.print = false});
  nn::Linear cell(64, 64);
  cell.to(sim.device);
  tare::optim::Adam optimizer(cell.parameters());
  std::vector<Tensor> losses;
  for (int step = 0; step < 40; ++step) {
    Tensor state = tare::ones({step % 10 == 9 ? 7 : 1000 + 500 * (step % 10), 64}, sim.device);
    for (int t = 0; t <= step % 7; ++t) state = cell(state).tanh();
    const Tensor loss = state.mean();
    if (step > 20) CHECK_FALSE(watch.step());
    loss.backward();
    losses.push_back(loss.detach());
    if (step % 4 == 3) {
      optimizer.step();
      optimizer.zero_grad();
    }
    if (step <= 20) CHECK_FALSE(watch.step());
  }
}

TEST_CASE("the leak watch follows a sum that two lines write, and lets layers begin to learn one by one") {
  const FreshSim sim;
  std::vector<Tensor> weights(6);
  for (Tensor& weight : weights) weight = sim.matrix().requires_grad_();
  tare::optim::Adam optimizer(weights);
  memory::LeakWatch watch(sim.device, {.print = false});
  for (const Tensor& weight : weights) {
    weight.sum().backward();
    optimizer.step();
    CHECK_FALSE(watch.step());
  }
  Tensor total = tare::zeros({}, sim.device);
  int reports = 0;
  for (int step = 0; step < 6; ++step) {
    total += weights[0].tanh().sum().cpu();
    if (step % 2 == 0) total *= 0.5;
    reports += watch.step() ? 1 : 0;
  }
  CHECK(reports == 1);
}

TEST_CASE("the leak watch is silent on seeded healthy loops of many kinds") {
  const tare::Device device(tare::kMeta, 5);
  const tare::DefaultDeviceGuard on_meta(device);
  for (unsigned seed = 0; seed < 240; ++seed) {
    std::mt19937 random(seed);
    const auto chance = [&] { return random() % 2 == 0; };
    const bool is_lstm = chance();
    const bool carries_state = chance();
    const bool keeps_last_output = chance();
    const bool watches_before_backward = chance();
    const unsigned accumulated = 1 + random() % 4;
    memory::LeakWatch watch(device, {.print = false});
    const nn::GRU gru(64, 256);
    const nn::LSTM lstm(64, 256);
    tare::optim::Adam optimizer(is_lstm ? lstm.parameters() : gru.parameters());
    Tensor state = tare::zeros({64, 256});
    Tensor last_output;
    Tensor best_loss;
    for (unsigned step = 1; step <= 50; ++step) {
      INFO("seed " << seed << ", step " << step);
      const Tensor x = tare::randn({static_cast<int>(2 + random() % 12), 64, 64});
      const Tensor output = (is_lstm ? std::get<0>(lstm(x)) : std::get<0>(gru(x))) + state;
      const Tensor loss = output.square().mean();
      if (watches_before_backward) REQUIRE_FALSE(watch.step());
      loss.backward();
      if (step % accumulated == 0) {
        optimizer.step();
        optimizer.zero_grad();
      }
      if (carries_state) state = output[-1].detach();
      if (keeps_last_output) last_output = output;
      if (random() % 7 == 0) best_loss = loss;
      if (!watches_before_backward) REQUIRE_FALSE(watch.step());
    }
  }
}

TEST_CASE("the leak watch's rate is what each step adds, and leaves out what was there at first") {
  const FreshSim sim;
  const Tensor weight = sim.matrix().requires_grad_();
  memory::LeakWatch watch(sim.device, {.print = false});
  const auto first_leak = [&](const std::function<void()>& step) {
    for (int i = 0; i < 20; ++i) {
      step();
      if (const auto leak = watch.step()) return *leak;
    }
    throw std::logic_error("the watch saw no leak");
  };
  SECTION("only nodes pile up") {
    Tensor average = weight.detach().clone();
    const memory::Leak leak = first_leak([&] { average = average * 0.9 + weight * 0.1; });
    CHECK(leak.bytes_per_step == 0);
    CHECK(leak.host_bytes_per_step > 0);
    CHECK_THAT(leak.holder.fix, says("detach()"));
  }
  SECTION("a list that starts large") {
    tare::Tensors kept;
    CHECK(first_leak([&] { kept.push_back(sim.bytes(kept.empty() ? 32_MiB : 256_KiB)); }).bytes_per_step == 256_KiB);
  }
  SECTION("a tensor that starts large and is regrown") {
    Tensor all = sim.bytes(32_MiB);
    const std::size_t rate = first_leak([&] { all = tare::cat({all, sim.bytes(256_KiB)}); }).bytes_per_step;
    CHECK(rate == 256_KiB);
  }
}

TEST_CASE("the leak watch still finds a leak among so many objects that it must skip steps") {
  const FreshSim sim;
  tare::Tensors samples(100'000);
  for (Tensor& sample : samples) sample = tare::empty(1);
  memory::LeakWatch watch(sim.device, {.print = false});
  tare::Tensors kept;
  std::optional<memory::Leak> leak;
  for (int step = 0; step < 2000 && !leak; ++step) {
    if (step >= 1000) kept.push_back(sim.bytes(64_KiB));
    leak = watch.step();
  }
  REQUIRE(leak);
  CHECK(leak->bytes_per_step == Approx(64_KiB).epsilon(0.01));
}
