// Layers without parameters. Each calls the op of the same name.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include <tare/autograd/functional.hpp>
#include <tare/nn/layer.hpp>

namespace tare::nn {

class Identity : public detail::LayerOf<Identity> {
 public:
  Identity() : LayerOf("Identity") {}

 private:
  Tensor compute(const Tensor& x) const override { return x; }
};

struct ReLUOptions {
  bool inplace = false;
};

class ReLU : public detail::LayerOf<ReLU> {
 public:
  explicit ReLU(const ReLUOptions& options = {}) : LayerOf("ReLU"), options_(options) {}

 private:
  Tensor compute(const Tensor& x) const override { return options_.inplace ? x.relu_() : relu(x); }

  ReLUOptions options_;
};

class LeakyReLU : public detail::LayerOf<LeakyReLU> {
 public:
  explicit LeakyReLU(double negative_slope = 0.01, const ReLUOptions& options = {})
      : LayerOf("LeakyReLU"), slope_(negative_slope), options_(options) {}

 private:
  Tensor compute(const Tensor& x) const override {
    return options_.inplace ? leaky_relu_(x, slope_) : leaky_relu(x, slope_);
  }

  double slope_;
  ReLUOptions options_;
};

struct GELUOptions {
  std::string approximate = "none";
};

class GELU : public detail::LayerOf<GELU> {
 public:
  explicit GELU(GELUOptions options = {}) : LayerOf("GELU"), options_(std::move(options)) {}

 private:
  Tensor compute(const Tensor& x) const override { return gelu(x, options_.approximate); }

  GELUOptions options_;
};

class SiLU : public detail::LayerOf<SiLU> {
 public:
  SiLU() : LayerOf("SiLU") {}

 private:
  Tensor compute(const Tensor& x) const override { return silu(x); }
};

class Sigmoid : public detail::LayerOf<Sigmoid> {
 public:
  Sigmoid() : LayerOf("Sigmoid") {}

 private:
  Tensor compute(const Tensor& x) const override { return sigmoid(x); }
};

class Tanh : public detail::LayerOf<Tanh> {
 public:
  Tanh() : LayerOf("Tanh") {}

 private:
  Tensor compute(const Tensor& x) const override { return tanh(x); }
};

class Softmax : public detail::LayerOf<Softmax> {
 public:
  explicit Softmax(std::int64_t dim) : LayerOf("Softmax"), dim_(dim) {}

 private:
  Tensor compute(const Tensor& x) const override { return softmax(x, dim_); }

  std::int64_t dim_;
};

class LogSoftmax : public detail::LayerOf<LogSoftmax> {
 public:
  explicit LogSoftmax(std::int64_t dim) : LayerOf("LogSoftmax"), dim_(dim) {}

 private:
  Tensor compute(const Tensor& x) const override { return log_softmax(x, dim_); }

  std::int64_t dim_;
};

class Dropout : public detail::LayerOf<Dropout> {
 public:
  explicit Dropout(double p = 0.5) : LayerOf("Dropout", "p=" + to_string(Scalar(p))), p_(p) {}

 private:
  Tensor compute(const Tensor& x) const override { return dropout(x, p_, is_training()); }

  double p_;
};

class Flatten : public detail::LayerOf<Flatten> {
 public:
  explicit Flatten(std::int64_t start_dim = 1, std::int64_t end_dim = -1)
      : LayerOf("Flatten"), start_(start_dim), end_(end_dim) {}

 private:
  Tensor compute(const Tensor& x) const override { return flatten(x, start_, end_); }

  std::int64_t start_;
  std::int64_t end_;
};

struct MaxPool2dOptions {
  Shape stride{};  ///< The kernel's size, if not given.
  Shape padding = 0;
  Shape dilation = 1;
  bool ceil_mode = false;
};

class MaxPool2d : public detail::LayerOf<MaxPool2d> {
 public:
  explicit MaxPool2d(Shape kernel_size, MaxPool2dOptions options = {})
      : LayerOf("MaxPool2d", "kernel_size=" + to_string(kernel_size)),
        kernel_(std::move(kernel_size)),
        options_(std::move(options)) {}

 private:
  Tensor compute(const Tensor& x) const override {
    return max_pool2d(x, kernel_, options_.stride, options_.padding, options_.dilation, options_.ceil_mode);
  }

  Shape kernel_;
  MaxPool2dOptions options_;
};

struct AvgPool2dOptions {
  Shape stride{};  ///< The kernel's size, if not given.
  Shape padding = 0;
  bool ceil_mode = false;
  bool count_include_pad = true;
  std::optional<std::int64_t> divisor_override{};
};

class AvgPool2d : public detail::LayerOf<AvgPool2d> {
 public:
  explicit AvgPool2d(Shape kernel_size, AvgPool2dOptions options = {})
      : LayerOf("AvgPool2d", "kernel_size=" + to_string(kernel_size)),
        kernel_(std::move(kernel_size)),
        options_(std::move(options)) {}

 private:
  Tensor compute(const Tensor& x) const override {
    return avg_pool2d(x, kernel_, options_.stride, options_.padding, options_.ceil_mode, options_.count_include_pad,
                      options_.divisor_override);
  }

  Shape kernel_;
  AvgPool2dOptions options_;
};

class AdaptiveAvgPool2d : public detail::LayerOf<AdaptiveAvgPool2d> {
 public:
  explicit AdaptiveAvgPool2d(std::initializer_list<std::int64_t> output_size) : AdaptiveAvgPool2d(Shape(output_size)) {}
  explicit AdaptiveAvgPool2d(Shape output_size) : LayerOf("AdaptiveAvgPool2d"), size_(std::move(output_size)) {}

 private:
  Tensor compute(const Tensor& x) const override { return adaptive_avg_pool2d(x, size_); }

  Shape size_;
};

class AdaptiveMaxPool2d : public detail::LayerOf<AdaptiveMaxPool2d> {
 public:
  explicit AdaptiveMaxPool2d(std::initializer_list<std::int64_t> output_size) : AdaptiveMaxPool2d(Shape(output_size)) {}
  explicit AdaptiveMaxPool2d(Shape output_size) : LayerOf("AdaptiveMaxPool2d"), size_(std::move(output_size)) {}

 private:
  Tensor compute(const Tensor& x) const override { return std::get<0>(adaptive_max_pool2d(x, size_)); }

  Shape size_;
};

}  // namespace tare::nn
