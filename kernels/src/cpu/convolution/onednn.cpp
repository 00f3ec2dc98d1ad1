#include "kernels/src/cpu/convolution/onednn.hpp"

#ifdef TARE_HAS_ONEDNN

#include <algorithm>
#include <array>
#include <atomic>
#include <list>
#include <optional>
#include <string_view>
#include <unordered_map>

#include <omp.h>
#include <oneapi/dnnl/dnnl.hpp>

#include "kernels/src/cpu/matmul/gemm.hpp"
#include "kernels/src/cpu/parallel.hpp"

namespace tare::detail::onednn {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

/// oneDNN takes its thread count from OpenMP's setting, which belongs to the user's program.
class OneThreadScope {
 public:
  OneThreadScope() { omp_set_num_threads(1); }
  ~OneThreadScope() { omp_set_num_threads(previous_); }

 private:
  int previous_ = omp_get_max_threads();
};

const dnnl::engine& engine() {
  static const auto* const cpu = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *cpu;
}

template <class Primitive, class... Arguments>
typename Primitive::primitive_desc describe(const auto& hint, const Arguments&... arguments) {
  constexpr bool kForward = std::is_same_v<Primitive, dnnl::convolution_forward>;
#if DNNL_VERSION_MAJOR >= 3
  if constexpr (kForward) {
    return {engine(), arguments...};
  } else {
    return {engine(), arguments..., hint};
  }
#else
  if constexpr (kForward) {
    return {typename Primitive::desc(arguments...), engine()};
  } else {
    return {typename Primitive::desc(arguments...), engine(), hint};
  }
#endif
}

enum class Pass { Forward, ForwardWithBias, BackwardInput, BackwardWeight };

/// An argument of a primitive, in tare's layout and in the one that oneDNN chose.
struct Argument {
  Argument(int argument_role, const Layout& ours, const Layout& chosen, bool is_result)
      : role(argument_role), plain(ours, engine(), nullptr), blocked(chosen, engine(), nullptr) {
    if (ours != chosen) reorder = is_result ? dnnl::reorder(blocked, plain) : dnnl::reorder(plain, blocked);
  }

  int role;
  dnnl::memory plain;
  dnnl::memory blocked;
  std::optional<dnnl::reorder> reorder;
};

/// By the name of the kernel that oneDNN chose. Where it has none for a shape, it falls back on one that takes from
/// several to two hundred times as long as tare's.
bool is_quick(const Convolution& conv, Pass pass, std::string_view kernel) {
  const auto has = [=](const char* part) { return kernel.find(part) != std::string_view::npos; };
  if (has("gemm:jit") || has("ref")) return false;
  // With under four channels or filters in a group, only some kernels will do.
  if (pass == Pass::BackwardWeight) return conv.out_channels >= 4 * conv.groups || has("avx512");
  return conv.groups == 1 || conv.in_channels >= 4 * conv.groups || has("_dw");
}

/// A convolution made ready to run, unless it has no arguments. The last of those is the result.
struct Plan {
  void prepare();
  void run(std::initializer_list<const void*> buffers);

