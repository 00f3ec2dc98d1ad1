// Each allocation of a job is made to fail in turn, alone or with all after it. Every time:
//   - the job ends in an OutOfMemoryError whose holders add up, or, if it found room after all, as if nothing had
//   happened;
//   - what it was to change is unchanged, and it can be run again to the result of an unbroken run;
//   - once its owner is gone, every byte is free and every segment can be released.
#include "memory/src/caching_allocator.hpp"
#include "memory/src/devices.hpp"
#include "support.hpp"

namespace {

const tare::Device kFailing(kSim, 1);

struct Job {
  std::function<void()> run;
  /// All that a failure must leave as it was.
  std::function<Floats()> state;
};

/// Returns how many allocations the job makes.
int fail_each_allocation(const std::function<Job()>& make) {
  tare::detail::CachingAllocator& allocator = tare::detail::caching_allocator_of(kFailing);
  const FreshSim sim;
  const auto fresh = [&] { return tare::manual_seed(1), make(); };
  const Floats unbroken = [&] {
    const Job job = fresh();
    return job.run(), job.state();
  }();
  for (int first = 0;; ++first) {
    for (const bool for_good : {false, true}) {
      INFO("allocation " << first << (for_good ? " and all after it" : ""));
      int seen = 0;
      {
        const Job job = fresh();
        const Floats before = job.state();
        allocator.refuse_when([&] { return seen++ == first || (for_good && seen > first); });
        std::optional<tare::OutOfMemoryError> error;
        try {
          job.run();
        } catch (const tare::OutOfMemoryError& caught) {
          error = caught;
        }
        allocator.refuse_when({});
        if (error) {
          std::size_t held = 0;
          for (const memory::Holder& holder : error->explanation().holders) held += holder.bytes;
          REQUIRE(held == error->explanation().allocated);
          REQUIRE(job.state() == before);
          job.run();
        }
        REQUIRE((error || !for_good || seen <= first));
        REQUIRE(job.state() == unbroken);
      }
      memory::empty_cache(kFailing);
      const memory::Stats stats = memory::stats(kFailing);
      REQUIRE(stats.allocated.current + stats.active.current + stats.inactive_split.current + stats.reserved.current ==
              0);
      if (seen <= first) return first;
    }
  }
}

Floats values_of(const tare::Tensors& tensors) {
  tare::Tensors flat;
  for (const Tensor& tensor : tensors) flat.push_back(tensor.detach().cpu().flatten().to(tare::kFloat32));
  return floats(tare::cat(flat));
}

using Forward = std::function<Tensor(const nn::Sequential&, const Tensor&)>;

/// A half-done step would show in the weights, at once or after the retry.
Job training_step(nn::Sequential model, const Tensor& input, const Forward& forward, bool is_first = true) {
  model.to(kFailing);
  tare::optim::Adam optimizer(model.parameters(), 0.1);
  const auto step = [=]() mutable {
    optimizer.zero_grad();
    tare::manual_seed(2);
    const Tensor logits = forward(model, input.to(kFailing)).flatten(1);
    tare::cross_entropy_loss(logits, tare::ones(logits.size(0), tare::dtype(tare::kInt64).device(kFailing))).backward();
    nn::utils::clip_grad_norm_(model.parameters(), 0.1);
    optimizer.step();
  };
  if (!is_first) std::function<void()>{step}();
  return {step, [=] { return values_of(model.parameters()); }};
}

Tensor call(const nn::Sequential& model, const Tensor& x) { return model(x); }

nn::Sequential perceptron() {
  return {nn::Linear(3, 4), nn::GELU(), nn::Dropout(0.2), nn::Linear(4, 4), nn::Tanh(), nn::Linear(4, 3)};
}

nn::Sequential convolutional() {
  return {nn::Conv2d(1, 2, 3),
          nn::BatchNorm2d(2),
          nn::ReLU({.inplace = true}),
          nn::MaxPool2d(2),
          nn::ConvTranspose2d(2, 2, 2),
          nn::GroupNorm(1, 2),
          nn::Upsample({.size = 4, .mode = "bilinear"}),
          nn::AvgPool2d(2)};
}

Tensor recurrent(const nn::Sequential& model, const Tensor& x) {
  return std::get<0>(model.at<nn::GRU>(1)(std::get<0>(model.at<nn::LSTM>(0)(x))));
}

Tensor transformer(const nn::Sequential& model, const Tensor& tokens) {
  const Tensor x = model.slice(0, 2)(tokens);
  return x + std::get<0>(model.at<nn::MultiheadAttention>(2)(x, x, x, {.need_weights = false, .is_causal = true}));
}

}  // namespace

