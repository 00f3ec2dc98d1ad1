// Prints what a batch norm has recorded after one batch in a checkpoint, which runs its forward twice.
#include <iostream>

#include <torch/torch.h>

int main() {
  torch::nn::BatchNorm1d norm(1);
  const torch::Tensor batch = torch::tensor({1.0F, 3.0F}).view({2, 1});
  tare::checkpoint([&](const torch::Tensor& x) { return norm(x); }, batch).sum().backward();
  std::cout << "batches " << norm->num_batches_tracked.item<std::int64_t>() << ", mean "
            << norm->running_mean.item<float>() << '\n';
}
