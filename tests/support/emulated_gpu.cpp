#include "tests/support/emulated_gpu.hpp"

#include <deque>

#include "tests/support/host_launcher.hpp"

template class tare::detail::gpu::GpuBackend<emulation::HostLauncher>;

namespace emulation {
namespace {

/// BLAS's gemm as its documentation defines it, with the same demands on leading dimensions.
template <class T>
void column_major_product(const gpu::BlasProduct& call, int parts) {
  if (call.a.leading < (call.a.transposed ? call.k : call.m) ||
      call.b.leading < (call.b.transposed ? call.n : call.k) || call.c_leading < call.m) {
    throw std::logic_error("a leading dimension is too small for BLAS");
  }
  for (std::int64_t batch = 0; batch < call.batch; ++batch) {
    const auto at = [&](const gpu::BlasProduct::Factor& x, std::int64_t row, std::int64_t column) {
      return as<T>(x.data)[batch * x.stride + (x.transposed ? column + row * x.leading : row + column * x.leading)];
    };
    for (std::int64_t i = 0; i < call.m * call.n; ++i) {
      T& c = as<T>(call.c)[batch * call.c_stride + i % call.m + i / call.m * call.c_leading];
      double sum = call.beta == 0 ? 0 : call.beta * c;
      if (call.bias != nullptr) sum += as<T>(call.bias)[i % call.m];
      for (std::int64_t k = 0; k < call.k; ++k) {
        if (k == call.k / parts) sum = static_cast<Arithmetic<T>>(sum);
        sum += at(call.a, i % call.m, k) * at(call.b, k, i / call.m);
      }
      c = static_cast<T>(sum);
    }
  }
}

/// Spatial batch normalisation as cuDNN's documentation defines it, for one channel.
template <class T>
struct Channel {
  using A = Arithmetic<T>;

  double count() const { return static_cast<double>(norm.batch * norm.pixels); }
  double normalized(std::int64_t i, double mean, double scale) const { return (as<T>(norm.in)[i] - mean) * scale; }

  template <class Term>
  double sum(const Term& term) const {
    double total = 0;
    for (std::int64_t i = 0; i < norm.batch * norm.channels * norm.pixels; ++i) {
      if ((norm.channels_last ? i : i / norm.pixels) % norm.channels == c) total += term(i);
    }
    return total;
  }

  void forward(T* out) const {
    A* running_mean = as<A>(norm.running_mean);
    A* running_var = as<A>(norm.running_var);
    const double mean = norm.training ? sum([&](auto i) { return normalized(i, 0, 1); }) / count() : running_mean[c];
    const double variance =
        norm.training ? sum([&](auto i) { return std::pow(normalized(i, mean, 1), 2); }) / count() : running_var[c];
    const double scale = 1 / std::sqrt(variance + norm.eps);
    sum([&](auto i) { return out[i] = normalized(i, mean, scale) * as<A>(norm.weight)[c] + as<A>(norm.bias)[c]; });
    if (!norm.training) return;
    as<A>(norm.mean)[c] = mean;
    as<A>(norm.rstd)[c] = scale;
    if (running_mean == nullptr) return;
    running_mean[c] += norm.momentum * (mean - running_mean[c]);
    running_var[c] += norm.momentum * (variance * count() / (count() - 1) - running_var[c]);
  }

  void backward(const T* grad, T* grad_in, A* grad_weight, A* grad_bias) const {
    const double scale = as<A>(norm.rstd)[c];
    const auto y = [&](std::int64_t i) { return normalized(i, as<A>(norm.mean)[c], scale); };
    grad_bias[c] = sum([&](auto i) { return grad[i]; });
    grad_weight[c] = sum([&](auto i) { return grad[i] * y(i); });
    sum([&](auto i) {
      return grad_in[i] = (grad[i] - (grad_bias[c] + y(i) * grad_weight[c]) / count()) * scale * as<A>(norm.weight)[c];
    });
  }

  BatchNormalize norm;
  std::int64_t c;
};

/// Flash attention for one head. Its backward has the weights from the saved logarithms, and reads the result.
template <class T>
struct Head {
  using enum FusedAttention::Role;

  template <class Element = T>
  Element& at(int role, std::int64_t row, std::int64_t column) const {
    const Shape& strides = job.strides[role];
    return as<Element>(operands[role])[batch * strides[0] + number * strides[1] + row * strides[2] + column];
  }

  template <class Term>
  static double sum(std::int64_t count, const Term& term) {
    double total = 0;
    for (std::int64_t i = 0; i < count; ++i) total += term(i);
    return total;
  }

