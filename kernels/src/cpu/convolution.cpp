// Convolution as a matrix product: the windows under a few output rows are unfolded into columns, and the weights
// multiply them. It takes what oneDNN does not.
#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/gemm.hpp"
#include "kernels/src/cpu/onednn.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/planar.hpp"

namespace tare::detail {
namespace {

/// The work is cut into tiles: some output rows of one group of one image.
template <class T>
class Unfolding {
 public:
  explicit Unfolding(const Convolution& conv)
      : conv_(conv),
        channels_(conv.in_channels / conv.groups),
        filters_(conv.out_channels / conv.groups),
        taps_(channels_ * conv.rows.kernel * conv.columns.kernel),
        in_plane_(conv.rows.input * conv.columns.input),
        out_plane_(conv.rows.output * conv.columns.output),
        tile_rows_(std::clamp<std::int64_t>(kTileElements / (taps_ * conv.columns.output), 1, conv.rows.output)),
        tiles_per_group_(divide_up(conv.rows.output, tile_rows_)),
        tile_elements_(taps_ * tile_rows_ * conv.columns.output) {}

  void forward(const T* in, const T* weight, const T* bias, T* out) const {
    parallel_for(tile_count(), tile_elements_, [&](std::int64_t begin, std::int64_t end) {
      for_each_tile(begin, end, [&](const Tile& tile, T* columns) {
        unfold(tile, in, columns);
        for (std::int64_t f = 0; bias != nullptr && f < filters_; ++f) {
          std::fill_n(out + tile.out + f * out_plane_, tile.pixels, bias[tile.filter + f]);
        }
        multiply(Gemm<T>{filters_,
                         tile.pixels,
                         taps_,
                         {weight + tile.filter * taps_, taps_},
                         {columns, tile.pixels},
                         out + tile.out,
                         out_plane_,
                         bias != nullptr});
      });
    });
  }

  void backward_input(const T* grad, const T* weight, T* out) const {
    // Neighbouring tiles add into the same rows, so a thread takes whole groups.
    parallel_for(conv_.batch * conv_.groups, taps_ * out_plane_, [&](std::int64_t begin, std::int64_t end) {
      std::fill(out + begin * channels_ * in_plane_, out + end * channels_ * in_plane_, T{});
      for_each_tile(begin * tiles_per_group_, end * tiles_per_group_, [&](const Tile& tile, T* columns) {
        multiply(Gemm<T>{taps_,
                         tile.pixels,
                         filters_,
                         {weight + tile.filter * taps_, taps_, true},
                         {grad + tile.out, out_plane_},
                         columns,
                         tile.pixels,
                         false});
        for_each_stretch(tile, [&](std::int64_t column, std::int64_t pixel, std::int64_t length) {
          for (std::int64_t i = 0; i < length; ++i) out[pixel + i * conv_.columns.stride] += columns[column + i];
        });
      });
    });
  }

  void backward_weight(const T* grad, const T* in, T* out) const {
    const auto add_tiles = [&](std::int64_t begin, std::int64_t end, T* partial) {
      for_each_tile(begin, end, [&](const Tile& tile, T* columns) {
        unfold(tile, in, columns);
        multiply(Gemm<T>{filters_,
                         taps_,
                         tile.pixels,
                         {grad + tile.out, out_plane_},
                         {columns, tile.pixels, true},
                         partial + tile.filter * taps_,
                         taps_,
                         true});
      });
    };
    parallel_accumulate(tile_count(), tile_elements_, out, conv_.out_channels * taps_, add_tiles);
  }

 private:
  static constexpr std::int64_t kTileElements = 65536;

  struct Tile {
    std::int64_t in;      ///< Where the group starts in the input.
    std::int64_t out;     ///< Where the tile starts in the output.
    std::int64_t filter;  ///< The group's first.
    std::int64_t first_row;
    std::int64_t rows;
    std::int64_t pixels;
  };

  std::int64_t tile_count() const { return conv_.batch * conv_.groups * tiles_per_group_; }

  template <class Body>
  void for_each_tile(std::int64_t begin, std::int64_t end, const Body& body) const {
    const Scratch<T> columns(tile_elements_);
    for (std::int64_t i = begin; i < end; ++i) {
      const std::int64_t group = i / tiles_per_group_;
      const std::int64_t row = i % tiles_per_group_ * tile_rows_;
      const std::int64_t rows = std::min(tile_rows_, conv_.rows.output - row);
      body(Tile{group * channels_ * in_plane_, group * filters_ * out_plane_ + row * conv_.columns.output,
                group % conv_.groups * filters_, row, rows, rows * conv_.columns.output},
           columns.data());
    }
  }

  /// Calls `stretch(position in the columns, position in the input, length)` for all that is not padding.
  template <class Stretch>
  void for_each_stretch(const Tile& tile, const Stretch& stretch) const {
    const Window& down = conv_.rows;
    const Window& across = conv_.columns;
    for (std::int64_t tap = 0; tap < taps_; ++tap) {
      const std::int64_t plane = tile.in + tap / (down.kernel * across.kernel) * in_plane_;
      const std::int64_t top = tap / across.kernel % down.kernel * down.dilation - down.padding;
      const std::int64_t left = tap % across.kernel * across.dilation - across.padding;
      const std::int64_t first = divide_up(std::max<std::int64_t>(-left, 0), across.stride);
      const std::int64_t last = std::min(across.output, divide_up(across.input - left, across.stride));
      for (std::int64_t row = 0; first < last && row < tile.rows; ++row) {
        const std::int64_t y = top + (tile.first_row + row) * down.stride;
        if (y < 0 || y >= down.input) continue;
        stretch(tap * tile.pixels + row * across.output + first,
                plane + y * across.input + left + first * across.stride, last - first);
      }
    }
  }

  void unfold(const Tile& tile, const T* in, T* columns) const {
    if (conv_.rows.padding > 0 || conv_.columns.padding > 0) std::fill_n(columns, taps_ * tile.pixels, T{});
    for_each_stretch(tile, [&](std::int64_t column, std::int64_t pixel, std::int64_t length) {
      for (std::int64_t i = 0; i < length; ++i) columns[column + i] = in[pixel + i * conv_.columns.stride];
    });
  }

  const Convolution conv_;
  const std::int64_t channels_;  ///< Of one group, as are the filters.
  const std::int64_t filters_;
  const std::int64_t taps_;
  const std::int64_t in_plane_;
  const std::int64_t out_plane_;
  const std::int64_t tile_rows_;
  const std::int64_t tiles_per_group_;
  const std::int64_t tile_elements_;
};

}  // namespace

void CpuBackend::convolve(const Convolve& job) {
  if (onednn::convolve(job)) return;
  if (job.conv.channels_last) return convolve_through_planar(*this, scratch_allocator(), 0, job);
  with_floating_type(job.conv.dtype, [&]<class T>(T) {
    const Unfolding<T> unfolding(job.conv);
    T* image = as<T>(job.image);
    T* weight = as<T>(job.weight);
    T* features = as<T>(job.features);
    switch (job.result) {
      case Convolve::kFeatures: return unfolding.forward(image, weight, as<T>(job.bias), features);
      case Convolve::kImage: return unfolding.backward_input(features, weight, image);
      case Convolve::kWeight: return unfolding.backward_weight(features, image, weight);
    }
  });
}

}  // namespace tare::detail
