// With any one of these macros defined, this must not compile, and the error must say why.
#include <torch/script.h>

#ifdef DISTRIBUTED
#include <torch/csrc/distributed/c10d/ProcessGroupMPI.hpp>
#endif

#ifdef CUSTOM_OPERATOR
TORCH_LIBRARY(mine, library) { library.def("twice"); }
#endif

int main() {
#ifdef TORCHSCRIPT
  torch::jit::script::Module model = torch::jit::load("model.pt");
#endif
}
