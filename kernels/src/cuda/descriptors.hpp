// tare's plans as cuDNN's descriptors. Nothing here needs a device.
#pragma once

#include <memory>
#include <optional>

#include <cudnn.h>

#include "kernels/internal/backend.hpp"

namespace tare::detail::cudnn {

void check(cudnnStatus_t status, const char* call);

/// As check(), but false if cuDNN declined the job, which it does before it writes anything.
bool accepted(cudnnStatus_t status, const char* call);

/// For Session.
struct Library {
  using Handle = cudnnHandle_t;
  static bool try_create(Handle* handle) { return cudnnCreate(handle) == CUDNN_STATUS_SUCCESS; }
  static void create(Handle* handle) { check(cudnnCreate(handle), "cudnnCreate"); }
  static void bind(Handle handle, cudaStream_t stream) { check(cudnnSetStream(handle, stream), "cudnnSetStream"); }
};

template <class Struct>
using Descriptor = std::unique_ptr<Struct, cudnnStatus_t (*)(Struct*)>;

/// cuDNN counts a tensor's elements in an int.
inline constexpr std::int64_t kMostElements = INT32_MAX;

struct ConvolutionDescriptors {
  ConvolutionDescriptors(const Convolution& conv, bool allow_tf32);

  Descriptor<cudnnTensorStruct> image;
  Descriptor<cudnnFilterStruct> weight;
  Descriptor<cudnnTensorStruct> features;
  Descriptor<cudnnConvolutionStruct> sliding;
};

/// How many images cuDNN can take at once. It is 0 if one alone is too large.
std::int64_t images_per_call(const Convolution& conv);

struct BatchNormDescriptors {
  /// Nothing, if the job is beyond cuDNN's limits.
  static std::optional<BatchNormDescriptors> of(const BatchNormalize& norm);

  Descriptor<cudnnTensorStruct> images;
  Descriptor<cudnnTensorStruct> per_channel;
  cudnnBatchNormMode_t mode;
};

}  // namespace tare::detail::cudnn
