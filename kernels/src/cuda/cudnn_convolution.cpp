// cuDNN's heuristics rank the algorithms. Those that want a huge workspace go to the back, and behind them, unless
// determinism is switched off, those whose results do not repeat. The best one that works and whose workspace can be
// had runs. If none can, the leanest does, and only then can memory run out.
#include <algorithm>
#include <vector>

#include <tare/memory/cuda.hpp>

#include "base/internal/fail.hpp"
#include "kernels/src/cuda/descriptors.hpp"
#include "kernels/src/cuda/libraries.hpp"
#include "kernels/src/cuda/session.hpp"
#include "memory/internal/caching_allocator.hpp"
#include "memory/internal/devices.hpp"

namespace tare::detail::cudnn {
namespace {

struct Algorithm {
  int id;
  cudnnMathType_t math;
  bool repeats;
  std::size_t workspace = 0;
  bool had_no_room = false;  ///< Last time. Emptying the cache for it at every call would be slow, and in vain.
};

/// `ask` lists the algorithms, best first, and `measure` gives one's workspace. Those in `unrepeatable` add with
/// atomics.
template <class Performance, class Id, class First, class Second, class Result>
std::vector<Algorithm> rank(cudnnStatus_t (*ask)(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t, Result,
                                                 int, int*, Performance*),
                            cudnnStatus_t (*measure)(cudnnHandle_t, First, Second, cudnnConvolutionDescriptor_t, Result,
                                                     Id, std::size_t*),
                            cudnnHandle_t handle, First first, Second second, cudnnConvolutionDescriptor_t sliding,
                            Result result, int count, std::initializer_list<Id> unrepeatable) {
  // An algorithm may be listed once for each kind of maths, or not at all.
  std::vector<Performance> listed(2 * count);
  int found = 0;
  if (ask(handle, first, second, sliding, result, 2 * count, &found, listed.data()) != CUDNN_STATUS_SUCCESS) found = 0;
  cudaGetLastError();
  listed.resize(found);

  cudnnMathType_t allowed{};
  check(cudnnGetConvolutionMathType(sliding, &allowed), "cudnnGetConvolutionMathType");
  std::vector<Algorithm> ranked;
  const auto add = [&](Id id, cudnnMathType_t math, bool repeats) {
    // The heuristic chooses whether to use the tensor cores, but may not lower the precision.
    if (allowed == CUDNN_FMA_MATH || math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION) math = allowed;
    Algorithm algorithm{id, math, repeats && std::count(unrepeatable.begin(), unrepeatable.end(), id) == 0};
    check(cudnnSetConvolutionMathType(sliding, math), "cudnnSetConvolutionMathType");
    if (measure(handle, first, second, sliding, result, id, &algorithm.workspace) == CUDNN_STATUS_SUCCESS)
      ranked.push_back(algorithm);
  };
  for (const Performance& one : listed) {
    if (one.status == CUDNN_STATUS_SUCCESS) add(one.algo, one.mathType, one.determinism == CUDNN_DETERMINISTIC);
  }
  for (int id = 0; id < count; ++id) {
    if (std::none_of(listed.begin(), listed.end(), [&](const Performance& one) { return one.algo == id; }))
      add(static_cast<Id>(id), allowed, true);
  }
  return ranked;
}

class Plan {
 public:
  Plan(cudnnHandle_t handle, const Convolve& job) : conv_(job.conv), result_(job.result), described_(job.conv, tf32_) {
    auto* image = described_.image.get();
    auto* weight = described_.weight.get();
    auto* features = described_.features.get();
    auto* sliding = described_.sliding.get();
    if (result_ == Convolve::kFeatures) {
      algorithms_ = rank(cudnnGetConvolutionForwardAlgorithm_v7, cudnnGetConvolutionForwardWorkspaceSize, handle, image,
                         weight, sliding, features, CUDNN_CONVOLUTION_FWD_ALGO_COUNT, {});
    } else if (result_ == Convolve::kImage) {
      algorithms_ = rank(cudnnGetConvolutionBackwardDataAlgorithm_v7, cudnnGetConvolutionBackwardDataWorkspaceSize,
                         handle, weight, features, sliding, image, CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT,
                         {CUDNN_CONVOLUTION_BWD_DATA_ALGO_0});
    } else {
      algorithms_ = rank(cudnnGetConvolutionBackwardFilterAlgorithm_v7, cudnnGetConvolutionBackwardFilterWorkspaceSize,
                         handle, image, features, sliding, weight, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT,
                         {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_0, CUDNN_CONVOLUTION_BWD_FILTER_ALGO_3});
    }
    const std::size_t operands = conv_.batch * element_size(conv_.dtype) *
                                 (conv_.in_channels * conv_.rows.input * conv_.columns.input +
                                  conv_.out_channels * conv_.rows.output * conv_.columns.output);
    const auto demerit = [&](const Algorithm& one) {
      return std::pair(deterministic_ && !one.repeats, one.workspace > 64_MiB + 2 * operands);
    };
    std::stable_sort(algorithms_.begin(), algorithms_.end(),
                     [&](const auto& a, const auto& b) { return demerit(a) < demerit(b); });
  }

