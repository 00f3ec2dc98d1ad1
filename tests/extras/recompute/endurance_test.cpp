// Threads, long runs and the end of the program, with a RecomputeGuard and without. These are what the sanitizers are
// for.
#include <future>
#include <thread>

#include <tare/tare.hpp>

#include "base/internal/poison.hpp"
#include "tests/support/support.hpp"

namespace {

/// Left for the end of the program, graph and all.
tare::Tensors kept_until_exit;

Floats train_fold(const nn::Sequential& model, const Tensor& table, const tare::data::Fold& fold, bool recomputes) {
  std::optional<memory::RecomputeGuard> guard;
  if (recomputes) guard.emplace();
  const tare::Device device = model.parameters()[0].device();
  tare::optim::Adam optimizer(model.parameters(), 0.01);
  const tare::data::DataLoader loader(tare::data::Subset(tare::data::TensorDataset(table), fold.train),
                                      {.batch_size = 2048, .shuffle = true, .seed = 1, .prefetch = 2});
  for (const auto& [x, unused] : loader) {
    for (bool done = false; !done;) {
      try {
        optimizer.zero_grad();
        tare::mse_loss(model(x.to(device)), x.to(device)).backward();
        optimizer.step();
        done = true;
      } catch (const tare::OutOfMemoryError&) {
        std::this_thread::yield();
      }
    }
  }
  return state_of(model);
}

std::size_t resident_bytes() {
  std::size_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;
  return pages * 4096;
}

}  // namespace

TEST_CASE("folds on several threads, which run each other out of memory, give what they give in turn") {
  const bool recomputes = GENERATE(false, true);
  const FreshSim sim;
  nn::Sequential model;
  for (int i = 0; i < 16; ++i) model.push_back(nn::Sequential{nn::Linear(16, 16), nn::Tanh()});
  model.to(sim.device);
  const Tensor table = tare::randn({12000, 16});
  const std::vector<tare::data::Fold> folds = tare::data::kfold(table.size(0), 3);
  std::vector<Floats> in_turn;
  in_turn.reserve(folds.size());
  for (const auto& fold : folds) in_turn.push_back(train_fold(model.clone(), table, fold, false));

  memory::set_capacity(sim.device, recomputes ? 4_MiB : 6_MiB);
  std::vector<std::future<Floats>> at_once;
  at_once.reserve(folds.size());
  for (const auto& fold : folds)
    at_once.push_back(std::async(std::launch::async, train_fold, model.clone(), table, fold, recomputes));
  for (std::size_t i = 0; i < folds.size(); ++i) CHECK((at_once[i].get() == in_turn[i]));
}

TEST_CASE("tensors and their graphs can be freed on another thread, while the first goes on") {
  const FreshSim sim(GENERATE(1_GiB, 2_MiB));
  const Tensor weight = tare::ones(4096, sim.device).requires_grad_();
  const memory::RecomputeGuard guard;
  std::future<void> freed;
  for (int round = 0; round < 50; ++round) {
    tare::Tensors made{weight};
    while (made.size() < 20) made.push_back(made.back().tanh().exp().exp() / 9);
    freed = std::async(std::launch::async, [handed = std::move(made)]() mutable { handed.clear(); });
  }
  freed.get();
  CHECK(sim.allocated() == 16_KiB);
}

TEST_CASE("tensors in static storage outlive main, graphs and recompute log and all") {
  const memory::RecomputeGuard guard;
  const tare::Device device(kSim, 4);
  const std::size_t before = memory::allocated(device);
  kept_until_exit.push_back(
      tare::checkpoint([](const Tensor& x) { return x.exp(); }, tare::ones(9, device).requires_grad_().sin()).tanh());
  CHECK(memory::allocated(device) == before + 3 * 512);
}

TEST_CASE("a hundred thousand steps hold the host's memory flat", "[linux]") {
  std::optional<memory::RecomputeGuard> guard;
  if (GENERATE(false, true)) guard.emplace();
  nn::Sequential model{nn::Linear(2, 4), nn::Tanh(), nn::Linear(4, 2)};
  model.to(kSim);
  tare::optim::Adam optimizer(model.parameters());
  Tensor total = tare::zeros({}, kSim);
  const auto train = [&](int steps) {
    for (int step = 0; step < steps; ++step) {
      const Tensor x = tare::randn({4, 2}).to(kSim);
      optimizer.zero_grad();
      const Tensor loss = tare::mse_loss(model(x), x);
      loss.backward();
      optimizer.step();
      total = total + loss.detach();
    }
    return std::pair(resident_bytes(), memory::allocated(kSim));
  };
  const auto [resident, allocated] = train(2000);
#if defined(TARE_ASAN) || defined(__SANITIZE_THREAD__)
  // A sanitizer holds on to what is freed.
  CHECK(train(100).second == allocated);
  static_cast<void>(resident);
#else
  const auto [later, still_allocated] = train(100'000);
  CHECK(still_allocated == allocated);
  // Eight bytes a step would come to more.
  CHECK(later < resident + 512_KiB);
#endif
}
