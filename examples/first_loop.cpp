// A first training loop: a small network learns which points lie inside a ring.
#include <iostream>

#include <tare/tare.hpp>

namespace nn = tare::nn;
using tare::Tensor;

int main() {
  // Without a GPU, a simulated one behaves the same.
  const tare::Device device = tare::cuda::is_available() ? tare::kCUDA : tare::kSim;

  const Tensor points = tare::rand({2000, 2}) * 4 - 2;
  const Tensor radius = points.norm(2, 1);
  const Tensor labels = ((radius > 0.8) & (radius < 1.6)).to(tare::kInt64);
  const tare::data::DataLoader loader(tare::data::TensorDataset(points.slice(0, 0, 1600), labels.slice(0, 0, 1600)),
                                      {.batch_size = 64, .shuffle = true});

  nn::Sequential model{nn::Linear(2, 32), nn::ReLU(), nn::Linear(32, 32), nn::ReLU(), nn::Linear(32, 2)};
  model.to(device);
  tare::optim::Adam optimizer(model.parameters(), 0.01);

  for (int epoch = 1; epoch <= 20; ++epoch) {
    double total = 0;
    for (const auto& [x, y] : loader) {
      optimizer.zero_grad();
      const Tensor loss = tare::cross_entropy_loss(model(x.to(device)), y.to(device));
      loss.backward();
      optimizer.step();
      total += loss.item<double>();  // A number. Adding up the tensors would keep each one's graph.
    }
    std::cout << "epoch " << epoch << ": loss " << total / loader.size() << '\n';
  }

  const tare::NoGradGuard no_grad;
  const Tensor guesses = model(points.slice(0, 1600).to(device)).argmax(1).cpu();
  std::cout << "accuracy on new points: " << (guesses == labels.slice(0, 1600)).to(tare::kFloat32).mean().item()
            << "\n\n"
            << tare::memory::explain(device) << '\n';
}
