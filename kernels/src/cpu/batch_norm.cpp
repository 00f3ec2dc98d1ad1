// Batch normalisation in as few passes over memory as it can take.
#include <cmath>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet.hpp"

namespace tare::detail {
namespace {

/// Reads an element, or a packet of them, and the numbers of their channels.
template <class T, class Value, bool AcrossChannels>
struct Place {
  std::int64_t index;
  std::int64_t channel;

  static Value read(const T* from) {
    Value value;
    std::memcpy(&value, from, sizeof value);
    return value;
  }
  Value element(const T* all) const {
    if constexpr (!std::is_same_v<Value, T>) fetch_ahead(all + index);
    return read(all + index);
  }
  Value of_channel(const T* each) const { return AcrossChannels ? read(each + channel) : each[channel] - Value{}; }
};

/// Memory is rows of [channels, pixels]. With the channels last, each pixel is such a row.
template <class T>
class Channels {
 public:
  explicit Channels(const BatchNormalize& norm)
      : count(norm.channels),
        pixels_(norm.channels_last ? 1 : norm.pixels),
        rows_(norm.batch * norm.pixels / pixels_) {}

  double length() const { return static_cast<double>(rows_ * pixels_); }

  /// out = formula(place).
  template <class Formula>
  void map(T* out, const Formula formula) const {
    parallel_for(rows_, count * pixels_, [*this, out, formula](std::int64_t begin, std::int64_t end) {
      const auto write = [&](const auto& place) {
        const auto value = formula(place);
        std::memcpy(out + place.index, &value, sizeof value);
      };
      for (std::int64_t row = begin; row < end; ++row) {
        if (pixels_ == 1) visit<true>(row * count, count, 0, write);
        for (std::int64_t c = 0; pixels_ > 1 && c < count; ++c)
          visit<false>((row * count + c) * pixels_, pixels_, c, write);
      }
    });
  }

  /// Each channel's sum of first(place), and after all those, of second(place).
  template <class First, class Second>
  std::vector<double> sum(const First first, const Second second) const {
    std::vector<double> sums(2 * count);
    parallel_accumulate(
        rows_, count * pixels_, sums.data(), 2 * count, [&](std::int64_t begin, std::int64_t end, double* totals) {
          pixels_ == 1 ? sum_down(begin, end, first, second, totals) : sum_along(begin, end, first, second, totals);
        });
    return sums;
  }

  std::int64_t count;

 private:
  static constexpr std::int64_t kStretch = 1024;

  template <class Value>
  static void add(T* to, Value term) {
    term += Place<T, Value, true>::read(to);
    std::memcpy(to, &term, sizeof term);
  }

  /// Partial sums have `lanes` for each total, and are emptied before they lose precision.
  void empty(T* partial, std::int64_t lanes, double* totals) const {
    for (std::int64_t i = 0; i < 2 * count; ++i) {
      for (std::int64_t lane = 0; lane < lanes; ++lane) totals[i] += std::exchange(partial[i * lanes + lane], T{});
    }
  }

  /// With the channels side by side, a few rows at a time in registers.
  void sum_down(std::int64_t begin, std::int64_t end, const auto first, const auto second, double* totals) const {
    const Zeros<T> partial(2 * count);
    const auto add_rows = [&, sums = partial.data(), width = count]<int Rows>(std::int64_t row) {
      visit<true>(row * width, width, 0, [&](auto place) {
        auto one = first(place);
        auto other = second(place);
        for (int i = 1; i < Rows; ++i) {
          place.index += width;
          one += first(place);
          other += second(place);
        }
        add(sums + place.channel, one);
        add(sums + width + place.channel, other);
      });
    };
    for (std::int64_t row = begin; row < end; empty(partial.data(), 1, totals)) {
      const std::int64_t stop = std::min(end, row + 128);
      for (; row + 4 <= stop; row += 4) add_rows.template operator()<4>(row);
      for (; row < stop; ++row) add_rows.template operator()<1>(row);
    }
  }

  /// Along each channel's pixels.
  void sum_along(std::int64_t begin, std::int64_t end, const auto first, const auto second, double* totals) const {
    const Zeros<T> partial(2 * count * kLanes<T>);
    for (std::int64_t row = begin, terms = 0; row < end; ++row) {
      for (std::int64_t c = 0; c < count; ++c) {
        for (std::int64_t done = 0; done < pixels_; done += kStretch) {
          Packet<T> one{};
          Packet<T> other{};
          T rests[2] = {};
          visit<false>((row * count + c) * pixels_ + done, std::min(kStretch, pixels_ - done), c,
                       [&](const auto& place) {
                         if constexpr (std::is_same_v<decltype(first(place)), T>) {
                           rests[0] += first(place);
                           rests[1] += second(place);
                         } else {
                           one += first(place);
                           other += second(place);
                         }
                       });
          add(partial.data() + c * kLanes<T>, one);
          add(partial.data() + (count + c) * kLanes<T>, other);
          totals[c] += rests[0];
          totals[count + c] += rests[1];
        }
      }
      terms += divide_up(pixels_, kStretch);
      if (terms < 32 && row + 1 < end) continue;
      empty(partial.data(), kLanes<T>, totals);
      terms = 0;
    }
  }

