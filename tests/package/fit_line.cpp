#include <cmath>

#include <tare/tare.hpp>

#if __has_include(<torch/torch.h>) && !defined(__clang_analyzer__)
#error "tare::tare alone must put no torch/ on the include path"
#endif

int main() {
  const tare::Tensor x = tare::randn({64, 1});
  const tare::nn::Linear line(1, 1);
  tare::optim::SGD optimizer(line.parameters(), 0.1);
  for (int step = 0; step < 200; ++step) {
    optimizer.zero_grad();
    tare::mse_loss(line(x), 3 * x + 1).backward();
    optimizer.step();
  }
  return std::abs(line.weight.item<double>() - 3) < 1e-3 ? 0 : 1;
}
