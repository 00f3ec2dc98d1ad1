#include <deque>

#include "kernels/src/cuda/cuda_backend.hpp"
#include "kernels/src/cuda/launcher.cuh"

namespace tare::detail {

Backend& cuda_backend(Device device) {
  static auto* const backends = [] {
    auto* all = new std::deque<CudaBackend<CudaLauncher>>;
    for (int index = 0; index < Device::kMaxPerType; ++index) all->emplace_back(Device(kCUDA, index));
    return all;
  }();
  return (*backends)[device.index()];
}

}  // namespace tare::detail
