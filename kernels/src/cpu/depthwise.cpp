// The lanes of a packet are channels, so the sums are made as [taps, channels] and turned at the end.
#include "kernels/src/cpu/depthwise.hpp"

#include <vector>

#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

/// The outputs of a row for which one column of the kernel is inside the image.
struct Stretch {
  std::int64_t output;
  std::int64_t input;
  std::int64_t count;
};

std::vector<Stretch> stretches_of(const Window& side) {
  std::vector<Stretch> stretches;
  for (std::int64_t tap = 0; tap < side.kernel; ++tap) {
    const std::int64_t shift = tap * side.dilation - side.padding;
    const std::int64_t begin = divide_up(std::max<std::int64_t>(-shift, 0), side.stride);
    const std::int64_t end =
        std::min(side.output, divide_up(std::max<std::int64_t>(side.input - shift, 0), side.stride));
    stretches.push_back(begin < end ? Stretch{begin, begin * side.stride + shift, end - begin} : Stretch{});
  }
  return stretches;
}

/// Adds the products along a stretch to `Width` packets of sums, which `load` reads.
template <int Width, class T>
void add_along(std::int64_t count, const T* grad, std::int64_t grad_step, const T* in, std::int64_t in_step, T* sums,
               const auto& load) {
  Packet<T> totals[Width] = {};
  for (std::int64_t i = 0; i < count; ++i) {
    for (int k = 0; k < Width; ++k)
      totals[k] += load(grad + i * grad_step + k * kLanes<T>) * load(in + i * in_step + k * kLanes<T>);
  }
  for (int k = 0; k < Width; ++k) store_packet(sums + k * kLanes<T>, load_packet(sums + k * kLanes<T>) + totals[k]);
}

template <class T>
void weight_gradient_by_channels(const Convolution& conv, const T* grad, const T* in, T* out) {
  const std::int64_t channels = conv.in_channels;
  const std::int64_t leading = divide_up(channels, kLanes<T>) * kLanes<T>;
  const std::vector<Stretch> stretches = stretches_of(conv.columns);
  const auto add_rows = [&](const T* grad_row, const T* in_row, T* row_sums) {
    const auto add = [&]<int Width>(std::integral_constant<int, Width>, std::int64_t channel, const auto& load) {
      T* sums = row_sums + channel;
      for (const auto& [output, input, count] : stretches) {
        add_along<Width>(count, grad_row + output * channels + channel, channels, in_row + input * channels + channel,
                         conv.columns.stride * channels, sums, load);
        sums += leading;
      }
    };
    const auto whole = [](const T* from) { return load_packet(from); };
    std::int64_t channel = 0;
    for (; channel + 4 * kLanes<T> <= channels; channel += 4 * kLanes<T>)
      add(std::integral_constant<int, 4>(), channel, whole);
    for (; channel < channels; channel += kLanes<T>)
      add(std::integral_constant<int, 1>(), channel,
          [left = channels - channel](const T* from) { return load_up_to(from, left); });
  };
  const auto add_share = [&](std::int64_t begin, std::int64_t end, T* sums) {
    for (std::int64_t row = begin; row < end; ++row) {
      const T* const image = in + row / conv.rows.output * conv.rows.input * conv.columns.input * channels;
      const std::int64_t top = row % conv.rows.output * conv.rows.stride - conv.rows.padding;
      for (std::int64_t tap = 0, y = top; tap < conv.rows.kernel; ++tap, y += conv.rows.dilation) {
        if (y >= 0 && y < conv.rows.input)
          add_rows(grad + row * conv.columns.output * channels, image + y * conv.columns.input * channels,
                   sums + tap * conv.columns.kernel * leading);
      }
    }
  };
  const Scratch<T> sums(conv.taps() * leading);
  parallel_accumulate(conv.batch * conv.rows.output, conv.columns.output * divide_up(conv.taps() * channels, 2),
                      sums.data(), conv.taps() * leading, add_share);
  transpose(sums.data(), leading, out, conv.taps(), conv.taps(), channels);
}

}  // namespace

void depthwise_weight_gradient(const Convolve& job) {
  with_floating_type(job.conv.dtype, [&]<class T>(T) {
    weight_gradient_by_channels(job.conv, as<T>(job.features), as<T>(job.image), as<T>(job.weight));
  });
}

}  // namespace tare::detail
