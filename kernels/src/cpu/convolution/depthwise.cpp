// The lanes of a packet are channels, so the sums are made as [taps, channels] and turned at the end.
#include "kernels/src/cpu/convolution/depthwise.hpp"

#include <vector>

#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet.hpp"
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
    const auto [begin, end] = side.inside(shift, side.output);
    stretches.push_back(begin < end ? Stretch{begin, begin * side.stride + shift, end - begin} : Stretch{});
  }
  return stretches;
}

/// Adds the products of two rows to the sums of one row of taps, for `Width` packets of channels from `channel`.
template <int Width, class T>
void add_rows(const Convolution& conv, const std::vector<Stretch>& stretches, std::int64_t channel, const T* grad,
              const T* in, T* sums, std::int64_t leading) {
  const std::int64_t channels = conv.in_channels;
  const std::int64_t in_step = conv.columns.stride * channels;
  const std::int64_t lanes = Width == 1 ? channels - channel : kLanes<T>;
  for (const auto& [output, input, count] : stretches) {
    const T* const g = grad + output * channels + channel;
    const T* const x = in + input * channels + channel;
    Packet<T> totals[Width] = {};
    for (std::int64_t i = 0; i < count; ++i) {
      for (int k = 0; k < Width; ++k)
        totals[k] +=
            load_up_to(g + i * channels + k * kLanes<T>, lanes) * load_up_to(x + i * in_step + k * kLanes<T>, lanes);
    }
    for (int k = 0; k < Width; ++k) {
      T* const sum = sums + channel + k * kLanes<T>;
      store_packet(sum, load_packet(sum) + totals[k]);
    }
    sums += leading;
  }
}

template <class T>
void weight_gradient_by_channels(const Convolution& conv, const T* grad, const T* in, T* out) {
  const std::int64_t channels = conv.in_channels;
  const std::int64_t leading = divide_up(channels, kLanes<T>) * kLanes<T>;
  const std::vector<Stretch> stretches = stretches_of(conv.columns);
  const auto add_all_channels = [&](const T* grad_row, const T* in_row, T* sums) {
    std::int64_t channel = 0;
    for (; channel + 4 * kLanes<T> <= channels; channel += 4 * kLanes<T>)
      add_rows<4>(conv, stretches, channel, grad_row, in_row, sums, leading);
    for (; channel < channels; channel += kLanes<T>)
      add_rows<1>(conv, stretches, channel, grad_row, in_row, sums, leading);
  };
  const auto add_share = [&](std::int64_t begin, std::int64_t end, T* sums) {
    for (std::int64_t row = begin; row < end; ++row) {
      const T* const image = in + row / conv.rows.output * conv.rows.input * conv.columns.input * channels;
      const std::int64_t top = row % conv.rows.output * conv.rows.stride - conv.rows.padding;
      for (std::int64_t tap = 0, y = top; tap < conv.rows.kernel; ++tap, y += conv.rows.dilation) {
        if (y >= 0 && y < conv.rows.input)
          add_all_channels(grad + row * conv.columns.output * channels, image + y * conv.columns.input * channels,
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
