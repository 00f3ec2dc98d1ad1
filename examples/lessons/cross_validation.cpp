// I reassign the model every fold. Why does memory grow?
//
// Reassigning drops one handle, and a model goes only with its last. A kept loss owns its graph, even after
// backward(); the graph owns the parameters, and they their gradients. A kept optimizer owns them too, with its state,
// and so does a scheduler: in Python often through a cycle that waits for gc.collect(). Out-of-fold predictions stay
// on the device. And `model = make_model()` builds the new one while the old is still there.
//
// Moving the old model to the cpu seems to help, because the parameters move in place, for every owner at once. The
// leak has only moved to the host.
//
// Fix: keep loss.item(), move predictions to the cpu, and let model, optimizer and scheduler end with their fold.
#include "lesson.hpp"

namespace {

enum class Mistake { None, KeepLoss, KeepLossButMoveModel, KeepScheduler, LeavePredictions };

nn::Sequential make_model(tare::Device device) {
  nn::Sequential model{nn::Linear(1024, 2048), nn::ReLU(), nn::Linear(2048, 1024)};  // 16 MiB
  model.to(device);
  return model;
}

// lab: from here
struct Results {
  std::vector<Tensor> losses, predictions;
  std::vector<tare::optim::StepLR> schedules;
  std::vector<double> scores;
};

void run_fold(tare::Device device, Mistake mistake, Results& results) {
  nn::Sequential model = make_model(device);
  tare::optim::Adam optimizer(model.parameters());
  const tare::optim::StepLR schedule(optimizer, 10);
  const Tensor x = tare::randn({256, 1024}, device);
  const Tensor loss = (model(x) - x).square().mean();
  loss.backward();
  optimizer.step();

  results.scores.push_back(loss.item<double>());  // Only a number.
  if (mistake == Mistake::KeepLoss || mistake == Mistake::KeepLossButMoveModel) results.losses.push_back(loss);
  if (mistake == Mistake::KeepScheduler) results.schedules.push_back(schedule);
  const tare::NoGradGuard no_grad;
  results.predictions.push_back(mistake == Mistake::LeavePredictions ? model(x) : model(x).cpu());
  if (mistake == Mistake::KeepLossButMoveModel) model.to(tare::kCPU);
}
// lab: to here

void compare_mistakes(tare::Device device) {
  const auto left_by = [&](Mistake mistake) {
    Results results;
    run_fold(device, mistake, results);
    return memory::allocated(device);
  };
  lesson::show("one fold leaves, with a kept loss", left_by(Mistake::KeepLoss));
  lesson::show("with a kept loss, after moving the model to the cpu", left_by(Mistake::KeepLossButMoveModel));
  lesson::show("with a kept scheduler", left_by(Mistake::KeepScheduler));
  lesson::show("with predictions on the device", left_by(Mistake::LeavePredictions));

  nn::Sequential model = make_model(device);
  memory::reset_peak(device);
  model = make_model(device);
  lesson::show("reassigning a model of 16 MiB peaks at", memory::max_allocated(device));
}

}  // namespace

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 192_MiB);
  if (!fixed) compare_mistakes(device);
  Results results;
  for (int fold = 1; fold <= 5; ++fold) {
    run_fold(device, fixed ? Mistake::None : Mistake::KeepLoss, results);
    memory::mark_step("fold " + std::to_string(fold));
  }
  return 0;
}