  Convolution conv;
  Pass pass;
  dnnl::stream stream{engine()};
  dnnl::primitive primitive{};
  std::vector<Argument> arguments{};
};

std::int64_t padding_after(const Window& side) {
  return std::max<std::int64_t>(0, (side.output - 1) * side.stride + side.extent() - side.padding - side.input);
}

void Plan::prepare() {
  using Dims = dnnl::memory::dims;
  const auto both = [&](std::int64_t Window::*field) { return Dims{conv.rows.*field, conv.columns.*field}; };
  const auto layout = [](const Dims& dims, Tag tag) { return Layout(dims, dnnl::memory::data_type::f32, tag); };
  const Dims in_dims{conv.batch, conv.in_channels, conv.rows.input, conv.columns.input};
  const Dims out_dims{conv.batch, conv.out_channels, conv.rows.output, conv.columns.output};
  Dims weight_dims{conv.out_channels / conv.groups, conv.in_channels / conv.groups, conv.rows.kernel,
                   conv.columns.kernel};
  if (conv.groups > 1) weight_dims.insert(weight_dims.begin(), conv.groups);

  const Layout in = layout(in_dims, Tag::acdb);
  const Layout out = layout(out_dims, Tag::acdb);
  const Layout weight = layout(weight_dims, conv.groups > 1 ? Tag::abdec : Tag::acdb);
  const Layout bias = pass == Pass::ForwardWithBias ? layout({conv.out_channels}, Tag::x) : Layout();
  const Layout any_weight = layout(weight_dims, Tag::any);
  const Dims stride = both(&Window::stride);
  const Dims padding = both(&Window::padding);
  const Dims after{padding_after(conv.rows), padding_after(conv.columns)};
  const Dims gaps{conv.rows.dilation - 1, conv.columns.dilation - 1};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  const auto forward = describe<dnnl::convolution_forward>(0, dnnl::prop_kind::forward_training, kDirect, in,
                                                           any_weight, bias, out, stride, gaps, padding, after);
  if (pass == Pass::BackwardInput) {
    const auto backward =
        describe<dnnl::convolution_backward_data>(forward, kDirect, in, any_weight, out, stride, gaps, padding, after);
    if (!is_quick(conv, pass, backward.impl_info_str())) return;
    primitive = dnnl::convolution_backward_data(backward);
    arguments = {{DNNL_ARG_DIFF_DST, out, backward.diff_dst_desc(), false},
                 {DNNL_ARG_WEIGHTS, weight, backward.weights_desc(), false},
                 {DNNL_ARG_DIFF_SRC, in, backward.diff_src_desc(), true}};
  } else if (pass == Pass::BackwardWeight) {
    const auto backward = describe<dnnl::convolution_backward_weights>(forward, kDirect, in, any_weight, out, stride,
                                                                       gaps, padding, after);
    if (!is_quick(conv, pass, backward.impl_info_str())) return;
    primitive = dnnl::convolution_backward_weights(backward);
    arguments = {{DNNL_ARG_DIFF_DST, out, backward.diff_dst_desc(), false},
                 {DNNL_ARG_SRC, in, backward.src_desc(), false},
                 {DNNL_ARG_DIFF_WEIGHTS, weight, backward.diff_weights_desc(), true}};
  } else {
    if (!is_quick(conv, pass, forward.impl_info_str())) return;
    primitive = dnnl::convolution_forward(forward);
    arguments = {{DNNL_ARG_SRC, in, forward.src_desc(), false},
                 {DNNL_ARG_WEIGHTS, weight, forward.weights_desc(), false},
                 {DNNL_ARG_BIAS, bias, bias, false},
                 {DNNL_ARG_DST, out, forward.dst_desc(), true}};
  }
}

void Plan::run(std::initializer_list<const void*> buffers) {
  std::array<std::optional<Scratch<char>>, 4> scratch;
  std::unordered_map<int, dnnl::memory> bound;
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    Argument& argument = arguments[i];
    void* data = const_cast<void*>(buffers.begin()[i]);
    if (data == nullptr) continue;
    argument.plain.set_data_handle(data);
    if (argument.reorder) data = scratch[i].emplace(argument.blocked.get_desc().get_size()).data();
    argument.blocked.set_data_handle(data);
    const bool is_input = i + 1 < arguments.size();
    if (argument.reorder && is_input) argument.reorder->execute(stream, argument.plain, argument.blocked);
    bound.emplace(argument.role, argument.blocked);
  }
  primitive.execute(stream, bound);
  Argument& result = arguments.back();
  if (result.reorder) result.reorder->execute(stream, result.blocked, result.plain);
  stream.wait();
}

/// Null if oneDNN has no quick kernel for it.
Plan* plan_for(const Convolution& conv, Pass pass) {
  // Most recent first. A primitive may only run on the thread that made it.
  constexpr std::size_t kMostPlans = 512;
  thread_local std::list<Plan> plans;
  const auto found = std::find_if(plans.begin(), plans.end(),
                                  [&](const Plan& plan) { return plan.pass == pass && plan.conv == conv; });
  if (found != plans.end()) {
    plans.splice(plans.begin(), plans, found);
  } else {
    if (plans.size() >= kMostPlans) plans.pop_back();
    try {
      const OneThreadScope alone;
      plans.emplace_front(Plan{.conv = conv, .pass = pass}).prepare();
    } catch (const dnnl::error&) {
      return nullptr;
    }
  }
  return plans.front().arguments.empty() ? nullptr : &plans.front();
}

