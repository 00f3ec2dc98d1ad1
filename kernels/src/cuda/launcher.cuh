// Runs the bodies of gpu/ on the current stream. This is all of tare's code that only a GPU can run.
#pragma once

#include <algorithm>

#include <cub/block/block_reduce.cuh>

#include "kernels/src/cuda/libraries.hpp"
#include "memory/internal/cuda_runtime.hpp"
#include "memory/internal/devices.hpp"

namespace tare::detail {

inline constexpr int kThreads = 128;

/// One block of threads.
struct BlockTeam {
  static constexpr int kSize = kThreads;

  template <class R>
  struct Merge {
    __device__ typename R::Total operator()(typename R::Total a, typename R::Total b) const { return R::merge(a, b); }
  };

  __device__ int lane() const { return static_cast<int>(threadIdx.x); }

  template <class R>
  __device__ typename R::Total merge(typename R::Total mine) const {
    using Reduction = cub::BlockReduce<typename R::Total, kSize>;
    __shared__ typename Reduction::TempStorage storage;
    __shared__ typename R::Total shared;
    // CUB gives the result to the first thread alone.
    const typename R::Total total = Reduction(storage).Reduce(mine, Merge<R>());
    if (threadIdx.x == 0) shared = total;
    __syncthreads();
    const typename R::Total result = shared;
    __syncthreads();  // Before the next merge writes again.
    return result;
  }
};

// __grid_constant__ lets a body index its own arrays without each thread making a copy.
template <class Body>
__global__ void __launch_bounds__(kThreads) run_each(std::int64_t count, const __grid_constant__ Body body) {
  const std::int64_t step = std::int64_t{gridDim.x} * kThreads;
  for (std::int64_t i = std::int64_t{blockIdx.x} * kThreads + threadIdx.x; i < count; i += step) body(i);
}

template <class Body>
__global__ void __launch_bounds__(kThreads) run_teams(std::int64_t count, const __grid_constant__ Body body) {
  BlockTeam team;
  for (std::int64_t i = blockIdx.x; i < count; i += gridDim.x) body(team, i);
}

class CudaLauncher {
 public:
  explicit CudaLauncher(Device device) : device_(device), stream_(current_stream_id(device)) {}

  template <class Body>
  void each(std::int64_t count, const Body& body) const {
    launch(run_each<Body>, divide_up(count, kThreads), count, body);
  }

  template <class Body>
  void teams(std::int64_t count, const Body& body) const {
    launch(run_teams<Body>, count, count, body);
  }

  Workspace workspace(std::size_t bytes) const { return {allocator_of(device_), bytes, stream_}; }
  IndexFault* fault() const { return index_fault_of(device_.index()); }

  void sort(std::int64_t count, const std::int64_t* keys, const std::int64_t* values, std::int64_t* sorted_keys,
            std::int64_t* sorted_values) const {
    sort_pairs(device_, count, keys, values, sorted_keys, sorted_values);
  }

 private:
  /// The kernels loop, so a grid stays far below its limit of 2^31 - 1 blocks. One of 0 blocks would be an error.
  template <class Body>
  void launch(void (*kernel)(std::int64_t, Body), std::int64_t blocks, std::int64_t count, Body body) const {
    static_assert(sizeof(Body) <= 4000, "a kernel's arguments are limited to 4 KiB");
    if (count == 0) return;
    const DeviceScope scope(device_.index());
    const dim3 grid(static_cast<unsigned>(std::min<std::int64_t>(blocks, 16384)));
    void* arguments[] = {&count, &body};
    check(cudaLaunchKernel(reinterpret_cast<const void*>(kernel), grid, dim3(kThreads), arguments, 0,
                           native_stream(device_.index(), stream_)),
          "a kernel's launch");
  }

  Device device_;
  int stream_;
};

}  // namespace tare::detail
