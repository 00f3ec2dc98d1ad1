#include "lesson.hpp"

nn::Linear train(nn::Linear& model, optim::Adam& optimizer,
                 Device gpu) {
  nn::Linear best = model;
  for (int epoch = 0; epoch < 3; ++epoch) {
    optimizer.zero_grad();
    model(tare::randn({8, 2048}, gpu)).mean().backward();
    optimizer.step();
    if (epoch == 1) best = model.clone();  // It scored best.
    memory::mark_step("epoch");
  }
  return best;
}

int main() {
  Device gpu = lesson::gpu(128_MiB);
  nn::Linear model(2048, 2048, {.bias = false});
  model.to(gpu);  // 16 MiB
  optim::Adam optimizer(model.parameters());
  nn::Linear best = train(model, optimizer, gpu);
  model = best;
  memory::mark_step("the best model");

  tare::NoGradGuard no_grad;
  Tensor test_set = tare::randn({4096, 2048}, gpu);  // 32 MiB
  Tensor scores = model(test_set);
  memory::mark_step("tested");
}
