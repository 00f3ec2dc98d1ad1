#include <tare/tare.hpp>

#include "tests/support/failing_allocations.hpp"
#include "tests/support/support.hpp"

namespace {

namespace optim = tare::optim;

/// Everything in it has state: running statistics, dropout, a shuffle, moments and a rate.
struct TrainingRun {
  TrainingRun(tare::Device place, bool adam)
      : device(place),
        optimizer((model.to(place), adam)
                      ? optim::Optimizer(optim::AdamW(model.parameters(), optim::AdamWOptions(0.1).amsgrad(true)))
                      : optim::SGD(model.parameters(), optim::SGDOptions(0.1).momentum(0.9))) {}

  std::vector<tare::Resumable> parts() { return {optimizer, schedule, loader, epoch}; }

  void train_until(int last) {
    for (; epoch < last; ++epoch, schedule.step()) {
      for (const auto& [x, y] : loader) {
        optimizer.zero_grad();
        tare::mse_loss(model(x.to(device)), y.to(device)).backward();
        optimizer.step();
      }
    }
  }

  tare::Device device;
  nn::Sequential model{nn::Linear(2, 4), nn::BatchNorm1d(4), nn::Dropout(0.2), nn::Linear(4, 1)};
  optim::Optimizer optimizer;
  optim::CosineAnnealingLR schedule{optimizer, 3};
  Tensor table = tare::arange(36.0).sin().view({12, 3});
  tare::data::DataLoader loader{tare::data::TensorDataset(table.slice(1, 0, 2), table.slice(1, 2)),
                                {.batch_size = 4, .shuffle = true, .seed = 1}};
  int epoch = 0;
};

}  // namespace

TEST_CASE("a resumed run equals an unbroken one bit for bit") {
  const tare::Device device = EACH_DEVICE();
  const bool adam = GENERATE(true, false);
  const int stop = GENERATE(0, 2);
  const TemporaryFile file;
  TrainingRun unbroken(device, adam);
  unbroken.train_until(stop);
  tare::save(unbroken.model, file.path, unbroken.parts());
  unbroken.train_until(5);

  // Whatever it has done before is forgotten.
  TrainingRun resumed(device, adam);
  resumed.train_until(GENERATE(0, 1));
  tare::load(resumed.model, file.path, resumed.parts());
  CHECK(resumed.epoch == stop);
  resumed.train_until(5);
  CHECK(state_of(resumed.model) == state_of(unbroken.model));
}

TEST_CASE("a checkpoint has PyTorch's keys, and its model loads alone, on another device and in another dtype") {
  const TemporaryFile file;
  TrainingRun run(kSim, true);
  run.train_until(1);
  tare::save(run.model, file.path, run.parts());
  CHECK_THAT(read_file(file.path), says("\"1.running_var\"") && says("\"training.AdamW.0.state.5.exp_avg_sq\""));
  TrainingRun other(kCPU, false);
  other.model.to(tare::kFloat64);
  tare::load(other.model, file.path);
  CHECK(state_of(other.model) == state_of(run.model));
  CHECK_THROWS_WITH(tare::load(other.model, file.path, other.parts()), says("missing: training.SGD.0.param_groups.0."));
  CHECK(other.epoch == 0);
  double loss = 0;
  CHECK_THROWS_WITH(tare::load(other.model, file.path, {loss}), says("its variable cannot hold"));
  tare::load(other.model, file.path, {other.epoch});
  CHECK(other.epoch == 1);
}

TEST_CASE("a mismatch lists every missing, unexpected and misshapen key, and changes nothing") {
  const TemporaryFile file;
  tare::save(nn::Sequential{nn::Linear(2, 3), nn::Linear(3, 5, {.bias = false}), nn::LayerNorm(5)}, file.path);
  nn::Sequential model{nn::Linear(2, 3), nn::Linear(3, 4)};
  const Floats before = state_of(model);
  CHECK_THROWS_WITH(tare::load(model, file.path), says(file.path) && says("missing: 1.bias") &&
                                                      says("unexpected: 2.bias; 2.weight") &&
                                                      says("1.weight is [5, 3], not [4, 3]"));
  CHECK(state_of(model) == before);

  const nn::IncompatibleKeys keys =
      model.load_state_dict({{"0.bias", tare::arange(3)}, {"head", tare::ones(1)}}, false);
  CHECK(floats(model.at<nn::Linear>(0).bias) == Floats{0, 1, 2});
  CHECK(keys.missing_keys.size() == 3);
  CHECK(keys.unexpected_keys == std::vector<std::string>{"head"});
}

TEST_CASE("a tied weight needs only one of its names, and a graph notices a load") {
  const nn::Linear shared(2, 2, {.bias = false});
  nn::Sequential model{shared, shared};
  const Tensor loss = model(tare::ones(2)).sum();
  model.load_state_dict({{"1.weight", tare::eye(2)}});
  CHECK(floats(shared.weight) == Floats{1, 0, 0, 1});
  CHECK_THROWS_WITH(loss.backward(), says("overwritten by load_state_dict"));
}

TEST_CASE("the first release's checkpoint still resumes") {
  TrainingRun run(kCPU, true);
  tare::load(run.model, source_path("tests/data/formats/checkpoint-1.safetensors"), run.parts());
  CHECK(run.epoch == 2);
  CHECK(run.model.at<nn::BatchNorm1d>(1).num_batches_tracked.item<int>() == 6);
  // Two thirds of the way down half a cosine.
  CHECK(run.schedule.get_last_lr()[0] == Approx(0.025));
  run.train_until(3);
  CHECK(run.schedule.get_last_lr()[0] == Approx(0).margin(1e-12));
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
