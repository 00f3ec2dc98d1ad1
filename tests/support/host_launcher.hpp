// A launcher that runs the GPU's kernels on the host, and plain loops for what NVIDIA's libraries compute.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <numeric>
#include <thread>
#include <vector>

#include "kernels/src/gpu/blas.hpp"
#include "kernels/src/gpu/gpu_backend.hpp"
#include "memory/internal/devices.hpp"
#include "tests/support/joining_thread.hpp"

namespace emulation {

using namespace tare;
using namespace tare::detail;

/// Set by the mock runtime, which queues the work of a cuda device. On any other device it runs at once.
inline void (*queue_kernel)(Device, std::function<void()>, bool is_library) = nullptr;
inline IndexFault* (*fault_of)(int device) = nullptr;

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

  void run(std::function<void()> kernel, bool is_library = false) const {
    if (device_.is_cuda()) return queue_kernel(device_, std::move(kernel), is_library);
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
    run(
        [=] {
          std::vector<std::int64_t> order(count);
          std::iota(order.begin(), order.end(), 0);
          std::stable_sort(order.begin(), order.end(),
                           [=](std::int64_t a, std::int64_t b) { return keys[a] < keys[b]; });
          for (std::int64_t i = 0; i < count; ++i) {
            sorted_keys[i] = keys[order[i]];
            sorted_values[i] = values[order[i]];
          }
        },
        /*is_library=*/true);
  }

 private:
  Device device_;
};

/// It rounds the sum of the first of so many parts of the terms, as a library may that splits a product.
void multiply(Dtype dtype, const gpu::BlasProduct& call, int parts = 1);
void batch_norm(const BatchNormalize& norm, void* out);
void batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                         void* grad_bias);

}  // namespace emulation

extern template class tare::detail::gpu::GpuBackend<emulation::HostLauncher>;