TEST_CASE("a training step of each family survives the failure of each allocation") {
  const bool is_first = GENERATE(true, false);
  CHECK(fail_each_allocation([&] { return training_step(perceptron(), tare::randn({5, 3}), call, is_first); }) > 30);
  CHECK(fail_each_allocation([&] {
          return training_step(convolutional(), tare::randn({2, 1, 6, 6}), call, is_first);
        }) > 30);
  if (!is_first) return;
  CHECK(fail_each_allocation([] {
          return training_step({nn::LSTM(2, 2), nn::GRU(2, 2)}, tare::randn({2, 2, 2}), recurrent);
        }) > 30);
  CHECK(fail_each_allocation([] {
          return training_step({nn::Embedding(5, 4), nn::LayerNorm(4), nn::MultiheadAttention(4, 2, {.dropout = 0.1})},
                               tare::randint(5, {3, 2}), transformer);
        }) > 30);
}

TEST_CASE("a checkpoint, an offload and a recomputation survive the failure of each allocation") {
  const auto with = [](const Forward& forward) {
    return fail_each_allocation([&] { return training_step(perceptron(), tare::randn({5, 3}), forward); });
  };
  const int plain = with(call);
  CHECK(with([](const auto& model, const Tensor& x) { return tare::checkpoint_sequential(model, 2, x); }) > plain);
  CHECK(with([](const auto& model, const Tensor& x) {
          const memory::OffloadGuard guard;
          return model(x);
        }) > plain);
  // The large request drops all that can be, so that the failures meet a backward that recomputes.
  CHECK(with([](const auto& model, const Tensor& x) {
          const memory::RecomputeGuard guard;
          Tensor y = model(x.expand({20000, 5, 3})).mean(0);
          tare::empty(static_cast<std::int64_t>(1_GiB - 4_MiB) / 4, kFailing);
          return y;
        }) > plain + 5);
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

TEST_CASE("a failed load changes neither the model nor the optimizer, and can be repeated") {
  const TemporaryFile file;
  const TemporaryFile copy;
  const auto trained = [](tare::Device device) {
    nn::Sequential model = perceptron();
    model.to(device);
    return std::pair(model, tare::optim::Adam(model.parameters()));
  };
  auto [model, optimizer] = trained(kCPU);
  model(tare::ones(3)).sum().backward();
  optimizer.step();
  tare::save(model, file.path, {optimizer});
  const int allocations = fail_each_allocation([&] {
    const auto run = trained(kFailing);
    return Job{[&file, run] { tare::load(run.first, file.path, {run.second}); },
               [&copy, run] {
                 tare::save(run.first, copy.path, {run.second});
                 const std::string bytes = read_file(copy.path);
                 return Floats(bytes.begin(), bytes.end());
               }};
  });
  CHECK(allocations == 6 * 2);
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

TEST_CASE("a request beyond the host's memory says that it was the host, on the cpu and behind sim") {
  const FreshSim sim(std::size_t{1} << 50);
  memory::set_allocator_settings(sim.device, GENERATE("", "expandable_segments:True"));
  for (const tare::Device device : {tare::Device(kCPU), sim.device})
    CHECK_THAT(failure_of([&] { tare::empty(std::int64_t{1} << 42, device); }).what(),
               says("the host has no more memory"));
}
