// The limits come from timing the ways on random shapes, with AVX2 and with AVX-512.
#include "kernels/src/cpu/convolution/algorithm.hpp"

#include <algorithm>

#include "kernels/src/cpu/convolution/onednn.hpp"
#include "kernels/src/cpu/convolution/patches.hpp"
#include "kernels/src/cpu/convolution/winograd.hpp"

namespace tare::detail {
namespace {

/// How many products each input is in, which must pay for any copy of it.
std::int64_t uses_of(const Convolution& conv) {
  return conv.out_channels * conv.rows.kernel * conv.columns.kernel / (conv.rows.stride * conv.columns.stride);
}

/// Whether the windows reach across half of the image or more.
bool has_wide_windows(const Window& side) { return side.output <= 2 * ((side.extent() - 1) / side.stride); }

/// Whether the planar kernels would spend most of their time on short rows and their padding, on reversing the
/// filters, or on lanes that hold no filter.
bool is_cramped(const Convolve& job) {
  const Convolution& conv = job.conv;
  const std::int64_t width = conv.columns.output;
  if (cuts_patches(job)) return false;
  switch (job.result) {
    case Convolve::kFeatures:
      return (width < 8 || has_wide_windows(conv.columns)) && conv.batch > 1 && uses_of(conv) >= 8;
    case Convolve::kImage: return width < 12 || conv.pixels() <= 512;
    default: return width < 4 || (width < 20 && conv.out_channels < 8);
  }
}

}  // namespace

ConvolutionWay way_of(const Convolve& job) {
  using enum ConvolutionWay;
  const Convolution& conv = job.conv;
  const std::int64_t channels = conv.in_channels;
  const std::int64_t filters = conv.out_channels;
  const bool cramped = is_cramped(job);
  if (conv.groups > 1) {
    const bool is_slow_planar =
        conv.groups == channels ? conv.columns.output <= 16 : cramped && channels / conv.groups >= 8;
    if ((!conv.channels_last && !is_slow_planar) || channels < 8) return Planar;
    if (conv.is_depthwise() && job.result == Convolve::kWeight) return Depthwise;
    return onednn::suits(job) ? OneDnn : Planar;
  }
  if (!conv.channels_last && !cramped) return Planar;

  const std::int64_t area = conv.rows.kernel * conv.columns.kernel;
  const std::int64_t uses = uses_of(conv);
  // With the channels last, the lanes of a packet are channels of the result.
  if (job.result == Convolve::kFeatures && filters < 8 && uses >= 5) return Planar;
  if (job.result == Convolve::kImage && channels < 4 && !cramped && area > 1) return Planar;
  // On Intel's processors, Winograd's method saves too little on the smallest images to pay for a change of format.
  const bool pays_for_winograd = std::min(channels, filters) >= 64 && (!conv.channels_last || conv.columns.output >= 8);
  if (job.result != Convolve::kWeight && suits_winograd(conv) && pays_for_winograd) return Planar;

  // oneDNN alone skips the padding, but it rearranges the filters, which takes many outputs to pay for.
  const bool is_much_padding =
      job.result != Convolve::kImage && conv.columns.padding >= 2 && has_wide_windows(conv.columns);
  if (is_much_padding && conv.pixels() >= 512 && onednn::suits(job)) return OneDnn;

  const bool unfolds_quickly = channels * conv.columns.kernel >= 64 || job.result == Convolve::kImage;
  if (unfolds_quickly && filters >= 96) return Unfolded;
  if (unfolds_quickly && job.result == Convolve::kWeight && (conv.is_strided() || uses < 32)) return Unfolded;
  if (onednn::suits(job)) return OneDnn;
  if (job.result == Convolve::kImage) return filters >= 16 || uses < 8 || cramped ? Unfolded : Planar;
  return cramped || area == 1 || (unfolds_quickly && uses < 256) ? Unfolded : Planar;
}

}  // namespace tare::detail
