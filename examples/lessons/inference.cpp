// Batch size 1, results moved to the cpu, the output dropped, empty_cache() each step: why does it die after 25 images?
//
// The parameters require gradients, so every forward records a graph and saves its activations, eval() or not. The
// copy on the cpu keeps that history, and with it 22 MiB on the device. Dropping the output drops one handle of two,
// and empty_cache() can release only what is already free.
//
// Fix: run the forward under tare::NoGradGuard, which in Python is `with torch.no_grad():`.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 644_MiB);
  nn::Sequential model{nn::Conv2d(3, 32, 3, {.padding = 1}), nn::ReLU(), nn::Conv2d(32, 32, 1), nn::ReLU(),
                       nn::Conv2d(32, 1, 1)};
  model.to(device);
  // lab: from here
  model.eval();
  const tare::AutoGradMode mode(!fixed);  // When fixed, this is a NoGradGuard.
  std::vector<Tensor> results;
  for (int image = 0; image < 40; ++image) {
    Tensor output = model(tare::rand({1, 3, 300, 300}).to(device));
    results.push_back(output.cpu());
    output.reset();
    memory::empty_cache();
    memory::mark_step();
  }
  // lab: to here
  return 0;
}
