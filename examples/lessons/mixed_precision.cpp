// Does mixed precision halve my memory?
//
// No. Under autocast, products give bfloat16, so the activations that they and the activation functions save do halve.
// But layer norm, softmax and the loss still work in float32. The weights, their gradients and Adam's state stay in
// float32 too, or small updates would be rounded away. And the weights cost more than before: the forward makes a
// bfloat16 copy of each, which the graph saves. So autocast pays when the activations are large beside the model.
//
// Fix: run the forward under an AutocastGuard, and end that before backward(). With float16, add a GradScaler.
#include "lesson.hpp"

int main(int argc, char** argv) {
  const auto [device, fixed] = lesson::start(argc, argv, 160_MiB);
  nn::Sequential model;
  for (int block = 0; block < 4; ++block)
    model.push_back(nn::Sequential{nn::LayerNorm(256), nn::Linear(256, 1024), nn::GELU(), nn::Linear(1024, 256)});
  model.to(device);  // 8 MiB
  // lab: from here
  tare::optim::Adam optimizer(model.parameters());
  for (const std::int64_t batch : {16, 1024, 4096}) {
    optimizer.zero_grad();
    const std::size_t before = memory::allocated(device);
    Tensor loss;
    {
      const tare::AutocastGuard autocast(tare::kBFloat16, fixed);
      loss = model(tare::randn({batch, 256}, device)).square().mean();
    }
    lesson::show("the graph of a batch of " + std::to_string(batch), memory::allocated(device) - before);
    memory::mark_step("forward");
    loss.backward();
    optimizer.step();
  }
  // lab: to here
  return 0;
}
