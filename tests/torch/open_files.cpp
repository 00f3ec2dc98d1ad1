// usage: open_files mnist FOLDER, or open_files tensor FILE. It prints what it has read, or the error.
#include <iostream>

#include <torch/torch.h>

int main(int argc, char** argv) try {
  const std::vector<std::string> args(argv, argv + argc);
  torch::Tensor tensor;
  if (args.at(1) == "mnist") {
    torch::data::datasets::MNIST set(args.at(2), torch::data::datasets::MNIST::Mode::kTest);
    tensor = set.get(1).data + set.get(1).target;
  } else {
    torch::load(tensor, args.at(2));
  }
  std::cout << tensor << '\n';
} catch (const c10::Error& error) {
  std::cout << error.what() << '\n';
}
