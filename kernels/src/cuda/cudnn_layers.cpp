#include "kernels/src/cuda/descriptors.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"

namespace tare::detail::cudnn {

bool average_pool(Device device, const Pooling& pool, const void* in, void* out) {
  const auto described = AveragePoolDescriptors::of(pool);
  return described && accepted(cudnnPoolingForward(Session<Library>(device).handle(), described->window.get(),
                                                   Factor(1).as(pool.dtype), described->in.get(), in,
                                                   Factor(0).as(pool.dtype), described->out.get(), out),
                               "cudnnPoolingForward");
}

bool average_pool_backward(Device device, const Pooling& pool, const void* grad, void* out) {
  const auto described = AveragePoolDescriptors::of(pool);
  // An average's derivative does not depend on its input or output, so buffers of their shapes stand in for them.
  return described &&
         accepted(cudnnPoolingBackward(Session<Library>(device).handle(), described->window.get(),
                                       Factor(1).as(pool.dtype), described->out.get(), grad, described->out.get(), grad,
                                       described->in.get(), out, Factor(0).as(pool.dtype), described->in.get(), out),
                  "cudnnPoolingBackward");
}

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
