#include "kernels/src/cuda/descriptors.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"
#include "memory/internal/allocator.hpp"

namespace tare::detail::cudnn {
namespace {

constexpr cudnnBatchNormOps_t kNormAlone = CUDNN_BATCHNORM_OPS_BN;

/// The mode for training. The graph saves no reserve space of cuDNN's, so a mode that asks for some cannot be used.
cudnnBatchNormMode_t training_mode(cudnnHandle_t handle, const BatchNormDescriptors& described) {
  std::size_t reserve = 0;
  const cudnnStatus_t status = cudnnGetBatchNormalizationTrainingExReserveSpaceSize(
      handle, described.mode, kNormAlone, nullptr, described.images.get(), &reserve);
  return status == CUDNN_STATUS_SUCCESS && reserve == 0 ? described.mode : CUDNN_BATCHNORM_SPATIAL;
}

}  // namespace

bool batch_norm(Device device, const BatchNormalize& norm, void* out) {
  const auto described = BatchNormDescriptors::of(norm);
  if (!described) return false;
  const Session<Library> session(device);
  const Factor one(1);
  const Factor zero(0);
  cudnnTensorDescriptor_t images = described->images.get();
  cudnnTensorDescriptor_t per_channel = described->per_channel.get();
  if (!norm.training) {
    return accepted(
        cudnnBatchNormalizationForwardInference(session.handle(), described->mode, one.as(norm.dtype),
                                                zero.as(norm.dtype), images, norm.in, images, out, per_channel,
                                                norm.weight, norm.bias, norm.running_mean, norm.running_var, norm.eps),
        "cudnnBatchNormalizationForwardInference");
  }
  const cudnnBatchNormMode_t mode = training_mode(session.handle(), *described);
  std::size_t bytes = 0;
  if (!accepted(cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(session.handle(), mode, kNormAlone, images,
                                                                         images, images, per_channel, nullptr, &bytes),
                "sizing batch norm's workspace"))
    return false;
  const Workspace workspace(allocator_of(device), bytes, current_stream_id(device));
  // What cuDNN calls the saved inverse variance is 1 / sqrt(variance + eps).
  return accepted(
      cudnnBatchNormalizationForwardTrainingEx(
          session.handle(), mode, kNormAlone, one.as(norm.dtype), zero.as(norm.dtype), images, norm.in, nullptr,
          nullptr, images, out, per_channel, norm.weight, norm.bias, norm.momentum, norm.running_mean, norm.running_var,
          norm.eps, norm.mean, norm.rstd, nullptr, workspace.data(), bytes, nullptr, 0),
      "cudnnBatchNormalizationForwardTrainingEx");
}

bool batch_norm_backward(Device device, const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                         void* grad_bias) {
  const auto described = BatchNormDescriptors::of(norm);
  // cuDNN has no derivative for eval.
  if (!described || !norm.training) return false;
  const Session<Library> session(device);
  const Factor one(1);
  const Factor zero(0);
  cudnnTensorDescriptor_t images = described->images.get();
  cudnnTensorDescriptor_t per_channel = described->per_channel.get();
  const cudnnBatchNormMode_t mode = training_mode(session.handle(), *described);
  std::size_t bytes = 0;
  if (!accepted(
          cudnnGetBatchNormalizationBackwardExWorkspaceSize(session.handle(), mode, kNormAlone, images, images, images,
                                                            nullptr, images, per_channel, nullptr, &bytes),
          "sizing batch norm's workspace"))
    return false;
  const Workspace workspace(allocator_of(device), bytes, current_stream_id(device));
  return accepted(cudnnBatchNormalizationBackwardEx(
                      session.handle(), mode, kNormAlone, one.as(norm.dtype), zero.as(norm.dtype), one.as(norm.dtype),
                      zero.as(norm.dtype), images, norm.in, nullptr, nullptr, images, grad, nullptr, nullptr, images,
                      grad_in, per_channel, norm.weight, nullptr, grad_weight, grad_bias, norm.eps, norm.mean,
                      norm.rstd, nullptr, workspace.data(), bytes, nullptr, 0),
                  "cudnnBatchNormalizationBackwardEx");
}

}  // namespace tare::detail::cudnn
