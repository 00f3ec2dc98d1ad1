// Layers with parameters. Their names, defaults and initial values are PyTorch's.
#pragma once

#include <cstdint>
#include <optional>

#include <tare/autograd/functional.hpp>
#include <tare/nn/layer.hpp>

namespace tare::nn {

struct LinearOptions {
  bool bias = true;
};

class Linear : public detail::LayerOf<Linear> {
 public:
  Linear(std::int64_t in_features, std::int64_t out_features, const LinearOptions& options = {}, CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;
};

struct Conv2dOptions {
  Shape stride = 1;
  Padding padding = 0;
  Shape dilation = 1;
  std::int64_t groups = 1;
  bool bias = true;
};

class Conv2d : public detail::LayerOf<Conv2d> {
 public:
  Conv2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
         const Conv2dOptions& options = {}, CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;

  Conv2dOptions options_;
};

using Conv1dOptions = Conv2dOptions;

class Conv1d : public detail::LayerOf<Conv1d> {
 public:
  Conv1d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
         const Conv1dOptions& options = {}, CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;

  Conv1dOptions options_;
};

struct ConvTranspose2dOptions {
  Shape stride = 1;
  Shape padding = 0;
  Shape output_padding = 0;
  std::int64_t groups = 1;
  bool bias = true;
  Shape dilation = 1;
};

class ConvTranspose2d : public detail::LayerOf<ConvTranspose2d> {
 public:
  ConvTranspose2d(std::int64_t in_channels, std::int64_t out_channels, const Shape& kernel_size,
                  const ConvTranspose2dOptions& options = {}, CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;

  ConvTranspose2dOptions options_;
};

struct EmbeddingOptions {
  /// This row starts as zeros, and gets no gradient.
  std::optional<std::int64_t> padding_idx{};
};

class Embedding : public detail::LayerOf<Embedding> {
 public:
  Embedding(std::int64_t num_embeddings, std::int64_t embedding_dim, const EmbeddingOptions& options = {},
            CallSite site = {});
  void reset_parameters() override;

  Parameter weight;

 private:
  Tensor compute(const Tensor& x) const override;

  std::int64_t padding_row_ = -1;
};

struct LayerNormOptions {
  double eps = 1e-5;
  bool elementwise_affine = true;
  bool bias = true;
};

class LayerNorm : public detail::LayerOf<LayerNorm> {
 public:
  explicit LayerNorm(const Shape& normalized_shape, const LayerNormOptions& options = {}, CallSite site = {});
  explicit LayerNorm(std::initializer_list<std::int64_t> shape, const LayerNormOptions& options = {},
                     CallSite site = {})
      : LayerNorm(Shape(shape), options, site) {}
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;

  Shape shape_;
  double eps_;
};

struct GroupNormOptions {
  double eps = 1e-5;
  bool affine = true;
};

class GroupNorm : public detail::LayerOf<GroupNorm> {
 public:
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels, const GroupNormOptions& options = {},
            CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;

 private:
  Tensor compute(const Tensor& x) const override;

  std::int64_t groups_;
  double eps_;
};

struct BatchNormOptions {
  double eps = 1e-5;
  /// Without one, the running statistics are plain averages over all batches.
  std::optional<double> momentum = 0.1;
  bool affine = true;
  bool track_running_stats = true;
};

template <int SpatialDims>
class BatchNorm : public detail::LayerOf<BatchNorm<SpatialDims>> {
 public:
  explicit BatchNorm(std::int64_t num_features, const BatchNormOptions& options = {}, CallSite site = {});
  void reset_parameters() override;

  Parameter weight;
  Parameter bias;
  Buffer running_mean;
  Buffer running_var;
  Buffer num_batches_tracked;

 private:
  Tensor compute(const Tensor& x) const override;

  BatchNormOptions options_;
};

/// For [batch, features] or [batch, channels, length].
using BatchNorm1d = BatchNorm<1>;
/// For [batch, channels, rows, columns].
using BatchNorm2d = BatchNorm<2>;
extern template class BatchNorm<1>;
extern template class BatchNorm<2>;

}  // namespace tare::nn
