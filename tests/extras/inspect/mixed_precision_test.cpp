// Autocast with the extras, and beside a real GPU.
#include <cmath>

#include <tare/tare.hpp>

#include "tests/support/support.hpp"

namespace {

/// The language model of tests/python/jobs/training.py.
class LanguageModel {
 public:
  static constexpr std::int64_t kWidth = 1024, kHidden = 4096, kWords = 10'000, kLength = 512;

  LanguageModel() {
    add({kWords, kWidth});
    for (int block = 0; block < 24; ++block) {
      add(kWidth);
      for (int i = 0; i < 4; ++i) add({kWidth, kWidth});
      add(kWidth);
      for (int i = 0; i < 2; ++i) add({kHidden, kWidth});
      add({kWidth, kHidden});
    }
    add(kWidth);
    add({kWords, kWidth});
  }

  Tensor logits(const Tensor& tokens) {
    used_ = 0;
    Tensor x = tare::embedding(next(), tokens);
    while (used_ + 2 < weights.size()) {
      x = x + attention(norm(x));
      x = x + feed_forward(norm(x));
    }
    return project(norm(x));
  }

  tare::Tensors weights;

 private:
  void add(const Shape& sizes) { weights.push_back(tare::zeros(sizes).requires_grad_()); }
  const Tensor& next() { return weights.at(used_++); }
  Tensor project(const Tensor& x) { return tare::linear(x, next()); }
  Tensor heads_of(const Tensor& x) { return project(x).view({-1, kLength, 16, 64}).transpose(1, 2); }
  Tensor norm(const Tensor& x) { return next() * (x * (x.square().mean(-1, true) + 1e-5).rsqrt()); }

  Tensor rotate(const Tensor& x) const {
    const Tensor even = x.slice(-1, 0, {}, 2);
    const Tensor odd = x.slice(-1, 1, {}, 2);
    return tare::cat({turns_[0] * even - turns_[1] * odd, turns_[1] * even + turns_[0] * odd}, -1);
  }

  Tensor attention(const Tensor& x) {
    const Tensor query = rotate(heads_of(x));
    const Tensor key = rotate(heads_of(x));
    const Tensor value = heads_of(x);
    const Tensor places = tare::arange(kLength);
    const Tensor scores = tare::where(places.unsqueeze(1) >= places, query.matmul(key.transpose(2, 3)) / 8, -INFINITY);
    const Tensor raised = (scores - std::get<0>(scores.max(-1, true))).exp();
    return project((raised / raised.sum(-1, true)).matmul(value).transpose(1, 2).flatten(2));
  }

  Tensor feed_forward(const Tensor& x) {
    const Tensor gate = project(x);
    return project(gate * gate.sigmoid() * project(x));
  }

  Tensor turns_ = tare::zeros({2, kLength, 32});
  std::size_t used_ = 0;
};

nn::Sequential deep_tanh(tare::Device device) {
  nn::Sequential model;
  for (int i = 0; i < 32; ++i) model.push_back(nn::Sequential{nn::Linear(64, 64), nn::Tanh(), nn::Dropout(0.1)});
  model.to(device);
  return model;
}

}  // namespace

TEST_CASE("a training step under autocast peaks within 2% of the real GPU's") {
  const tare::Device device(tare::kMeta, 3);
  const tare::DefaultDeviceGuard there(device);
  memory::set_capacity(device, 24_GiB);
  memory::reset_peak(device);
  LanguageModel model;
  tare::optim::AdamW optimizer(model.weights);
  const Tensor tokens = tare::zeros({4, LanguageModel::kLength}, tare::kInt64);
  for (int step = 0; step < 2; ++step) {
    Tensor logits;
    Tensor loss;
    {
      const tare::AutocastGuard autocast(tare::kBFloat16);
      logits = model.logits(tokens);
      const Tensor shifted = logits - std::get<0>(logits.max(-1, true));
      loss = (shifted.exp().sum(-1, true).log() - shifted).gather(-1, tokens.unsqueeze(-1)).mean();
    }
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
  }
  CHECK(static_cast<double>(memory::max_allocated(device)) == Approx(12'434'494'464.0).epsilon(0.02));
}

TEST_CASE("checkpoints and recomputation run again as autocast ran, after its guard has ended") {
  const auto gradients = [](std::int64_t segments, std::size_t capacity) {
    const FreshSim sim(capacity);
    tare::manual_seed(0);
    const nn::Sequential model = deep_tanh(sim.device);
    std::optional<memory::RecomputeGuard> recompute;
    if (capacity < 1_GiB) recompute.emplace();
    Tensor loss;
    {
      const tare::AutocastGuard autocast(tare::kBFloat16);
      loss = tare::checkpoint_sequential(model, segments, tare::randn({2048, 64}, sim.device)).square().sum();
    }
    loss.backward();
    return state_of(model, true);
  };
  const Floats plain = gradients(1, 1_GiB);  // It needs 20 MiB.
  CHECK(gradients(4, 1_GiB) == plain);
  CHECK(gradients(1, 8_MiB) == plain);
}

TEST_CASE("explanations name the cache of cast weights, and blame it for the models that only it keeps") {
  const FreshSim sim;
  const tare::DefaultDeviceGuard there(sim.device);
  const auto cache = [&] {
    for (const memory::Holder& holder : memory::explain(sim.device).holders) {
      if (holder.summary.starts_with("autocast's cache")) return holder;
    }
    return memory::Holder();
  };
  const tare::AutocastGuard autocast(tare::kFloat16);
  const nn::Linear layer(512, 512, {.bias = false});
  layer(sim.matrix());
  CHECK(cache().bytes == 512_KiB);
  CHECK(cache().fix.empty());
  for (int fold = 0; fold < 3; ++fold) nn::Linear(512, 512, {.bias = false})(sim.matrix());
  CHECK(cache().bytes == 4 * 512_KiB + 3_MiB);
  CHECK_THAT(cache().fix, says("end the AutocastGuard"));
}

TEST_CASE("autocast is offered when float32 activations fill the device, and not when it is on already") {
  const FreshSim sim(12_MiB);
  const nn::Sequential model = deep_tanh(sim.device);
  const tare::optim::SGD optimizer(model.parameters(), 0.1);
  const auto forward = [&] { model(tare::randn({2048, 64}, sim.device)); };
  CHECK_THAT(failure_of(forward).what(), says("AutocastGuard"));
  const tare::AutocastGuard autocast(tare::kBFloat16);
  CHECK_THAT(failure_of(forward).explanation().diagnosis, !says("AutocastGuard") && says("RecomputeGuard"));
}
