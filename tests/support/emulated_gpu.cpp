#include "tests/support/emulated_gpu.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <numeric>
#include <thread>
#include <vector>

#include "kernels/src/gpu/blas.hpp"
#include "kernels/src/gpu/gpu_backend.hpp"
#include "memory/internal/devices.hpp"
#include "tests/support/joining_thread.hpp"

namespace emulation {
namespace {

using namespace tare;
using namespace tare::detail;

/// A lane of a team of real threads.
struct HostTeam {
  static constexpr int kSize = 2;

  struct Shared {
    /// In place of std::barrier, which can sleep for ever with GCC 12's library on Windows.
    void wait_for_all() {
      const std::int64_t all = (arrivals++ / kSize + 1) * kSize;
      while (arrivals < all) std::this_thread::yield();
    }

    std::atomic<std::int64_t> arrivals = 0;
    const void* totals[kSize]{};
  };

  int lane() const { return number; }

  template <class R>
  typename R::Total merge(typename R::Total mine) const {
    shared.totals[number] = &mine;
    shared.wait_for_all();
    typename R::Total total = R::identity();
    for (const void* theirs : shared.totals) total = R::merge(*as<typename R::Total>(theirs), total);
    shared.wait_for_all();
    return total;
  }

  Shared& shared;
  int number;
};

class HostLauncher {
 public:
  explicit HostLauncher(Device device) : device_(device) {}

  void run(std::function<void()> kernel) const {
    if (device_.is_cuda()) return queue_kernel(device_, std::move(kernel));
    kernel();
    if (const IndexFault seen = std::exchange(*fault(), {}); seen.ready != 0) fail_index(seen.index, seen.limit);
  }

  /// Backward, so that no body can count on the order.
  template <class Body>
  void each(std::int64_t count, const Body& body) const {
    run([=] {
      for (std::int64_t i = count; i-- > 0;) body(i);
    });
  }

  template <class Body>
  void teams(std::int64_t count, const Body& body) const {
    run([=] {
      HostTeam::Shared shared;
      const auto work = [&](int lane) {
        HostTeam team{shared, lane};
        for (std::int64_t i = 0; i < count; ++i) body(team, i);
      };
      const JoiningThread second(work, 1);
      work(0);
    });
  }

  Workspace workspace(std::size_t bytes) const { return {allocator_of(device_), bytes, current_stream_id(device_)}; }

  IndexFault* fault() const {
    thread_local IndexFault own;
    return device_.is_cuda() ? fault_of(device_.index()) : &own;
  }

  void sort(std::int64_t count, const std::int64_t* keys, const std::int64_t* values, std::int64_t* sorted_keys,
            std::int64_t* sorted_values) const {
    run([=] {
      std::vector<std::int64_t> order(count);
      std::iota(order.begin(), order.end(), 0);
      std::stable_sort(order.begin(), order.end(), [=](std::int64_t a, std::int64_t b) { return keys[a] < keys[b]; });
      for (std::int64_t i = 0; i < count; ++i) {
        sorted_keys[i] = keys[order[i]];
        sorted_values[i] = values[order[i]];
      }
    });
  }

 private:
  Device device_;
};

/// BLAS's gemm as its documentation defines it, with the same demands on leading dimensions.
template <class T>
void column_major_product(const gpu::BlasProduct& call) {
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
      for (std::int64_t k = 0; k < call.k; ++k) sum += at(call.a, i % call.m, k) * at(call.b, k, i / call.m);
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

class EmulatedBackend final : public gpu::GpuBackend<HostLauncher> {
 public:
  using GpuBackend::GpuBackend;

  void matmul(const Matmul& product) override {
    if (product.dtype == kInt64) return gpu::multiply_integers(launcher(), product);
    launcher().run([=] {
      with_floating_type(product.dtype, [&]<class T>(T) { column_major_product<T>(gpu::as_column_major(product)); });
    });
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
    with_floating_type(norm.dtype, [&]<class T>(T) {
      launcher().each(norm.channels, [=](std::int64_t c) { Channel<T>{norm, c}.forward(as<T>(out)); });
    });
    return true;
  }

  bool batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                           void* grad_bias) override {
    if (!norm.training || norm.dtype == kBFloat16) return false;
    with_floating_type(norm.dtype, [&]<class T>(T) {
      launcher().each(norm.channels, [=](std::int64_t c) {
        Channel<T>{norm, c}.backward(as<T>(grad), as<T>(grad_in), as<Arithmetic<T>>(grad_weight),
                                     as<Arithmetic<T>>(grad_bias));
      });
    });
    return true;
  }
};

}  // namespace

void install(Device device) {
  static auto* const backends = new std::deque<EmulatedBackend>;
  replace_backend(device, &backends->emplace_back(device));
}

}  // namespace emulation
