// The work that goes to CUB, cuBLAS and cuDNN, on the device's current stream. A function that returns false has done
// nothing, because the library cannot express the job.
#pragma once

#include "kernels/internal/backend.hpp"

namespace tare::detail {

void sort_pairs(Device device, std::int64_t count, const std::int64_t* keys, const std::int64_t* values,
                std::int64_t* sorted_keys, std::int64_t* sorted_values);

namespace cublas {

/// It may refuse a bias, but nothing else.
bool multiply(Device device, const Matmul& product);

}  // namespace cublas

namespace cudnn {

/// Without the bias. It may refuse channels last, but nothing else.
bool convolve(Device device, const Convolve& job);
bool batch_norm(Device device, const BatchNormalize& norm, void* out);
bool batch_norm_backward(Device device, const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                         void* grad_bias);
/// Defined only in a build with cuDNN's front end.
bool attend(Device device, const FusedAttention& job, std::span<void* const> operands);

}  // namespace cudnn
}  // namespace tare::detail
