#include "kernels/src/cpu/convolution/direct_weight_gradient.hpp"

#include "kernels/src/cpu/convolution/window_layout.hpp"
#include "kernels/src/cpu/matmul/gemm.hpp"
#include "kernels/src/cpu/matmul/tile.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet_reducer.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

/// Taps are the rows of each tile, filters its columns, and the sum runs over the outputs. So it is made transposed.
template <class T>
class WeightGradient {
 public:
  WeightGradient(const Convolution& conv, const T* grad, const T* in)
      : conv_(conv),
        grad_(grad),
        in_(in),
        channels_(conv.in_channels / conv.groups),
        filters_(conv.out_channels / conv.groups),
        area_(conv.rows.kernel * conv.columns.kernel),
        leading_(filters_ < 3 ? filters_ : divide_up(filters_, kLanes<T>) * kLanes<T>),
        layout_(conv, leading_) {}

  void run(T* out) const {
    const std::int64_t taps = channels_ * area_;
    const std::int64_t size = conv_.groups * taps * leading_;
    const std::int64_t cost = layout_.most_outputs() * area_ * divide_up(leading_, kProductsPerOperation);
    const Scratch<T> sums(size);
    const auto for_each_group = [&](std::int64_t begin, std::int64_t end, const auto& body) {
      for (std::int64_t group = 0; group < conv_.groups; ++group)
        body(sums.data() + (group * taps + begin * area_) * leading_, out + group * filters_ * taps + begin * area_,
             (end - begin) * area_);
    };
    const auto clear = [&](T* some, T* /*to*/, std::int64_t rows) { std::fill_n(some, rows * leading_, T{}); };
    const auto turn = [&](T* some, T* to, std::int64_t rows) { transpose(some, leading_, to, taps, rows, filters_); };
    // Each thread's own copy of large weights would cost more than preparing every band twice.
    if (size > 65536 && channels_ >= 16) {
      return parallel_for(channels_, cost * layout_.bands(), [&](std::int64_t begin, std::int64_t end) {
        for_each_group(begin, end, clear);
        add(0, layout_.bands(), begin, end, sums.data());
        for_each_group(begin, end, turn);
      });
    }
    parallel_accumulate(
        layout_.bands(), cost * channels_, sums.data(), size,
        [&](std::int64_t begin, std::int64_t end, T* partial) { add(begin, end, 0, channels_, partial); });
    for_each_group(0, channels_, turn);
  }

 private:
  using Band = WindowLayout::Band;
  static constexpr std::int64_t kPanel = kTileWidth * kLanes<T>;

  const T* grad_of(const Band& band, std::int64_t image) const {
    return grad_ +
           (((band.image + image) * conv_.out_channels + band.group * filters_) * conv_.rows.output + band.row) *
               conv_.columns.output;
  }

  void add(std::int64_t first_band, std::int64_t end_band, std::int64_t first_channel, std::int64_t end_channel,
           T* sums) const {
    const Zeros<T> windows(layout_.size());
    const Scratch<T> panels(divide_up(filters_, kPanel) * kPanel * layout_.most_outputs());
    const std::vector<std::int64_t> outputs = layout_.output_offsets();
    for (std::int64_t number = first_band; number < end_band; ++number) {
      const Band band = layout_.band(number);
      layout_.copy(band, in_, windows.data(), first_channel, end_channel);
      T* const group_sums = sums + band.group * channels_ * area_ * leading_;
      if (filters_ < 3) {
        add_by_rows(band, windows.data(), first_channel * area_, end_channel * area_, group_sums);
        continue;
      }
      const std::int64_t per_image = band.rows * conv_.columns.output;
      const std::int64_t depth = band.images * per_image;
      for (std::int64_t image = 0; image < band.images; ++image) {
        pack_panels<T>({grad_of(band, image), conv_.rows.output * conv_.columns.output, true}, per_image, filters_,
                       panels.data() + image * per_image * kPanel, depth);
      }
      for_each_tile_of_rows(first_channel * area_, end_channel * area_, [&](std::int64_t tap, int rows) {
        Tiles<T> tiles{
            depth, outputs.data(), {}, panels.data(), kPanel, depth * kPanel, group_sums + tap * leading_, leading_,
            true};
        for (int i = 0; i < rows; ++i) tiles.a[i] = windows.data() + layout_.tap_offsets()[tap + i];
        multiply_tiles<Lookup::A>(rows, leading_, tiles);
      });
    }
  }

  /// Too few filters would leave a packet mostly empty, as in a depthwise convolution, so here it runs along a row.
  void add_by_rows(const Band& band, const T* windows, std::int64_t first_tap, std::int64_t end_tap, T* sums) const {
    const std::int64_t columns = conv_.columns.output;
    const std::int64_t whole = columns / kLanes<T> * kLanes<T>;
    // The last packet of a row overlaps the one before, or sticks out, and those lanes are dropped.
    const std::int64_t last = std::max<std::int64_t>(columns - kLanes<T>, 0);
    const auto is_new =
        (lane_numbers<T>() >= static_cast<T>(whole - last)) & (lane_numbers<T>() < static_cast<T>(columns - last));
    for (std::int64_t item = first_tap * filters_; item < end_tap * filters_; ++item) {
      Packet<T> body{};
      Packet<T> tail{};
      for (std::int64_t image = 0; image < band.images; ++image) {
        const T* g = grad_of(band, image) + item % filters_ * conv_.rows.output * columns;
        const T* const plane = windows + layout_.tap_offsets()[item / filters_];
        for (std::int64_t row = 0; row < band.rows; ++row, g += columns) {
          const T* x = plane + layout_.row_offset(image, row);
          Packet<T> along{};
          for (std::int64_t i = 0; i < whole; i += kLanes<T>) along += load_packet(g + i) * load_packet(x + i);
          body += along;
          tail += load_up_to(g + last, columns) * load_packet(x + last);
        }
      }
      sums[item] += Lanes<reducer::Sum<T>, T>::fold(body + (is_new ? tail : Packet<T>{}));
    }
  }

  const Convolution conv_;
  const T* grad_;
  const T* in_;
  const std::int64_t channels_;  ///< Of one group, as are the filters.
  const std::int64_t filters_;
  const std::int64_t area_;
  const std::int64_t leading_;
  const WindowLayout layout_;
};

}  // namespace

template <class T>
void weight_gradient(const Convolution& conv, const T* grad, const T* in, T* out) {
  WeightGradient<T>(conv, grad, in).run(out);
}

template void weight_gradient(const Convolution&, const float*, const float*, float*);
template void weight_gradient(const Convolution&, const double*, const double*, double*);

}  // namespace tare::detail
