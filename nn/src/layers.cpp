#include <cmath>

#include <tare/autograd/factories.hpp>
#include <tare/autograd/functional.hpp>
#include <tare/nn/layers.hpp>

#include "base/internal/fail.hpp"
#include "base/internal/op_scope.hpp"
#include "nn/internal/module_state.hpp"
#include "tensor/internal/launch.hpp"

namespace tare::nn {
namespace {

using detail::fail;
using detail::OpScope;
using detail::ResetScope;

/// Uniform within 1 / sqrt(fan-in), which is what PyTorch's Kaiming initialisation with a = sqrt(5) comes to.
void reset_uniformly(const Tensor& weight, const Tensor& bias) {
  const ResetScope scope(weight);
  const std::int64_t fan_in = weight.numel() == 0 ? 0 : weight.numel() / weight.size(0);
  const double bound = fan_in == 0 ? 0 : 1 / std::sqrt(static_cast<double>(fan_in));
  weight.uniform_(-bound, bound);
  if (bias.defined()) bias.uniform_(-bound, bound);
}

void fill_if_defined(const Tensor& tensor, int value) {
  const ResetScope scope(tensor);
  if (tensor.defined()) tensor.fill_(value);
}

/// [channels, other channels / groups, then the kernel along each of `dims` sides].
Shape filter_sizes(std::int64_t channels, std::int64_t others, std::int64_t groups, const Shape& kernel_size,
                   std::size_t dims) {
  if (groups < 1 || channels % groups != 0 || others % groups != 0) {
    fail("groups is {}, but must be positive and divide both {} and {} channels", groups, others, channels);
  }
  if (kernel_size.empty() || kernel_size.size() > dims)
    fail("the kernel size is {}; give one number, or one for each side", kernel_size);
  Shape sizes{channels, others / groups, kernel_size.front(), kernel_size.back()};
  sizes.resize(2 + dims);
  return sizes;
}

std::string filter_settings(std::int64_t in, std::int64_t out, const Shape& kernel_size, const Shape& stride) {
  return fmt::format("{}, {}, kernel_size={}, stride={}", in, out, to_string(kernel_size), to_string(stride));
}

}  // namespace

Linear::Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options, CallSite site)
    : LayerOf("Linear", fmt::format("in_features={}, out_features={}, bias={}", in_features, out_features,
                                    options.bias ? "True" : "False")) {
  const OpScope scope("Linear", site);
  weight = add_parameter("weight", empty({out_features, in_features}));
  if (options.bias) bias = add_parameter("bias", empty(out_features));
  Linear::reset_parameters();
}

void Linear::reset_parameters() { reset_uniformly(weight, bias); }
Tensor Linear::compute(const Tensor& x) const { return linear(x, weight, bias); }

Conv2d::Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
               const Conv2dOptions& options, CallSite site)
    : LayerOf("Conv2d", filter_settings(in_channels, out_channels, kernel_size, options.stride)), options_(options) {
  const OpScope scope("Conv2d", site);
  weight = add_parameter("weight", empty(filter_sizes(out_channels, in_channels, options.groups, kernel_size, 2)));
  if (options.bias) bias = add_parameter("bias", empty(out_channels));
  Conv2d::reset_parameters();
}

void Conv2d::reset_parameters() { reset_uniformly(weight, bias); }

Tensor Conv2d::compute(const Tensor& x) const {
  return conv2d(x, weight, bias, options_.stride, options_.padding, options_.dilation, options_.groups);
}

Conv1d::Conv1d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
               const Conv1dOptions& options, CallSite site)
    : LayerOf("Conv1d", filter_settings(in_channels, out_channels, kernel_size, options.stride)), options_(options) {
  const OpScope scope("Conv1d", site);
  weight = add_parameter("weight", empty(filter_sizes(out_channels, in_channels, options.groups, kernel_size, 1)));
  if (options.bias) bias = add_parameter("bias", empty(out_channels));
  Conv1d::reset_parameters();
}

void Conv1d::reset_parameters() { reset_uniformly(weight, bias); }

Tensor Conv1d::compute(const Tensor& x) const {
  return conv1d(x, weight, bias, options_.stride, options_.padding, options_.dilation, options_.groups);
}

ConvTranspose2d::ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
                                 const ConvTranspose2dOptions& options, CallSite site)
    : LayerOf("ConvTranspose2d", filter_settings(in_channels, out_channels, kernel_size, options.stride)),
      options_(options) {
  const OpScope scope("ConvTranspose2d", site);
  weight = add_parameter("weight", empty(filter_sizes(in_channels, out_channels, options.groups, kernel_size, 2)));
  if (options.bias) bias = add_parameter("bias", empty(out_channels));
  ConvTranspose2d::reset_parameters();
}

