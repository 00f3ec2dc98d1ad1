// My model has 8 MiB of weights. Where does the rest of a training step's memory go?
//
// The forward saves activations, in proportion to the batch. backward() frees them as it goes, and leaves a gradient
// for each parameter. Adam's first step adds two more numbers for each, and keeps them. So the peak comes in the second
// step, where all four meet, if the last step's gradients are still there during the forward.
//
// Fix: call zero_grad() before the forward, not after it. It frees the gradients before the activations pile up.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 128_MiB);
  nn::Sequential model;
  for (int layer = 0; layer < 8; ++layer) {
    model.push_back(nn::Linear(512, 512, {.bias = false}));
    model.push_back(nn::Tanh());
  }
  model.to(device);
  // lab: from here
  tare::optim::Adam optimizer(model.parameters());
  memory::mark_step("model");
  for (int step = 0; step < 2; ++step) {
    if (fixed) optimizer.zero_grad();
    const Tensor loss = model(tare::randn({2048, 512}, device)).mean();
    memory::mark_step("forward");
    if (!fixed) optimizer.zero_grad();
    loss.backward();
    memory::mark_step("backward");
    optimizer.step();
    memory::mark_step("optimizer");
  }
  // lab: to here
  return 0;
}
