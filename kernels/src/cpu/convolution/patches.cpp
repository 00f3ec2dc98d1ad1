#include "kernels/src/cpu/convolution/patches.hpp"

#include "kernels/src/cpu/matmul/gemm.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

/// A strip is one row of patches in one image.
template <class T>
class Strips {
 public:
  explicit Strips(const Convolve& job) : job_(job) {}

  void run() const {
    // Enough patches at a time to pay for packing the filters.
    const std::int64_t most = divide_up(192, across_);
    parallel_for(conv_.batch * down_, across_ * taps_ * divide_up(filters_, kProductsPerOperation),
                 [&](std::int64_t begin, std::int64_t end) {
                   const std::int64_t even = divide_up(end - begin, divide_up(end - begin, most));
                   const Scratch<T> patches(even * across_ * taps_);
                   const Scratch<T> features(even * across_ * filters_);
                   for (; begin < end; begin += even)
                     compute(begin, std::min(end, begin + even), patches.data(), features.data());
                 });
  }

 private:
  /// Both buffers have a row for each patch.
  void compute(std::int64_t begin, std::int64_t end, T* patches, T* features) const {
    const std::int64_t count = (end - begin) * across_;
    const T* const weight = as<T>(job_.weight);
    if (is_forward_) {
      move_patches(begin, end, patches);
      multiply(Gemm<T>{count,
                       filters_,
                       taps_,
                       {patches, taps_},
                       {weight, taps_, true},
                       features,
                       filters_,
                       false,
                       as<T>(job_.bias)});
      move_features(begin, end, features);
    } else {
      move_features(begin, end, features);
      multiply(Gemm<T>{count, taps_, filters_, {features, filters_}, {weight, taps_}, patches, taps_, false});
      move_patches(begin, end, patches);
    }
  }

  void move_patches(std::int64_t begin, std::int64_t end, T* patches) const {
    const std::int64_t width = conv_.columns.kernel;
    for (std::int64_t strip = begin; strip < end; ++strip) {
      T* rows = patches + (strip - begin) * across_ * taps_;
      for (std::int64_t channel = 0; channel < conv_.in_channels; ++channel) {
        const std::int64_t plane = strip / down_ * conv_.in_channels + channel;
        T* pixels = as<T>(job_.image) + (plane * down_ + strip % down_) * conv_.rows.kernel * conv_.columns.input;
        for (std::int64_t y = 0; y < conv_.rows.kernel; ++y, rows += width) {
          for (std::int64_t x = 0; x < across_; ++x, pixels += width) {
            T* const row = rows + x * taps_;
            copy_bytes(is_forward_ ? row : pixels, is_forward_ ? pixels : row, width * sizeof(T));
          }
        }
      }
    }
  }

  void move_features(std::int64_t begin, std::int64_t end, T* features) const {
    const std::int64_t plane = down_ * across_;
    while (begin < end) {
      const std::int64_t strips = std::min(end - begin, down_ - begin % down_);
      T* const planar = as<T>(job_.features) + begin / down_ * filters_ * plane + begin % down_ * across_;
      is_forward_ ? transpose(features, filters_, planar, plane, strips * across_, filters_)
                  : transpose(planar, plane, features, filters_, filters_, strips * across_);
      features += strips * across_ * filters_;
      begin += strips;
    }
  }

  const Convolve job_;
  const Convolution& conv_ = job_.conv;
  const bool is_forward_ = job_.result == Convolve::kFeatures;
  const std::int64_t filters_ = conv_.out_channels;
  const std::int64_t taps_ = conv_.taps();
  const std::int64_t down_ = conv_.rows.output;
  const std::int64_t across_ = conv_.columns.output;
};

}  // namespace

bool cuts_patches(const Convolve& job) {
  const auto cuts = [](const Window& side) {
    return side.kernel >= 4 && side.kernel == side.stride && side.dilation == 1 && side.padding == 0 &&
           side.input == side.output * side.kernel;
  };
  return job.result != Convolve::kWeight && job.conv.groups == 1 && cuts(job.conv.rows) && cuts(job.conv.columns);
}

void convolve_patches(const Convolve& job) {
  with_floating_type(job.conv.dtype, [&]<class T>(T) { Strips<T>(job).run(); });
}

}  // namespace tare::detail
