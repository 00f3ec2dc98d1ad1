// With the channels last, a pixel is a stretch of packets, and a few rows of the result at a time are turned planar.
#include <functional>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

template <class T, bool ChannelsLast>
class Resampler {
 public:
  explicit Resampler(const Resampling& job) : job_(job), columns_(job.columns.outputs) {
    for (std::int64_t x = 0, start = 0; x < width_; ++x) {
      columns_[x] = tap_at(job.columns, x, depth_);
      if (x > 0 && columns_[x].first != columns_[x - 1].first + depth_) start = x;
      if (x + 1 - start > std::max<std::int64_t>(run_end_ - run_begin_, 7)) run_begin_ = start, run_end_ = x + 1;
    }
  }

  void forward(const T* image, T* result) const {
    const std::int64_t height = job_.rows.outputs;
    const std::int64_t bands = divide_up(height, band_);
    parallel_for(job_.planes() * bands, band_ * width_ * depth_, [&](std::int64_t begin, std::int64_t end) {
      const Scratch<T> scratch(ChannelsLast ? band_ * width_ * depth_ : 0);
      for (std::int64_t item = begin; item < end; ++item) {
        const std::int64_t top = item % bands * band_;
        const std::int64_t rows = std::min(band_, height - top);
        T* const planar = result + (item / bands * depth_ * height + top) * width_;
        for (std::int64_t y = 0; y < rows; ++y)
          make_row(image + item / bands * plane_, top + y,
                   (ChannelsLast ? scratch.data() : planar) + y * width_ * depth_);
        if constexpr (ChannelsLast) transpose(scratch.data(), depth_, planar, height * width_, rows * width_, depth_);
      }
    });
  }

  void backward(const T* grad, T* image) const {
    const std::int64_t height = job_.rows.outputs;
    parallel_for(job_.planes(), 2 * height * width_ * depth_, [&](std::int64_t begin, std::int64_t end) {
      const Scratch<T> scratch(ChannelsLast ? band_ * width_ * depth_ : 0);
      for (std::int64_t plane = begin; plane < end; ++plane) {
        std::fill_n(image + plane * plane_, plane_, T{});
        for (std::int64_t top = 0; top < height; top += band_) {
          const std::int64_t rows = std::min(band_, height - top);
          const T* const planar = grad + (plane * depth_ * height + top) * width_;
          if constexpr (ChannelsLast) transpose(planar, height * width_, scratch.data(), depth_, depth_, rows * width_);
          for (std::int64_t y = 0; y < rows; ++y)
            add_row((ChannelsLast ? scratch.data() : planar) + y * width_ * depth_, top + y, image + plane * plane_);
        }
      }
    });
  }

 private:
  /// With offsets in the image.
  struct Tap {
    std::int64_t first;
    std::int64_t second;
    T share;

    auto blend(auto a, auto b) const { return a * (1 - share) + b * share; }
  };

  static Tap tap_at(const Taps& taps, std::int64_t out, std::int64_t stride) {
    const Taps::Tap tap = taps.at(out);
    return {tap.first * stride, tap.second * stride, static_cast<T>(tap.second_share)};
  }

  /// A pixel from others.
  [[gnu::always_inline]] void set(T* out, const auto& op, const auto*... in) const {
    if constexpr (ChannelsLast) {
      map_packets(depth_, op, out, in...);
    } else {
      *out = op(*in...);
    }
  }

  void make_row(const T* image, std::int64_t y, T* out) const {
    const std::int64_t depth = ChannelsLast ? depth_ : 1;
    const Tap row = tap_at(job_.rows, y, job_.columns.inputs * depth);
    const T* const upper = image + row.first;
    const T* const lower = image + row.second;
    if (!job_.columns.blends()) {
      for (std::int64_t x = 0; x < run_begin_; ++x) set(out + x * depth, std::identity(), upper + columns_[x].first);
      std::copy_n(upper + columns_[run_begin_].first, (run_end_ - run_begin_) * depth, out + run_begin_ * depth);
      for (std::int64_t x = run_end_; x < width_; ++x) set(out + x * depth, std::identity(), upper + columns_[x].first);
    } else if constexpr (std::is_floating_point_v<T>) {
      const bool blends_rows = job_.rows.blends();
      for (const Tap tap : columns_) {
        const auto across = [=](auto a, auto b) { return tap.blend(a, b); };
        const auto both = [=](auto a, auto b, auto c, auto d) { return row.blend(across(a, b), across(c, d)); };
        blends_rows ? set(out, both, upper + tap.first, upper + tap.second, lower + tap.first, lower + tap.second)
                    : set(out, across, upper + tap.first, upper + tap.second);
        out += depth;
      }
    }
  }

  void add_row(const T* grad, std::int64_t y, T* image) const {
    const std::int64_t depth = ChannelsLast ? depth_ : 1;
    const auto add_to_row = [&](T* row, T row_share) {
      const auto add = [&](std::int64_t offset, std::int64_t x, T share) {
        set(
            row + offset, [=](auto sum, auto term) { return sum + term * share; }, row + offset, grad + x * depth);
      };
      if (job_.columns.blends()) {
        for (std::int64_t x = 0; x < width_; ++x) {
          add(columns_[x].first, x, row_share * (1 - columns_[x].share));
          add(columns_[x].second, x, row_share * columns_[x].share);
        }
        return;
      }
      for (std::int64_t x = 0; x < run_begin_; ++x) add(columns_[x].first, x, 1);
      T* const run = row + columns_[run_begin_].first;
      map_packets((run_end_ - run_begin_) * depth, std::plus(), run, run, grad + run_begin_ * depth);
      for (std::int64_t x = run_end_; x < width_; ++x) add(columns_[x].first, x, 1);
    };
    const Tap row = tap_at(job_.rows, y, job_.columns.inputs * depth);
    add_to_row(image + row.first, 1 - row.share);
    if (job_.rows.blends()) add_to_row(image + row.second, row.share);
  }

  const Resampling job_;
  const std::int64_t depth_ = job_.depth();
  const std::int64_t width_ = job_.columns.outputs;
  const std::int64_t plane_ = job_.rows.inputs * job_.columns.inputs * depth_;
  const std::int64_t band_ = std::min(job_.rows.outputs, divide_up(ChannelsLast ? 64 : 1024, width_));
  std::vector<Tap> columns_;
  /// The longest stretch of columns that is copied as it lies, if one is long enough to gain by it.
  std::int64_t run_begin_ = 0;
  std::int64_t run_end_ = 0;
};

}  // namespace

void CpuBackend::resample(const Resampling& job, const void* in, void* out) {
  with_type(job.dtype, [&]<class T>(T) {
    if constexpr (std::is_floating_point_v<T>) {
      const auto run = [&](const auto& resampler) {
        job.transposed ? resampler.backward(as<T>(in), as<T>(out)) : resampler.forward(as<T>(in), as<T>(out));
      };
      job.channels_last ? run(Resampler<T, true>(job)) : run(Resampler<T, false>(job));
    } else {
      Resampler<T, false>(job).forward(as<T>(in), as<T>(out));
    }
  });
}

}  // namespace tare::detail
