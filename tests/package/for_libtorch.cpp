#include <torch/script.h>
#include <torch/torch.h>

int main() { return torch::nn::Linear(2, 3)(torch::ones({4, 2})).size(1) == 3 ? 0 : 1; }
