#include "lesson.hpp"

int main() {
  Device gpu = lesson::gpu(644_MiB);
  nn::Sequential model{nn::Conv2d(3, 32, 3, {.padding = 1}), nn::ReLU(),
                       nn::Conv2d(32, 32, 1), nn::ReLU(),
                       nn::Conv2d(32, 1, 1)};
  model.to(gpu);
  model.eval();

  std::vector<Tensor> results;
  for (int image = 0; image < 40; ++image) {
    Tensor output = model(tare::rand({1, 3, 300, 300}).to(gpu));
    results.push_back(output.cpu());
    output.reset();
    memory::empty_cache();
    memory::mark_step();
  }
}
