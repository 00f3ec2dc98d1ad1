#include "kernels/src/cuda/descriptors.hpp"

#include <algorithm>

#include "base/internal/fail.hpp"

namespace tare::detail::cudnn {
namespace {

template <class Struct>
Descriptor<Struct> create(cudnnStatus_t (*make)(Struct**), cudnnStatus_t (*destroy)(Struct*)) {
  Struct* descriptor = nullptr;
  check(make(&descriptor), "creating a descriptor");
  return {descriptor, destroy};
}

cudnnDataType_t type_of(Dtype dtype) {
  return by_precision(dtype, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE, CUDNN_DATA_HALF, CUDNN_DATA_BFLOAT16);
}
cudnnTensorFormat_t format_of(bool channels_last) { return channels_last ? CUDNN_TENSOR_NHWC : CUDNN_TENSOR_NCHW; }

Descriptor<cudnnTensorStruct> describe(Dtype dtype, bool channels_last, std::int64_t batch, std::int64_t channels,
                                       std::int64_t rows, std::int64_t columns) {
  auto tensor = create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
  check(cudnnSetTensor4dDescriptor(tensor.get(), format_of(channels_last), type_of(dtype), batch, channels, rows,
                                   columns),
        "cudnnSetTensor4dDescriptor");
  return tensor;
}

Descriptor<cudnnTensorStruct> describe(const Convolution& plan, std::int64_t channels, std::int64_t Window::*side) {
  return describe(plan.dtype, plan.channels_last, plan.batch, channels, plan.rows.*side, plan.columns.*side);
}

}  // namespace

void check(cudnnStatus_t status, const char* call) {
  if (status == CUDNN_STATUS_SUCCESS) return;
  cudaGetLastError();
  fail("{} failed: {}; CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr shows cuDNN's reason", call,
       cudnnGetErrorString(status));
}

bool accepted(cudnnStatus_t status, const char* call) {
  if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) return false;
  check(status, call);
  return true;
}

ConvolutionDescriptors::ConvolutionDescriptors(const Convolution& conv, bool allow_tf32)
    : image(describe(conv, conv.in_channels, &Window::input)),
      weight(create(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor)),
      features(describe(conv, conv.out_channels, &Window::output)),
      sliding(create(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor)) {
  check(cudnnSetFilter4dDescriptor(weight.get(), type_of(conv.dtype), format_of(conv.channels_last), conv.out_channels,
                                   conv.in_channels / conv.groups, conv.rows.kernel, conv.columns.kernel),
        "cudnnSetFilter4dDescriptor");
  check(cudnnSetConvolution2dDescriptor(sliding.get(), conv.rows.padding, conv.columns.padding, conv.rows.stride,
                                        conv.columns.stride, conv.rows.dilation, conv.columns.dilation,
                                        CUDNN_CROSS_CORRELATION, type_of(arithmetic_dtype(conv.dtype))),
        "cudnnSetConvolution2dDescriptor");
  check(cudnnSetConvolutionGroupCount(sliding.get(), conv.groups), "cudnnSetConvolutionGroupCount");
  // The default lets cuDNN use TF32, but for half inputs the tensor cores must be asked for.
  const bool full_float32 = conv.dtype == kFloat32 && !allow_tf32;
  const cudnnMathType_t math = is_half(conv.dtype) ? CUDNN_TENSOR_OP_MATH
                               : full_float32      ? CUDNN_FMA_MATH
                                                   : CUDNN_DEFAULT_MATH;
  check(cudnnSetConvolutionMathType(sliding.get(), math), "cudnnSetConvolutionMathType");
}

std::int64_t images_per_call(const Convolution& conv) {
  const std::int64_t weights = conv.out_channels * conv.taps();
  const std::int64_t larger = std::max(conv.in_channels * conv.rows.input * conv.columns.input,
                                       conv.out_channels * conv.rows.output * conv.columns.output);
  return weights > kMostElements ? 0 : std::min(conv.batch, kMostElements / larger);
}

std::optional<BatchNormDescriptors> BatchNormDescriptors::of(const BatchNormalize& norm) {
  // Beyond this batch size some of cuDNN's kernels exceed the size of a grid.
  constexpr std::int64_t kLargestBatch = 65535;
  if (norm.batch > kLargestBatch || norm.batch * norm.channels * norm.pixels > kMostElements ||
      !(norm.eps >= CUDNN_BN_MIN_EPSILON))
    return {};
  if (norm.dtype == kBFloat16) return {};  // cuDNN documents its batch norm for float16 alone.
  // The modes compute the same. These are PyTorch's choices, which are the fast ones.
  const cudnnBatchNormMode_t mode = norm.pixels == 1                      ? CUDNN_BATCHNORM_PER_ACTIVATION
                                    : norm.channels_last && norm.training ? CUDNN_BATCHNORM_SPATIAL_PERSISTENT
                                                                          : CUDNN_BATCHNORM_SPATIAL;
  BatchNormDescriptors result{describe(norm.dtype, norm.channels_last, norm.batch, norm.channels, norm.pixels, 1),
                              create(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor), mode};
  check(cudnnDeriveBNTensorDescriptor(result.per_channel.get(), result.images.get(), mode),
        "cudnnDeriveBNTensorDescriptor");
  return result;
}

}  // namespace tare::detail::cudnn