Pass pass_of(const Convolve& job) {
  if (job.result == Convolve::kFeatures) return job.bias == nullptr ? Pass::Forward : Pass::ForwardWithBias;
  return job.result == Convolve::kImage ? Pass::BackwardInput : Pass::BackwardWeight;
}

/// A part of the job.
bool run(const Convolve& job, const Convolution& part, const float* image, const void* weight, const float* features) {
  Plan* const plan = plan_for(part, pass_of(job));
  if (plan == nullptr) return false;
  const OneThreadScope alone;
  switch (job.result) {
    case Convolve::kImage: plan->run({features, weight, image}); break;
    case Convolve::kWeight: plan->run({features, image, weight}); break;
    default: plan->run({image, weight, job.bias, features});
  }
  return true;
}

/// Some output rows of a single image, as a convolution of the input rows that they see.
bool run_rows(const Convolve& job, std::int64_t begin, std::int64_t end) {
  Convolution band = job.conv;
  const Window& all = job.conv.rows;
  const std::int64_t top = begin * all.stride - all.padding;
  const std::int64_t first = std::max<std::int64_t>(top, 0);
  band.rows.input = std::min(all.input, top + (end - begin - 1) * all.stride + all.extent()) - first;
  band.rows.output = end - begin;
  band.rows.padding = first - top;
  return run(job, band, as<float>(job.image) + first * band.columns.input * band.in_channels, job.weight,
             as<float>(job.features) + begin * band.columns.output * band.out_channels);
}

/// Threads share out the batch, or one image's rows.
bool goes_by_rows(const Convolve& job) {
  return job.conv.batch == 1 && job.result == Convolve::kFeatures && job.conv.rows.padding < job.conv.rows.extent();
}

}  // namespace

bool suits(const Convolve& job) {
  const Convolution& conv = job.conv;
  // For these, oneDNN 2.6 writes past its own scratch memory if the channels are few.
  if (job.result == Convolve::kWeight && conv.is_strided() && conv.rows.kernel * conv.columns.kernel == 1) return false;
  if (conv.dtype != kFloat32 || (conv.groups == 1 && conv.batch < get_num_threads() && !goes_by_rows(job)))
    return false;
  Convolution whole = conv;
  whole.channels_last = true;
  return plan_for(whole, pass_of(job)) != nullptr;
}

bool convolve(const Convolve& job) {
  const Convolution& conv = job.conv;
  const std::int64_t image_size = conv.in_channels * conv.rows.input * conv.columns.input;
  const std::int64_t features_size = conv.out_channels * conv.rows.output * conv.columns.output;
  const std::int64_t taps = conv.taps();

  std::atomic<bool> done = true;
  const auto convolve_share = [&](std::int64_t begin, std::int64_t end, float* weight) {
    Convolution share = conv;
    share.batch = end - begin;
    if (!run(job, share, as<float>(job.image) + begin * image_size, weight,
             as<float>(job.features) + begin * features_size))
      done = false;
  };
  const std::int64_t cost = features_size * divide_up(taps, kProductsPerOperation);
  if (goes_by_rows(job)) {
    parallel_for(conv.rows.output, cost / conv.rows.output, [&](std::int64_t begin, std::int64_t end) {
      if (!run_rows(job, begin, end)) done = false;
    });
  } else if (job.result == Convolve::kWeight) {
    parallel_accumulate(conv.batch, cost, as<float>(job.weight), conv.out_channels * taps, convolve_share);
  } else {
    parallel_for(conv.batch, cost,
                 [&](std::int64_t begin, std::int64_t end) { convolve_share(begin, end, as<float>(job.weight)); });
  }
  return done;
}

}  // namespace tare::detail::onednn

#else

namespace tare::detail::onednn {

bool suits(const Convolve& /*job*/) { return false; }
bool convolve(const Convolve& /*job*/) { return false; }

}  // namespace tare::detail::onednn

#endif
