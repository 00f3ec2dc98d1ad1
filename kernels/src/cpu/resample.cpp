// With the channels last, a pixel is a stretch of packets, and a few rows of the result at a time are turned planar.
// The gradients of small planes are turned that way too, and back.
#include <array>
#include <functional>
#include <span>
#include <utility>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"
#include "kernels/src/cpu/simd/packet.hpp"
#include "kernels/src/cpu/small_planes.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

template <class T, bool ChannelsLast>
class Resampler {
 public:
  explicit Resampler(const Resampling& job) : job_(job) {
    for (std::int64_t i = 0; i < width_ - run_; ++i)
      columns_[i] = tap_at(job.columns, i < run_begin_ ? i : i + run_, depth_);
    for (std::int64_t y = 0; y < std::ssize(rows_); ++y) rows_[y] = tap_at(job.rows, y, 1);
  }

  void forward(const T* image, T* result) const {
    const std::int64_t bands = divide_up(height_, band_);
    parallel_for(job_.planes() * bands, band_ * line_, [&](std::int64_t begin, std::int64_t end) {
      const Scratch<T> scratch(ChannelsLast ? band_ * line_ : 0);
      const Scratch<T> stretched(job_.rows.blends() ? 2 * line_ : 0);
      std::array<std::int64_t, 2> held{-1, -1};
      // Neighbouring outputs blend the same two rows, an odd and an even one, so each is stretched only once.
      const auto stretch = [&](std::int64_t row) {
        T* const slot = stretched.data() + row % 2 * line_;
        if (std::exchange(held[row % 2], row) != row) make_row(image + row * input_line_, slot);
        return slot;
      };
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t top = item % bands * band_;
        const std::int64_t rows = std::min(band_, height_ - top);
        const std::int64_t start = item / bands * job_.rows.inputs;
        T* const planar = result + (item / bands * depth_ * height_ + top) * width_;
        for (std::int64_t y = 0, above = -1; y < rows; ++y) {
          const Tap row = row_at(top + y);
          T* const out = (ChannelsLast ? scratch.data() : planar) + y * line_;
          if (!job_.rows.blends()) {
            std::exchange(above, row.first) == row.first ? copy_bytes(out, out - line_, line_ * sizeof(T))
                                                         : make_row(image + (start + row.first) * input_line_, out);
          } else if constexpr (std::is_floating_point_v<T>) {
            map_packets(line_, Blend{row.share}, out, stretch(start + row.first), stretch(start + row.second));
          }
        }
        if constexpr (ChannelsLast) transpose(scratch.data(), depth_, planar, height_ * width_, rows * width_, depth_);
      }
    });
  }

  void backward(const T* grad, T* result) const {
    const std::int64_t area = job_.rows.inputs * job_.columns.inputs;
    const bool gathers = job_.rows.blends() || (!ChannelsLast && job_.rows.step < 1);
    parallel_for(job_.planes(), 2 * height_ * line_, [&](std::int64_t begin, std::int64_t end) {
      const Scratch<T> scratch(ChannelsLast ? band_ * line_ : 0);
      const Scratch<T> turned(ChannelsLast ? area * depth_ : 0);
      const Zeros<T> stretched(gathers ? 2 * line_ : 0);
      std::array<T*, 2> held{};
      // The same two rows gather their terms, and are shrunk when others take their place.
      const auto hold = [&](std::int64_t parity, T* row) {
        T* const slot = stretched.data() + parity * line_;
        T* const before = std::exchange(held[parity], row);
        if (before == row || before == nullptr) return slot;
        add_row(slot, before);
        std::fill_n(slot, line_, T{});
        return slot;
      };
      for (std::int64_t plane = begin; plane < end; ++plane) {
        T* const image = ChannelsLast ? turned.data() : result + plane * area;
        const auto gather = [&](std::int64_t row, const T* terms, T share) {
          T* const slot = hold(row % 2, image + row * input_line_);
          map_packets(line_, Weighted{share}, slot, slot, terms);
        };
        std::fill_n(image, area * depth_, T{});
        for (std::int64_t top = 0; top < height_; top += band_) {
          const std::int64_t rows = std::min(band_, height_ - top);
          const T* const planar = grad + (plane * depth_ * height_ + top) * width_;
          if constexpr (ChannelsLast)
            transpose(planar, height_ * width_, scratch.data(), depth_, depth_, rows * width_);
          for (std::int64_t y = 0; y < rows; ++y) {
            const Tap row = row_at(top + y);
            const T* const terms = (ChannelsLast ? scratch.data() : planar) + y * line_;
            gathers ? gather(row.first, terms, 1 - row.share) : add_row(terms, image + row.first * input_line_);
            if (job_.rows.blends()) gather(row.second, terms, row.share);
          }
        }
        if (gathers) hold(0, nullptr), hold(1, nullptr);
        if constexpr (ChannelsLast) transpose(image, depth_, result + plane * area * depth_, area, area, depth_);
      }
    });
  }

 private:
  struct Tap {
    std::int64_t out;
    std::int64_t first;
    std::int64_t second;
    T share;
  };

  struct Blend {
    T share;

    auto operator()(auto a, auto b) const { return a * (1 - share) + b * share; }
  };

  struct Weighted {
    T share;

    auto operator()(auto sum, auto term) const { return sum + term * share; }
  };

  static Tap tap_at(const Taps& taps, std::int64_t out, std::int64_t stride) {
    const Taps::Tap tap = taps.at(out);
    return {out * stride, tap.first * stride, tap.second * stride, static_cast<T>(tap.second_share)};
  }

  Tap row_at(std::int64_t y) const { return rows_.empty() ? tap_at(job_.rows, y, 1) : rows_[y]; }

  /// A pixel from others.
  [[gnu::always_inline]] void set(T* out, const auto& op, const auto*... in) const {
    if constexpr (ChannelsLast) {
      map_packets(depth_, op, out, in...);
    } else {
      *out = op(*in...);
    }
  }

  void make_row(const T* row, T* out) const {
    if (!job_.columns.blends()) {
      for (const Tap& tap : columns_) set(out + tap.out, std::identity(), row + tap.first);
      if (run_ > 0) copy_bytes(out + run_begin_ * depth_, row + run_source_, run_ * depth_ * sizeof(T));
    } else if constexpr (std::is_floating_point_v<T>) {
      for (const Tap& tap : columns_) set(out + tap.out, Blend{tap.share}, row + tap.first, row + tap.second);
    }
  }

  void add_row(const T* grad, T* row) const {
    if (job_.columns.blends()) {
      for (const auto& [out, first, second, share] : columns_) {
        set(row + first, Weighted{1 - share}, row + first, grad + out);
        set(row + second, Weighted{share}, row + second, grad + out);
      }
      return;
    }
    if (run_ > 0)
      map_packets(run_ * depth_, std::plus(), row + run_source_, row + run_source_, grad + run_begin_ * depth_);
    for (const Tap& tap : columns_) set(row + tap.first, std::plus(), row + tap.first, grad + tap.out);
  }

  const Resampling job_;
  const std::int64_t depth_ = job_.depth();
  const std::int64_t height_ = job_.rows.outputs;
  const std::int64_t width_ = job_.columns.outputs;
  const std::int64_t line_ = width_ * depth_;
  const std::int64_t input_line_ = job_.columns.inputs * depth_;
  const std::int64_t band_ = std::min(height_, divide_up(ChannelsLast ? 64 : 1024, width_));
  /// Between the paddings, a run of columns is copied as it lies.
  const std::int64_t run_begin_ = std::max<std::int64_t>(job_.columns.before, 0);
  const std::int64_t run_source_ = (run_begin_ - job_.columns.before) * depth_;
  const std::int64_t run_ = job_.columns.pads() ? std::clamp<std::int64_t>(job_.columns.before + job_.columns.inputs,
                                                                           run_begin_, std::max(run_begin_, width_)) -
                                                      run_begin_
                                                : 0;
  const std::int64_t listed_rows_ = job_.rows.pads() ? 0 : height_;  ///< Only upsampling's taps are slow to find.
  const Scratch<Tap> taps_{static_cast<std::size_t>(listed_rows_ + width_ - run_)};
  const std::span<Tap> rows_{taps_.data(), taps_.data() + listed_rows_};
  const std::span<Tap> columns_{rows_.end(), rows_.end() + width_ - run_};  ///< The others, as offsets in a row.
};

