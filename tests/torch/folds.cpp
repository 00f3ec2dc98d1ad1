// Cross-validation that keeps each fold's loss, and with it the fold's model. On a small GPU it runs out of memory.
#include <iostream>

#include <c10/cuda/CUDACachingAllocator.h>
#include <torch/torch.h>

int main() try {
  const torch::Device device(torch::cuda::is_available() ? torch::kCUDA : torch::kCPU);
  std::vector<torch::Tensor> losses;
  for (int fold = 0; fold < 40; ++fold) {
    torch::nn::Sequential model(torch::nn::Linear(512, 512), torch::nn::ReLU(), torch::nn::Linear(512, 1));
    model->to(device);
    torch::optim::Adam optimizer(model->parameters());
    torch::Tensor loss;
    for (int step = 0; step < 3; ++step) {
      optimizer.zero_grad();
      loss = torch::nn::MSELoss()(model->forward(torch::randn({8, 512}).cuda()), torch::ones({8, 1}, "cuda"));
      loss.backward();
      optimizer.step();
    }
    losses.push_back(loss);
    c10::cuda::CUDACachingAllocator::emptyCache();
  }
} catch (const c10::OutOfMemoryError& error) {
  std::cout << error.what() << '\n';
  const auto bytes = c10::cuda::CUDACachingAllocator::getDeviceStats(0).allocated_bytes[0];
  std::cout << "allocated now " << bytes.current << ", at most " << (bytes.peak >> 20) << " MiB\n";
}