void ConvTranspose2d::reset_parameters() { reset_uniformly(weight, bias); }

Tensor ConvTranspose2d::compute(const Tensor& x) const {
  return conv_transpose2d(x, weight, bias, options_.stride, options_.padding, options_.output_padding, options_.groups,
                          options_.dilation);
}

Embedding::Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingOptions& options,
                     CallSite site)
    : LayerOf("Embedding", fmt::format("{}, {}", num_embeddings, embedding_dim)) {
  const OpScope scope("Embedding", site);
  weight = add_parameter("weight", empty({num_embeddings, embedding_dim}));
  if (const auto row = options.padding_idx) {
    if (*row < -num_embeddings || *row >= num_embeddings) {
      fail("padding_idx is {}, but must be one of the {} rows", *row, num_embeddings);
    }
    padding_row_ = *row < 0 ? *row + num_embeddings : *row;
  }
  Embedding::reset_parameters();
}

void Embedding::reset_parameters() {
  const ResetScope scope(weight);
  weight.normal_();
  if (padding_row_ >= 0) weight[padding_row_].zero_();
}

Tensor Embedding::compute(const Tensor& x) const { return embedding(weight, x, padding_row_); }

LayerNorm::LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options, CallSite site)
    : LayerOf("LayerNorm", to_string(normalized_shape)), shape_(normalized_shape), eps_(options.eps) {
  const OpScope scope("LayerNorm", site);
  if (options.elementwise_affine) weight = add_parameter("weight", ones(shape_));
  if (options.elementwise_affine && options.bias) bias = add_parameter("bias", zeros(shape_));
}

void LayerNorm::reset_parameters() {
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

Tensor LayerNorm::compute(const Tensor& x) const { return layer_norm(x, shape_, weight, bias, eps_); }

GroupNorm::GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const GroupNormOptions& options, CallSite site)
    : LayerOf("GroupNorm", fmt::format("{}, {}", num_groups, num_channels)), groups_(num_groups), eps_(options.eps) {
  const OpScope scope("GroupNorm", site);
  if (num_groups < 1 || num_channels % num_groups != 0)
    fail("num_groups is {}, but must be positive and divide the {} channels", num_groups, num_channels);
  if (options.affine) weight = add_parameter("weight", ones(num_channels));
  if (options.affine) bias = add_parameter("bias", zeros(num_channels));
}

void GroupNorm::reset_parameters() {
  fill_if_defined(weight, 1);
  fill_if_defined(bias, 0);
}

Tensor GroupNorm::compute(const Tensor& x) const { return group_norm(x, groups_, weight, bias, eps_); }

template <int SpatialDims>
BatchNorm<SpatialDims>::BatchNorm(std::int64_t num_features, const BatchNormOptions& options, CallSite site)
    : detail::LayerOf<BatchNorm>(SpatialDims == 1 ? "BatchNorm1d" : "BatchNorm2d", std::to_string(num_features)),
      options_(options) {
  const OpScope scope("BatchNorm", site);
  if (options.affine) {
    weight = this->add_parameter("weight", ones(num_features));
    bias = this->add_parameter("bias", zeros(num_features));
  }
  if (options.track_running_stats) {
    running_mean = this->add_buffer("running_mean", zeros(num_features));
    running_var = this->add_buffer("running_var", ones(num_features));
    num_batches_tracked = this->add_buffer("num_batches_tracked", zeros({}, kInt64));
  }
}

template <int SpatialDims>
void BatchNorm<SpatialDims>::reset_parameters() {
  for (const Tensor* one : {&weight, &running_var}) fill_if_defined(*one, 1);
  for (const Tensor* zero : {&bias, &running_mean, &num_batches_tracked}) fill_if_defined(*zero, 0);
}

template <int SpatialDims>
Tensor BatchNorm<SpatialDims>::compute(const Tensor& x) const {
  const OpScope scope("batch_norm", {});
  if (x.dim() != SpatialDims + 2 && !(SpatialDims == 1 && x.dim() == 2)) {
    fail("the input has the shape {}, but must have {} dims", x.sizes(), SpatialDims == 1 ? "2 or 3" : "4");
  }
  const bool updates = this->is_training() && options_.track_running_stats;
  const double momentum =
      options_.momentum || !updates ? options_.momentum.value_or(0) : 1 / (num_batches_tracked.item<double>() + 1);
  Tensor result = batch_norm(x, weight, bias, running_mean, running_var,
                             this->is_training() || !options_.track_running_stats, momentum, options_.eps);
  if (updates && !detail::thread_state().is_rerun) num_batches_tracked += 1;
  return result;
}

template class BatchNorm<1>;
template class BatchNorm<2>;

}  // namespace tare::nn