  template <bool AcrossChannels, class Visit>
  [[gnu::flatten]] static void visit(std::int64_t start, std::int64_t length, std::int64_t channel, const Visit& each) {
    std::int64_t i = 0;
    for (; i + kLanes<T> <= length; i += kLanes<T>)
      each(Place<T, Packet<T>, AcrossChannels>{start + i, AcrossChannels ? i : channel});
    if constexpr (AcrossChannels && kPacketBytes > 16) {
      if (i + kLanes<T> / 2 <= length) {
        each(Place<T, typename PacketOf<T, kPacketBytes / 2>::Type, true>{start + i, i});
        i += kLanes<T> / 2;
      }
    }
    for (; i < length; ++i) each(Place<T, T, AcrossChannels>{start + i, AcrossChannels ? i : channel});
  }

  std::int64_t pixels_;
  std::int64_t rows_;
};

template <class T>
void normalize(const BatchNormalize& norm, T* out) {
  const Channels<T> channels(norm);
  const T* const in = as<T>(norm.in);
  T* const mean = as<T>(norm.mean);
  std::vector<T> scales(channels.count);
  std::vector<double> sums;
  if (norm.training) {
    const auto plain = [=](const auto& at) { return at.element(in); };
    sums = channels.sum(plain, [=](const auto& at) { return decltype(plain(at)){}; });
    for (std::int64_t c = 0; c < channels.count; ++c) mean[c] = static_cast<T>(sums[c] / channels.length());
    const auto centred = [=](const auto& at) { return at.element(in) - at.of_channel(mean); };
    sums = channels.sum(centred, [=](const auto& at) { return centred(at) * centred(at); });
  }
  for (std::int64_t c = 0; c < channels.count; ++c) {
    const double variance = norm.training ? sums[channels.count + c] / channels.length() : as<T>(norm.running_var)[c];
    const auto inverse = static_cast<T>(1 / std::sqrt(variance + norm.eps));
    scales[c] = inverse * as<T>(norm.weight)[c];
    if (!norm.training) continue;
    mean[c] += static_cast<T>(sums[c] / channels.length());  // What rounding left out of the first pass.
    as<T>(norm.rstd)[c] = inverse;
    if (norm.running_mean == nullptr) continue;
    const auto blend = [&](void* running, double value) {
      as<T>(running)[c] = static_cast<T>(norm.momentum * value + (1 - norm.momentum) * as<T>(running)[c]);
    };
    blend(norm.running_mean, mean[c]);
    blend(norm.running_var, variance * channels.length() / (channels.length() - 1));
  }
  channels.map(out, [=, scale = scales.data(), bias = as<T>(norm.bias)](const auto& at) {
    return (at.element(in) - at.of_channel(mean)) * at.of_channel(scale) + at.of_channel(bias);
  });
}

template <class T>
void gradients(const BatchNormalize& norm, const T* grad, T* grad_in, T* grad_weight, T* grad_bias) {
  const Channels<T> channels(norm);
  const auto centred = [in = as<T>(norm.in), mean = as<T>(norm.mean)](const auto& at) {
    return at.element(in) - at.of_channel(mean);
  };
  const std::vector<double> sums = channels.sum([=](const auto& at) { return at.element(grad); },
                                                [=](const auto& at) { return at.element(grad) * centred(at); });

  // scale * (grad - mean(grad) - normalized * mean(grad * normalized)), or in eval only the first term.
  std::vector<T> factors(3 * channels.count);
  T* const scale = factors.data();
  T* const slope = scale + channels.count;
  T* const shift = slope + channels.count;
  for (std::int64_t c = 0; c < channels.count; ++c) {
    const T inverse = as<T>(norm.rstd)[c];
    grad_bias[c] = static_cast<T>(sums[c]);
    grad_weight[c] = static_cast<T>(sums[channels.count + c] * inverse);
    scale[c] = inverse * as<T>(norm.weight)[c];
    slope[c] = static_cast<T>(-grad_weight[c] * inverse * scale[c] / channels.length());
    shift[c] = static_cast<T>(-sums[c] * scale[c] / channels.length());
  }
  const auto scaled = [=](const auto& at) { return at.element(grad) * at.of_channel(scale); };
  if (!norm.training) return channels.map(grad_in, scaled);
  channels.map(grad_in, [=](const auto& at) {
    return scaled(at) + (centred(at) * at.of_channel(slope) + at.of_channel(shift));
  });
}

}  // namespace

bool CpuBackend::batch_norm(const BatchNormalize& norm, void* out) {
  with_floating_type(norm.dtype, [&]<class T>(T) { normalize(norm, as<T>(out)); });
  return true;
}

bool CpuBackend::batch_norm_backward(const BatchNormalize& norm, const void* grad, void* grad_in, void* grad_weight,
                                     void* grad_bias) {
  with_floating_type(norm.dtype, [&]<class T>(T) {
    gradients(norm, as<T>(grad), as<T>(grad_in), as<T>(grad_weight), as<T>(grad_bias));
  });
  return true;
}

}  // namespace tare::detail
