// cuDNN's heuristics rank the algorithms. Those that want a huge workspace go to the back, and behind them those whose
// results do not repeat. The best one whose workspace is at hand runs; if none is, the leanest does,
// and only then can memory run out.
#include <algorithm>
#include <list>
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
  std::size_t workspace;
  bool repeats;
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
  std::vector<int> order;
  for (int i = 0; i < found; ++i) {
    if (listed[i].status == CUDNN_STATUS_SUCCESS) order.push_back(listed[i].algo);
  }
  for (int id = 0; id < count; ++id) order.push_back(id);

  std::vector<Algorithm> ranked;
  for (auto id = order.begin(); id != order.end(); ++id) {
    std::size_t bytes = 0;
    if (std::find(order.begin(), id, *id) != id) continue;
    if (measure(handle, first, second, sliding, result, static_cast<Id>(*id), &bytes) != CUDNN_STATUS_SUCCESS) continue;
    ranked.push_back({*id, bytes, std::count(unrepeatable.begin(), unrepeatable.end(), *id) == 0});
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
      return std::pair(!one.repeats, one.workspace > 64_MiB + 2 * operands);
    };
    std::stable_sort(algorithms_.begin(), algorithms_.end(),
                     [&](const auto& a, const auto& b) { return demerit(a) < demerit(b); });
  }

  bool serves(const Convolve& job) const {
    return conv_ == job.conv && result_ == job.result && tf32_ == cuda::allow_tf32();
  }

  /// With `adds`, the result is added to its buffer.
  bool run(cudnnHandle_t handle, Device device, const Convolve& job, bool adds) const {
    CachingAllocator& allocator = caching_allocator_of(device);
    const int stream = current_stream_id(device);
    std::vector<Algorithm> postponed;
    for (const Algorithm& algorithm : algorithms_) {
      const std::optional<Allocation> memory = allocator.allocate_if_easy(algorithm.workspace, stream);
      if (!memory) postponed.push_back(algorithm);
      if (memory && launch(handle, job, algorithm.id, Workspace(allocator, *memory), adds)) return true;
    }
    std::stable_sort(postponed.begin(), postponed.end(),
                     [](const auto& a, const auto& b) { return a.workspace < b.workspace; });
    return std::any_of(postponed.begin(), postponed.end(), [&](const Algorithm& algorithm) {
      return launch(handle, job, algorithm.id, Workspace(allocator, algorithm.workspace, stream), adds);
    });
  }

 private:
  bool launch(cudnnHandle_t handle, const Convolve& job, int id, const Workspace& workspace, bool adds) const {
    const Factor one(1);
    const Factor kept(adds ? 1 : 0);
    const void* alpha = one.as(conv_.dtype);
    const void* beta = kept.as(conv_.dtype);
    const auto& [image, weight, features, sliding] = described_;
    if (result_ == Convolve::kFeatures) {
      return accepted(cudnnConvolutionForward(handle, alpha, image.get(), job.image, weight.get(), job.weight,
                                              sliding.get(), static_cast<cudnnConvolutionFwdAlgo_t>(id),
                                              workspace.data(), workspace.bytes(), beta, features.get(), job.features),
                      "cudnnConvolutionForward");
    }
    if (result_ == Convolve::kImage) {
      return accepted(
          cudnnConvolutionBackwardData(handle, alpha, weight.get(), job.weight, features.get(), job.features,
                                       sliding.get(), static_cast<cudnnConvolutionBwdDataAlgo_t>(id), workspace.data(),
                                       workspace.bytes(), beta, image.get(), job.image),
          "cudnnConvolutionBackwardData");
    }
    return accepted(cudnnConvolutionBackwardFilter(handle, alpha, image.get(), job.image, features.get(), job.features,
                                                   sliding.get(), static_cast<cudnnConvolutionBwdFilterAlgo_t>(id),
                                                   workspace.data(), workspace.bytes(), beta, weight.get(), job.weight),
                    "cudnnConvolutionBackwardFilter");
  }

  Convolution conv_;
  Convolve::Result result_;
  bool tf32_ = cuda::allow_tf32();
  ConvolutionDescriptors described_;
  std::vector<Algorithm> algorithms_;
};

/// The device's Session guards its plans, of which the most recent come first.
const Plan& plan_for(const Session<Library>& session, Device device, const Convolve& job) {
  constexpr std::size_t kMostPlans = 512;
  static auto* const by_device = new std::array<std::list<Plan>, Device::kMaxPerType>;
  std::list<Plan>& plans = (*by_device)[device.index()];
  const auto found = std::find_if(plans.begin(), plans.end(), [&](const Plan& plan) { return plan.serves(job); });
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    plans.emplace_front(session.handle(), job);
    if (plans.size() > kMostPlans) plans.pop_back();
  }
  return plans.front();
}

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
    if (!plan_for(session, device, part).run(session.handle(), device, part, adds)) return false;
  }
  return true;
}

}  // namespace tare::detail::cudnn
