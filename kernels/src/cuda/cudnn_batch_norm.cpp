#include "kernels/src/cuda/descriptors.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"

namespace tare::detail::cudnn {

bool batch_norm(Device device, const BatchNormalize& norm, void* out) {
  const auto described = BatchNormDescriptors::of(norm);
  if (!described) return false;
  const Session<Library> session(device);
  cudnnTensorDescriptor_t images = described->images.get();
  if (!norm.training) {
    return accepted(cudnnBatchNormalizationForwardInference(
                        session.handle(), CUDNN_BATCHNORM_SPATIAL, Factor(1).as(norm.dtype), Factor(0).as(norm.dtype),
                        images, norm.in, images, out, described->per_channel.get(), norm.weight, norm.bias,
                        norm.running_mean, norm.running_var, norm.eps),
                    "cudnnBatchNormalizationForwardInference");
  }
  // What cuDNN calls the saved inverse variance is 1 / sqrt(variance + eps).
  return accepted(cudnnBatchNormalizationForwardTraining(
                      session.handle(), CUDNN_BATCHNORM_SPATIAL, Factor(1).as(norm.dtype), Factor(0).as(norm.dtype),
                      images, norm.in, images, out, described->per_channel.get(), norm.weight, norm.bias, norm.momentum,
                      norm.running_mean, norm.running_var, norm.eps, norm.mean, norm.rstd),
                  "cudnnBatchNormalizationForwardTraining");
}

bool batch_norm_backward(Device device, const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                         void* grad_bias) {
  const auto described = BatchNormDescriptors::of(norm);
  // cuDNN has no derivative for eval.
  if (!described || !norm.training) return false;
  const Factor one(1);
  const Factor zero(0);
  cudnnTensorDescriptor_t images = described->images.get();
  return accepted(
      cudnnBatchNormalizationBackward(Session<Library>(device).handle(), CUDNN_BATCHNORM_SPATIAL, one.as(norm.dtype),
                                      zero.as(norm.dtype), one.as(norm.dtype), zero.as(norm.dtype), images, norm.in,
                                      images, grad, images, grad_in, described->per_channel.get(), norm.weight,
                                      grad_weight, grad_bias, norm.eps, norm.mean, norm.rstd),
      "cudnnBatchNormalizationBackward");
}

}  // namespace tare::detail::cudnn