/// Small planes go in bundles, each as the channels of one image, and any others singly.
template <class T>
void resample_backward(const Resampling& job, const T* grad, T* result) {
  constexpr std::int64_t kBundle = 128 / sizeof(T);
  const std::int64_t area = job.rows.inputs * job.columns.inputs;
  const bool is_small = area <= 1 << 14 && (!job.columns.pads() || job.columns.inputs < 32);
  const std::int64_t bundles = is_small ? job.planes() / kBundle : 0;
  const std::int64_t done = bundles * kBundle;
  if (bundles > 0)
    Resampler<T, true>({job.dtype, bundles, kBundle, job.rows, job.columns, true, true}).backward(grad, result);
  if (done == job.planes()) return;
  Resampler<T, false>({job.dtype, job.planes() - done, 1, job.rows, job.columns, false, true})
      .backward(grad + done * job.rows.outputs * job.columns.outputs, result + done * area);
}

}  // namespace

void CpuBackend::resample(const Resampling& job, const void* in, void* out) {
  with_type(job.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      if (job.transposed) return resample_backward(job, as<T>(in), as<T>(out));
      if (resample_small_planes(job, as<T>(in), as<T>(out))) return;
      if (job.channels_last) return Resampler<T, true>(job).forward(as<T>(in), as<T>(out));
    }
    Resampler<T, false>(job).forward(as<T>(in), as<T>(out));
  });
}

}  // namespace tare::detail