  double dot(int left, std::int64_t i, int right, std::int64_t j) const {
    return sum(job.sizes[left][3], [&](std::int64_t k) { return at(left, i, k) * at(right, j, k); });
  }
  double score(std::int64_t i, std::int64_t j) const {
    return job.is_causal && j > i ? -INFINITY : dot(kQuery, i, kKey, j) * job.scale;
  }
  double weight(std::int64_t i, std::int64_t j) const { return std::exp(score(i, j) - at<float>(kLogSum, i, 0)); }

  /// out[i] = the sum over j of factor(i, j) in[j]
  template <class Factor>
  void mix(int out, const Factor& factor, int in) const {
    for (std::int64_t i = 0; i < job.sizes[out][2]; ++i) {
      for (std::int64_t k = 0; k < job.sizes[out][3]; ++k)
        at(out, i, k) = sum(job.sizes[in][2], [&](std::int64_t j) { return factor(i, j) * at(in, j, k); });
    }
  }

  void forward() const {
    for (std::int64_t i = 0; i < job.sizes[kQuery][2]; ++i)
      at<float>(kLogSum, i, 0) = std::log(sum(job.sizes[kKey][2], [&](auto j) { return std::exp(score(i, j)); }));
    mix(
        kResult, [&](auto i, auto j) { return weight(i, j); }, kValue);
  }

  void backward() const {
    const auto slope = [&](std::int64_t i, std::int64_t j) {
      return weight(i, j) * (dot(kResultGrad, i, kValue, j) - dot(kResultGrad, i, kResult, i)) * job.scale;
    };
    mix(kQueryGrad, slope, kKey);
    mix(
        kKeyGrad, [&](auto j, auto i) { return slope(i, j); }, kQuery);
    mix(
        kValueGrad, [&](auto j, auto i) { return weight(i, j); }, kResultGrad);
  }

  const FusedAttention& job;
  std::span<void* const> operands;
  std::int64_t batch;
  std::int64_t number;
};

class EmulatedBackend final : public gpu::GpuBackend<HostLauncher> {
 public:
  using GpuBackend::GpuBackend;

  void matmul(const Matmul& product) override {
    if (product.dtype == kInt64) return gpu::multiply_integers(launcher(), product);
    multiply(product.dtype, gpu::as_column_major(product));
  }

  void convolve(const Convolve& job) override {
    if (job.conv.channels_last && job.conv.dtype == kFloat64) {
      return convolve_in_other_format(*this, allocator_of(device_), current_stream_id(device_), job,
                                      [this](const Convolve& other) { convolve(other); });
    }
    launcher().run([=] { backend_of(kCPU).convolve({job.conv, job.result, job.image, job.weight, job.features}); });
    if (job.bias != nullptr) map(gpu::bias_addition(job));
  }

  bool batch_norm(const BatchNormalize& norm, void* out) override {
    if (norm.dtype == kBFloat16) return false;
    emulation::batch_norm(norm, out);
    return true;
  }

  bool batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                           void* grad_bias) override {
    if (!norm.training || norm.dtype == kBFloat16) return false;
    emulation::batch_norm_backward(norm, grad, grad_in, grad_weight, grad_bias);
    return true;
  }

  bool fuses_attention(Dtype dtype) override { return is_half(dtype); }

  bool attend(const FusedAttention& job, std::span<void* const> operands) override {
    for (std::int64_t batch = 0; batch < job.sizes[0][0]; ++batch) {
      for (std::int64_t number = 0; number < job.sizes[0][1]; ++number) {
        with_floating_type(job.dtype, [&]<class T>(T) {
          const Head<T> head{job, operands, batch, number};
          job.is_backward() ? head.backward() : head.forward();
        });
      }
    }
    ++fused_attentions;
    return true;
  }
};

}  // namespace

void multiply(Dtype dtype, const gpu::BlasProduct& call, int parts) {
  with_floating_type(dtype, [&]<class T>(T) { column_major_product<T>(call, parts); });
}

void batch_norm(const BatchNormalize& norm, void* out) {
  with_floating_type(norm.dtype, [&]<class T>(T) {
    for (std::int64_t c = 0; c < norm.channels; ++c) Channel<T>{norm, c}.forward(as<T>(out));
  });
}

void batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                         void* grad_bias) {
  with_floating_type(norm.dtype, [&]<class T>(T) {
    for (std::int64_t c = 0; c < norm.channels; ++c) {
      Channel<T>{norm, c}.backward(as<T>(grad), as<T>(grad_in), as<Arithmetic<T>>(grad_weight),
                                   as<Arithmetic<T>>(grad_bias));
    }
  });
}

void install(Device device) {
  static auto* const backends = new std::deque<EmulatedBackend>;
  replace_backend(device, &backends->emplace_back(device));
}

}  // namespace emulation
