// 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), as in Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks" (2016): a square of four outputs takes 16 products for each channel, not 36. Patches of 4 x 4 inputs and
// the filters are each turned into 16 terms, which are multiplied term by term as matrices over the channels.
// FastPath::Winograd makes resnet 1.15 and unet 1.2 times as fast.
#include <atomic>
#include <functional>

#include <tare/kernels/small_vector.hpp>

#include "kernels/src/cpu/convolution/algorithms.hpp"
#include "kernels/src/cpu/convolution/window_layout.hpp"
#include "kernels/src/cpu/matmul/gemm.hpp"
#include "kernels/src/cpu/matmul/tile.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

using Floats = Packet<float>;
constexpr int kTerms = 16;
/// Patches at a time.
constexpr std::int64_t kChunk = 64;
/// In filters.
constexpr std::int64_t kCostOfPicking = 40;
/// Keeps the rows of a buffer in different sets of the cache.
constexpr std::int64_t kSkew = 16;

/// [9, channels] to [16, channels].
void filter_terms(const float* __restrict taps, std::int64_t channels, float* __restrict terms) {
  const auto spread = [](Floats a, Floats b, Floats c) { return std::array{a, (a + c + b) / 2, (a + c - b) / 2, c}; };
  for (std::int64_t next = 0; next < channels; next += kLanes<float>) {
    const std::int64_t c = std::min(next, channels - kLanes<float>);
    const auto tap = [&](int i) { return load_packet(taps + i * channels + c); };
    const std::array rows{spread(tap(0), tap(1), tap(2)), spread(tap(3), tap(4), tap(5)),
                          spread(tap(6), tap(7), tap(8))};
    for (int x = 0; x < 4; ++x) {
      const auto column = spread(rows[0][x], rows[1][x], rows[2][x]);
      for (int y = 0; y < 4; ++y) store_packet(terms + (4 * y + x) * channels + c, column[y]);
    }
  }
}

/// One packet of patches, whose 16 inputs are `load` of their offsets.
template <class Load>
void patch_terms(const Load& load, const std::int64_t* offsets, float* terms, std::int64_t term_stride) {
  const auto mix = [](Floats a, Floats b, Floats c, Floats d) { return std::array{a - c, b + c, c - b, b - d}; };
  const auto row = [&](int y) {
    const auto at = [&](int x) { return load(offsets[4 * y + x]); };
    return mix(at(0), at(1), at(2), at(3));
  };
  const std::array rows{row(0), row(1), row(2), row(3)};
  for (int x = 0; x < 4; ++x) {
    const auto column = mix(rows[0][x], rows[1][x], rows[2][x], rows[3][x]);
    for (int y = 0; y < 4; ++y) store_packet(terms + (4 * y + x) * term_stride, column[y]);
  }
}

/// [16, kChunk] to two rows of 2 x kChunk outputs. False if any is not finite.
bool outputs_of(const float* __restrict sums, std::int64_t count, float bias, float* __restrict rows) {
  int faults = 0;
#pragma omp simd reduction(| : faults)
  for (std::int64_t i = 0; i < count; ++i) {
    const auto at = [&](int y, int x) { return sums[(4 * y + x) * kChunk + i]; };
    const auto upper = [&](int x) { return at(0, x) + (at(1, x) + at(2, x)); };
    const auto lower = [&](int x) { return at(1, x) - at(2, x) - at(3, x); };
    const float a = rows[2 * i] = upper(0) + upper(1) + upper(2) + bias;
    const float b = rows[2 * i + 1] = upper(1) - upper(2) - upper(3) + bias;
    const float c = rows[2 * (kChunk + i)] = lower(0) + lower(1) + lower(2) + bias;
    const float d = rows[2 * (kChunk + i) + 1] = lower(1) - lower(2) - lower(3) + bias;
    faults |= static_cast<int>((a + b + c + d) * 0 != 0);
  }
  return faults == 0;
}

class Winograd {
 public:
  Winograd(const Convolution& conv, const float* weight, const float* bias, float* out)
      : conv_(conv),
        layout_(as_patches(conv), 0),
        bias_(bias),
        out_(out),
        filters_(conv.out_channels * filter_stride_) {
    for (std::int64_t c = 0; c < channels_; ++c) channel_offsets_.push_back(c * kChunk);
    // On small images, the ends of rows waste more products than it costs to pick the patches one by one.
    // FastPath::WinogradOnSmallImages makes resnet 1.1 times as fast.
    const WindowLayout::Band band = layout_.band(0);
    if ((layout_.stretch(band) - layout_.most_outputs()) * conv.out_channels >
            kCostOfPicking * layout_.most_outputs() &&
        is_enabled(FastPath::WinogradOnSmallImages)) {
      picks_ = layout_.output_offsets();
      picks_.resize(picks_.size() + kLanes<float>);
    }
    parallel_for(conv.out_channels, kTerms * channels_, [&](std::int64_t begin, std::int64_t end) {
      const Scratch<float> taps(9 * channels_);
      for (std::int64_t f = begin; f < end; ++f) {
        transpose(weight + 9 * f * channels_, 9, taps.data(), channels_, channels_, 9);
        filter_terms(taps.data(), channels_, filters_.data() + f * filter_stride_);
      }
    });
  }

