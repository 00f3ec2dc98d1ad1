#include "lesson.hpp"

Tensor loss_of(const nn::Sequential& model, const Tensor& x) {
  return model(x).square().mean();
}

int main() {
  Device gpu = lesson::gpu(160_MiB);
  nn::Sequential model;
  for (int block = 0; block < 4; ++block) {
    model.push_back(nn::Sequential{nn::LayerNorm(256),
                                   nn::Linear(256, 1024), nn::GELU(),
                                   nn::Linear(1024, 256)});
  }
  model.to(gpu);  // 8 MiB
  optim::Adam optimizer(model.parameters());

  for (int batch : {16, 1024, 4096}) {
    optimizer.zero_grad();
    Tensor loss = loss_of(model, tare::randn({batch, 256}, gpu));
    memory::mark_step("batch of " + std::to_string(batch));
    loss.backward();
    optimizer.step();
  }
}
