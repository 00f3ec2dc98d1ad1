// The ops of neural networks, with libtorch's names and argument order. An optional tensor is left out with {}.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <tare/autograd/tensor.hpp>

namespace tare {

Tensor leaky_relu(const Tensor& x, double negative_slope = 0.01, CallSite site = {});
Tensor& leaky_relu_(const Tensor& x, double negative_slope = 0.01, CallSite site = {});
inline Tensor& relu_(const Tensor& x, CallSite site = {}) { return x.relu_(site); }
/// `approximate` is "none" or "tanh".
Tensor gelu(const Tensor& x, std::string_view approximate = "none", CallSite site = {});
Tensor silu(const Tensor& x, CallSite site = {});
Tensor dropout(const Tensor& x, double p, bool train, CallSite site = {});

/// x weight^T + bias.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, CallSite site = {});
/// bias + a b.
Tensor addmm(const Tensor& bias, const Tensor& a, const Tensor& b, CallSite site = {});
/// The rows of `weight` at `indices`. The row `padding_idx` gets no gradient; -1 means none.
Tensor embedding(const Tensor& weight, const Tensor& indices, std::int64_t padding_idx = -1, CallSite site = {});

// Images are [batch, channels, rows, columns], or one image without the batch. An option is one number or two.
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {}, const Shape& stride = 1,
              const Shape& padding = 0, const Shape& dilation = 1, std::int64_t groups = 1, CallSite site = {});
/// An empty stride means the kernel's size.
Tensor max_pool2d(const Tensor& x, const Shape& kernel_size, const Shape& stride = {}, const Shape& padding = 0,
                  const Shape& dilation = 1, bool ceil_mode = false, CallSite site = {});
Tensor avg_pool2d(const Tensor& x, const Shape& kernel_size, const Shape& stride = {}, const Shape& padding = 0,
                  bool ceil_mode = false, bool count_include_pad = true,
                  std::optional<std::int64_t> divisor_override = {}, CallSite site = {});
Tensor adaptive_avg_pool2d(const Tensor& x, const Shape& output_size, CallSite site = {});
ValuesAndIndices adaptive_max_pool2d(const Tensor& x, const Shape& output_size, CallSite site = {});

Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5, CallSite site = {});
/// In training it updates the running statistics in place. The last flag is libtorch's, and changes nothing.
Tensor batch_norm(const Tensor& x, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                  const Tensor& running_var, bool training, double momentum = 0.1, double eps = 1e-5,
                  bool cudnn_enabled = true, CallSite site = {});

enum class Reduction : std::uint8_t { None, Mean, Sum };

Tensor mse_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean, CallSite site = {});
Tensor l1_loss(const Tensor& x, const Tensor& target, Reduction reduction = Reduction::Mean, CallSite site = {});
Tensor binary_cross_entropy_with_logits(const Tensor& x, const Tensor& target, const Tensor& weight = {},
                                        const Tensor& pos_weight = {}, Reduction reduction = Reduction::Mean,
                                        CallSite site = {});
/// Log-probabilities [batch, classes, ...] or [classes], against a class for each.
Tensor nll_loss(const Tensor& x, const Tensor& target, const Tensor& weight = {}, Reduction reduction = Reduction::Mean,
                std::int64_t ignore_index = -100, CallSite site = {});
/// Logits against classes, or against probabilities of the same shape.
Tensor cross_entropy_loss(const Tensor& x, const Tensor& target, const Tensor& weight = {},
                          Reduction reduction = Reduction::Mean, std::int64_t ignore_index = -100,
                          double label_smoothing = 0, CallSite site = {});

}  // namespace tare