  /// An infinity would turn into NaN here, where the plain sum keeps it. So it gives up on either.
  bool run(const float* in) {
    const std::int64_t shares =
        layout_.bands() < 4 * get_num_threads() && layout_.bands() % get_num_threads() != 0 ? get_num_threads() : 1;
    const std::int64_t cost =
        layout_.most_outputs() * kTerms * channels_ * conv_.out_channels / kProductsPerOperation / shares;
    parallel_for(layout_.bands() * shares, cost, [&](std::int64_t begin, std::int64_t end) {
      const Zeros<float> patches(layout_.size());
      const Scratch<float> terms(kTerms * term_stride_);
      for (std::int64_t item = begin; item < end; ++item) {
        const WindowLayout::Band band = layout_.band(item / shares);
        layout_.copy(band, in, patches.data());
        const std::int64_t count = picks_.empty() ? layout_.stretch(band) : start_of(band, band.images, 0);
        for (std::int64_t first = 0; first < count; first += kChunk) {
          const std::int64_t packets = divide_up(std::min(kChunk, count - first), kLanes<float>);
          make_terms(patches.data(), first, packets, terms.data());
          const auto boundary = [&](std::int64_t share) { return conv_.out_channels * share / shares; };
          finish(terms.data(), packets, pieces_of(band, first), boundary(item % shares), boundary(item % shares + 1));
        }
      }
    });
    return is_finite_;
  }

 private:
  /// A part of one output row, and where it lies in what outputs_of() gives.
  struct Piece {
    std::int64_t from;
    std::int64_t to;
    std::int64_t count;
  };
  using Pieces = SmallVector<Piece, 32>;

  static Convolution as_patches(Convolution conv) {
    for (Window* side : {&conv.rows, &conv.columns})
      *side = {side->input, divide_up(side->output, 2), 4, 2, side->padding};
    return conv;
  }

  /// The number of a row's first patch.
  std::int64_t start_of(const WindowLayout::Band& band, std::int64_t image, std::int64_t row) const {
    return picks_.empty() ? layout_.row_offset(image, row)
                          : (image * band.rows + row) * divide_up(conv_.columns.output, 2);
  }

  void make_terms(const float* patches, std::int64_t first, std::int64_t packets, float* terms) const {
    for (std::int64_t c = 0; c < channels_; ++c) {
      for (std::int64_t i = 0; i < packets * kLanes<float>; i += kLanes<float>) {
        const auto make = [&](const auto& load) {
          patch_terms(load, &layout_.tap_offsets()[kTerms * c], terms + c * kChunk + i, term_stride_);
        };
        const auto pick = [&](std::int64_t offset) {
          Floats picked{};
          for (int lane = 0; lane < kLanes<float>; ++lane) picked[lane] = patches[offset + picks_[first + i + lane]];
          return picked;
        };
        picks_.empty() ? make([&](std::int64_t offset) { return load_packet(patches + offset + first + i); })
                       : make(pick);
      }
    }
  }

  Pieces pieces_of(const WindowLayout::Band& band, std::int64_t first) const {
    Pieces pieces;
    for (std::int64_t image = 0; image < band.images; ++image) {
      for (std::int64_t y = 2 * band.row; y < std::min(2 * (band.row + band.rows), conv_.rows.output); ++y) {
        const std::int64_t start = 2 * (start_of(band, image, y / 2 - band.row) - first);
        const std::int64_t x = std::max<std::int64_t>(-start, 0);
        const std::int64_t count = std::min(conv_.columns.output, 2 * kChunk - start) - x;
        const std::int64_t row = (band.image + image) * conv_.out_channels * conv_.rows.output + y;
        if (count > 0) pieces.push_back({y % 2 * 2 * kChunk + start + x, row * conv_.columns.output + x, count});
      }
    }
    return pieces;
  }

  void finish(const float* terms, std::int64_t packets, const Pieces& pieces, std::int64_t first_filter,
              std::int64_t end_filter) {
    constexpr std::int64_t kSumStride = kTerms * kChunk + kSkew;
    alignas(64) std::array<float, kTileRows * kSumStride> sums;
    alignas(64) std::array<float, 4 * kChunk> rows;
    for_each_tile_of_rows(first_filter, end_filter, [&](std::int64_t filter, int count) {
      for (int term = 0; term < kTerms; ++term) {
        Tiles<float> tiles{
            channels_, channel_offsets_.data(), {}, terms + term * term_stride_, &sums[term * kChunk], kSumStride,
            false};
        for (int i = 0; i < count; ++i) tiles.a[i] = filters_.data() + (filter + i) * filter_stride_ + term * channels_;
        multiply_tiles<Lookup::B>(count, packets * kLanes<float>, tiles);
      }
      for (int i = 0; i < count; ++i) {
        if (!outputs_of(&sums[i * kSumStride], packets * kLanes<float>, bias_ != nullptr ? bias_[filter + i] : 0,
                        rows.data()))
          is_finite_ = false;
        float* const plane = out_ + (filter + i) * conv_.rows.output * conv_.columns.output;
        for (const Piece& piece : pieces) map_row(piece.count, std::identity(), plane + piece.to, &rows[piece.from]);
      }
    });
  }

  const Convolution conv_;
  const WindowLayout layout_;
  const float* bias_;
  float* out_;
  const std::int64_t channels_ = conv_.in_channels;
  const std::int64_t filter_stride_ = kTerms * channels_ + kSkew;
  const std::int64_t term_stride_ = channels_ * kChunk + kSkew;
  const Scratch<float> filters_;
  std::vector<std::int64_t> channel_offsets_;
  std::vector<std::int64_t> picks_;
  std::atomic<bool> is_finite_ = true;
};

}  // namespace

bool convolve_winograd(const Convolution& conv, const float* in, const float* weight, const float* bias, float* out) {
  return Winograd(conv, weight, bias, out).run(in);
}

}  // namespace tare::detail
