// Layers and losses that only some models need.
#pragma once

#include <optional>
#include <utility>

#include <tare/autograd/more_ops.hpp>
#include <tare/nn/stateless.hpp>

namespace tare::nn {

class ELU : public detail::LayerOf<ELU> {
 public:
  explicit ELU(double alpha = 1) : LayerOf("ELU"), alpha_(alpha) {}

 private:
  Tensor compute(const Tensor& x) const override { return elu(x, alpha_); }

  double alpha_;
};

class Softplus : public detail::LayerOf<Softplus> {
 public:
  explicit Softplus(double beta = 1, double threshold = 20) : LayerOf("Softplus"), beta_(beta), threshold_(threshold) {}

 private:
  Tensor compute(const Tensor& x) const override { return softplus(x, beta_, threshold_); }

  double beta_;
  double threshold_;
};

class Dropout2d : public detail::LayerOf<Dropout2d> {
 public:
  explicit Dropout2d(double p = 0.5) : LayerOf("Dropout2d", "p=" + to_string(Scalar(p))), p_(p) {}

 private:
  Tensor compute(const Tensor& x) const override { return feature_dropout(x, p_, is_training()); }

  double p_;
};

using MaxPool1dOptions = MaxPool2dOptions;

class MaxPool1d : public detail::LayerOf<MaxPool1d> {
 public:
  explicit MaxPool1d(Shape kernel_size, MaxPool1dOptions options = {})
      : LayerOf("MaxPool1d", "kernel_size=" + to_string(kernel_size)),
        kernel_(std::move(kernel_size)),
        options_(std::move(options)) {}

 private:
  Tensor compute(const Tensor& x) const override {
    return max_pool1d(x, kernel_, options_.stride, options_.padding, options_.dilation, options_.ceil_mode);
  }

  Shape kernel_;
  MaxPool1dOptions options_;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

class RMSNorm : public detail::LayerOf<RMSNorm> {
 public:
  explicit RMSNorm(const Shape& normalized_shape, const RMSNormOptions& options = {}, CallSite site = {});
  explicit RMSNorm(std::initializer_list<std::int64_t> shape, const RMSNormOptions& options = {}, CallSite site = {})
      : RMSNorm(Shape(shape), options, site) {}
  void reset_parameters() override;

  Parameter weight;

 private:
  Tensor compute(const Tensor& x) const override;

  Shape shape_;
  std::optional<double> eps_;
};

struct SmoothL1LossOptions {
  Reduction reduction = Reduction::Mean;
  double beta = 1;
};

class SmoothL1Loss : public Module {
 public:
  explicit SmoothL1Loss(const SmoothL1LossOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x, const Tensor& target, CallSite site = {}) const {
    return smooth_l1_loss(x, target, options_.reduction, options_.beta, site);
  }

 private:
  SmoothL1LossOptions options_;
};

struct KLDivLossOptions {
  Reduction reduction = Reduction::Mean;
  bool log_target = false;
};

class KLDivLoss : public Module {
 public:
  explicit KLDivLoss(const KLDivLossOptions& options = {}) : options_(options) {}
  Tensor operator()(const Tensor& x, const Tensor& target, CallSite site = {}) const {
    return kl_div(x, target, options_.reduction, options_.log_target, site);
  }

 private:
  KLDivLossOptions options_;
};

struct BCELossOptions {
  Tensor weight{};
  Reduction reduction = Reduction::Mean;
};

class BCELoss : public Module {
 public:
  explicit BCELoss(const BCELossOptions& options = {})
      : weight(add_buffer("weight", options.weight)), reduction_(options.reduction) {}
  Tensor operator()(const Tensor& x, const Tensor& target, CallSite site = {}) const {
    return binary_cross_entropy(x, target, weight, reduction_, site);
  }

  Buffer weight;

 private:
  Reduction reduction_;
};

}  // namespace tare::nn
