#include <deque>

#include "kernels/src/cuda/launcher.cuh"
#include "kernels/src/gpu/gpu_backend.hpp"

namespace tare::detail {
namespace {

class CudaBackend final : public gpu::GpuBackend<CudaLauncher> {
 public:
  using GpuBackend::GpuBackend;

  void matmul(const Matmul& product) override {
    if (product.dtype == kInt64) return gpu::multiply_integers(launcher(), product);
    cublas::multiply(device_, product);
  }

  void convolve(const Convolve& job) override {
    if (cudnn::convolve(device_, job)) {
      if (job.bias != nullptr) map(gpu::bias_addition(job));
    } else if (job.conv.channels_last) {
      convolve_in_other_format(*this, allocator_of(device_), current_stream_id(device_), job,
                               [this](const Convolve& other) { convolve(other); });
    } else {
      throw_error("cuDNN has no algorithm for this convolution; try smaller images, padding or dilation");
    }
  }

  bool batch_norm(const BatchNormalize& norm, void* out) override { return cudnn::batch_norm(device_, norm, out); }

  bool batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                           void* grad_bias) override {
    return cudnn::batch_norm_backward(device_, norm, grad, grad_in, grad_weight, grad_bias);
  }
};

}  // namespace

Backend& cuda_backend(Device device) {
  static auto* const backends = [] {
    auto* all = new std::deque<CudaBackend>;
    for (int index = 0; index < Device::kMaxPerType; ++index) all->emplace_back(Device(kCUDA, index));
    return all;
  }();
  return (*backends)[device.index()];
}

}  // namespace tare::detail
