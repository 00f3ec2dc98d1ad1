// Grouped and depthwise convolutions in NHWC, and their gradients by the image, by oneDNN.
// FastPath::OneDnn makes mobilenet_v2_nhwc 1.25 times as fast.
#include "kernels/src/cpu/convolution/algorithms.hpp"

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

namespace tare::detail {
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

enum class Pass { Forward, ForwardWithBias, BackwardInput };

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
bool is_quick(const Convolution& conv, std::string_view kernel) {
  const auto has = [=](const char* part) { return kernel.find(part) != std::string_view::npos; };
  if (has("gemm:jit") || has("ref")) return false;
  // With under four channels in a group, only some kernels will do.
  return conv.in_channels >= 4 * conv.groups || has("_dw");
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

void Plan::prepare() {
  using Dims = dnnl::memory::dims;
  const auto both = [&](std::int64_t Window::*field) { return Dims{conv.rows.*field, conv.columns.*field}; };
  const auto layout = [](const Dims& dims, Tag tag) { return Layout(dims, dnnl::memory::data_type::f32, tag); };
  const Dims in_dims{conv.batch, conv.in_channels, conv.rows.input, conv.columns.input};
  const Dims out_dims{conv.batch, conv.out_channels, conv.rows.output, conv.columns.output};
  const Dims weight_dims{conv.groups, conv.out_channels / conv.groups, conv.in_channels / conv.groups, conv.rows.kernel,
                         conv.columns.kernel};

  const Layout in = layout(in_dims, Tag::acdb);
  const Layout out = layout(out_dims, Tag::acdb);
  const Layout weight = layout(weight_dims, Tag::abdec);
  const Layout bias = pass == Pass::ForwardWithBias ? layout({conv.out_channels}, Tag::x) : Layout();
  const Layout any_weight = layout(weight_dims, Tag::any);
  const Dims stride = both(&Window::stride);
  const Dims padding = both(&Window::padding);
  const Dims gaps{conv.rows.dilation - 1, conv.columns.dilation - 1};
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;

  const auto forward = describe<dnnl::convolution_forward>(0, dnnl::prop_kind::forward_training, kDirect, in,
                                                           any_weight, bias, out, stride, gaps, padding, padding);
  if (pass == Pass::BackwardInput) {
    const auto backward = describe<dnnl::convolution_backward_data>(forward, kDirect, in, any_weight, out, stride, gaps,
                                                                    padding, padding);
    if (!is_quick(conv, backward.impl_info_str())) return;
    primitive = dnnl::convolution_backward_data(backward);
    arguments = {{DNNL_ARG_DIFF_DST, out, backward.diff_dst_desc(), false},
                 {DNNL_ARG_WEIGHTS, weight, backward.weights_desc(), false},
                 {DNNL_ARG_DIFF_SRC, in, backward.diff_src_desc(), true}};
  } else {
    if (!is_quick(conv, forward.impl_info_str())) return;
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
  return Pass::BackwardInput;
}

}  // namespace

bool onednn_suits(const Convolve& job) {
  const Convolution& conv = job.conv;
  if (conv.dtype != kFloat32 || job.result == Convolve::kWeight) return false;
  Convolution whole = conv;
  whole.channels_last = true;
  return plan_for(whole, pass_of(job)) != nullptr;
}

bool convolve_onednn(const Convolve& job) {
  const Convolution& conv = job.conv;
  const std::int64_t image_size = conv.in_channels * conv.rows.input * conv.columns.input;
  const std::int64_t features_size = conv.out_channels * conv.rows.output * conv.columns.output;
  std::atomic<bool> done = true;
  const std::int64_t cost = features_size * divide_up(conv.taps(), kProductsPerOperation);
  parallel_for(conv.batch, cost, [&](std::int64_t begin, std::int64_t end) {
    Convolution share = conv;
    share.batch = end - begin;
    Plan* const plan = plan_for(share, pass_of(job));
    if (plan == nullptr) return done.store(false);
    const OneThreadScope alone;
    const float* const image = as<float>(job.image) + begin * image_size;
    const float* const features = as<float>(job.features) + begin * features_size;
    if (job.result == Convolve::kImage) return plan->run({features, job.weight, image});
    plan->run({image, job.weight, job.bias, features});
  });
  return done;
}

}  // namespace tare::detail

#else

namespace tare::detail {

bool onednn_suits(const Convolve& /*job*/) { return false; }
bool convolve_onednn(const Convolve& /*job*/) { return false; }

}  // namespace tare::detail

#endif