  bool serves(const Convolve& job) const {
    return conv_ == job.conv && result_ == job.result && tf32_ == cuda::allow_tf32() &&
           deterministic_ == cuda::is_deterministic();
  }

  /// With `adds`, the result is added to its buffer. If no algorithm works, this returns the last one's error.
  cudnnStatus_t run(cudnnHandle_t handle, Device device, const Convolve& job, bool adds) {
    CachingAllocator& allocator = caching_allocator_of(device);
    const int stream = current_stream_id(device);
    cudnnStatus_t status = CUDNN_STATUS_NOT_SUPPORTED;
    std::vector<Algorithm> postponed;
    for (std::size_t next = 0, untried = algorithms_.size(); untried > 0; --untried) {
      Algorithm& algorithm = algorithms_[next];
      const auto memory = algorithm.had_no_room ? allocator.allocate_if_easy(algorithm.workspace, stream)
                                                : allocator.allocate_if_possible(algorithm.workspace, stream);
      algorithm.had_no_room = !memory;
      if (!memory) {
        postponed.push_back(algorithms_[next++]);
        continue;
      }
      status = launch(handle, job, algorithm, Workspace(allocator, *memory), adds);
      if (status == CUDNN_STATUS_SUCCESS) return status;
      // An algorithm can fail though the heuristic chose it. It goes to the back, so later calls do not try it first.
      cudaGetLastError();
      std::rotate(algorithms_.begin() + next, algorithms_.begin() + next + 1, algorithms_.end());
    }
    std::stable_sort(postponed.begin(), postponed.end(),
                     [](const auto& a, const auto& b) { return a.workspace < b.workspace; });
    for (const Algorithm& algorithm : postponed) {
      status = launch(handle, job, algorithm, Workspace(allocator, algorithm.workspace, stream), adds);
      if (status == CUDNN_STATUS_SUCCESS) return status;
      cudaGetLastError();
    }
    return status;
  }

 private:
  cudnnStatus_t launch(cudnnHandle_t handle, const Convolve& job, const Algorithm& algorithm,
                       const Workspace& workspace, bool adds) const {
    const Factor one(1);
    const Factor kept(adds ? 1 : 0);
    const void* alpha = one.as(conv_.dtype);
    const void* beta = kept.as(conv_.dtype);
    const auto& [image, weight, features, sliding] = described_;
    check(cudnnSetConvolutionMathType(sliding.get(), algorithm.math), "cudnnSetConvolutionMathType");
    if (result_ == Convolve::kFeatures) {
      return cudnnConvolutionForward(handle, alpha, image.get(), job.image, weight.get(), job.weight, sliding.get(),
                                     static_cast<cudnnConvolutionFwdAlgo_t>(algorithm.id), workspace.data(),
                                     workspace.bytes(), beta, features.get(), job.features);
    }
    if (result_ == Convolve::kImage) {
      return cudnnConvolutionBackwardData(handle, alpha, weight.get(), job.weight, features.get(), job.features,
                                          sliding.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm.id),
                                          workspace.data(), workspace.bytes(), beta, image.get(), job.image);
    }
    return cudnnConvolutionBackwardFilter(handle, alpha, image.get(), job.image, features.get(), job.features,
                                          sliding.get(), static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm.id),
                                          workspace.data(), workspace.bytes(), beta, weight.get(), job.weight);
  }

  Convolution conv_;
  Convolve::Result result_;
  bool tf32_ = cuda::allow_tf32();
  bool deterministic_ = cuda::is_deterministic();
  ConvolutionDescriptors described_;
  std::vector<Algorithm> algorithms_;
};

}  // namespace

bool convolve(Device device, const Convolve& job) {
  const Convolution& conv = job.conv;
  if (conv.channels_last && conv.dtype == kFloat64) return false;
  const std::int64_t step = images_per_call(conv);
  if (step == 0)
    fail("on a GPU one image, and the weight, must each have fewer than 2^31 elements; cut the image into tiles");
  const Session<Library> session(device);
  const auto skip = [&](void* data, std::int64_t elements) {
    return as<char>(data) + elements * element_size(conv.dtype);
  };
  for (std::int64_t first = 0; first < conv.batch; first += step) {
    Convolve part = job;
    part.conv.batch = std::min(step, conv.batch - first);
    part.image = skip(job.image, first * conv.in_channels * conv.rows.input * conv.columns.input);
    part.features = skip(job.features, first * conv.out_channels * conv.rows.output * conv.columns.output);
    const bool adds = job.result == Convolve::kWeight && first > 0;
    const cudnnStatus_t status = plan_for<Plan>(session, device, part).run(session.handle(), device, part, adds);
    if (status != CUDNN_STATUS_SUCCESS && conv.channels_last) return false;
    check(status, "each of cuDNN's algorithms for this convolution");
  }
  return true;
}

}  // namespace tare::detail::cudnn
