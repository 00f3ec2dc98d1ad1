// A block of b is packed into panels one tile wide, and stays in the second-level cache while a's rows pass over it.
#include "kernels/src/cpu/matmul/gemm.hpp"

#include <functional>

#include <Eigen/Core>

#include "kernels/internal/dispatch.hpp"
#include "kernels/src/cpu/matmul/tile.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

constexpr std::int64_t kSmallSide = 8;
constexpr std::int64_t kBlockDepth = 384;
/// As many as the processor can fetch ahead.
constexpr std::int64_t kStreamedRows = 16;
constexpr std::int64_t kLongRowBytes = 1000;
constexpr std::int64_t kBlockBytes = 256 << 10;
/// Of a transposed a, this many rows are turned together, so that each of its cache lines is fetched once.
constexpr std::int64_t kBandRows = 48;
constexpr std::int64_t kBandLeading = kBlockDepth + 16;

template <class T>
class BlockProduct {
 public:
  static constexpr std::int64_t kPanel = kTileWidth * kLanes<T>;

  explicit BlockProduct(const Gemm<T>& gemm)
      : gemm_(gemm),
        streams_b_(gemm.m <= kTileRows && !gemm.b.transposed && gemm.b.leading * sizeof(T) > kLongRowBytes),
        depth_(divide_up(gemm.k, divide_up(gemm.k, streams_b_ ? kStreamedRows : kBlockDepth))),
        width_(std::min(divide_up(gemm.n, kPanel), kBlockBytes / (depth_ * kPanel * std::int64_t{sizeof(T)})) * kPanel),
        copies_a_(gemm.a.transposed && gemm.a.leading > 64 && gemm.k >= kSmallSide),
        packed_(depth_ * width_ + (copies_a_ ? kBandRows * kBandLeading : 0)) {
    const std::int64_t step = gemm.a.transposed && !copies_a_ ? gemm.a.leading : 1;
    for (std::int64_t k = 0; k < depth_; ++k) offsets_[k] = k * step;
  }

  void run() const {
    const FlushDenormals flush;
    for (std::int64_t column = 0; column < gemm_.n; column += width_) {
      for (std::int64_t k = 0; k < gemm_.k; k += depth_) {
        multiply_block(column, std::min(width_, gemm_.n - column), k, std::min(depth_, gemm_.k - k));
      }
    }
  }

 private:
  void multiply_block(std::int64_t column, std::int64_t columns, std::int64_t k, std::int64_t depth) const {
    Tiles<T> tiles{depth,
                   offsets_.data(),
                   {},
                   packed_.data(),
                   kPanel,
                   depth * kPanel,
                   nullptr,
                   gemm_.out_leading,
                   gemm_.accumulate || k > 0,
                   k == 0 && gemm_.bias != nullptr ? gemm_.bias + column : nullptr};
    const GemmOperand<T> b{gemm_.b.at(k, column), gemm_.b.leading, gemm_.b.transposed};
    // Short rows lie close enough together as they are.
    const bool has_few_rows = gemm_.m <= 2 * kTileRows;
    const bool is_close = streams_b_ || b.leading * sizeof(T) <= (has_few_rows ? kLongRowBytes : 256);
    // A packet that sticks out of a row must still lie within b.
    const bool may_overhang = has_few_rows && (gemm_.k - k - depth) * b.leading >= kLanes<T>;
    if (!b.transposed && (columns % kLanes<T> == 0 || may_overhang) && is_close) {
      tiles.b = b.data;
      tiles.b_leading = b.leading;
      tiles.b_next = kPanel;
    } else {
      pack_panels(b, depth, columns, packed_.data(), depth);
    }
    // The last rows are left to be shared out evenly.
    const std::int64_t stacked = columns <= kPanel && !copies_a_ ? gemm_.m / kTileRows - 2 : 0;
    if (stacked > 0) {
      for (int i = 0; i < kTileRows; ++i) tiles.a[i] = gemm_.a.at(i, k);
      tiles.out = gemm_.out + column;
      multiply_stacked_tiles(stacked, columns, tiles);
    }
    T* const band = packed_.data() + depth_ * width_;
    for (std::int64_t top = std::max<std::int64_t>(stacked, 0) * kTileRows; top < gemm_.m; top += kBandRows) {
      const std::int64_t height = std::min(kBandRows, gemm_.m - top);
      if (copies_a_) transpose(gemm_.a.at(top, k), gemm_.a.leading, band, kBandLeading, depth, height);
      for_each_tile_of_rows(0, height, [&](std::int64_t first, int rows) {
        for (int i = 0; i < rows; ++i)
          tiles.a[i] = copies_a_ ? band + (first + i) * kBandLeading : gemm_.a.at(top + first + i, k);
        tiles.out = gemm_.out + (top + first) * gemm_.out_leading + column;
        multiply_tiles<Lookup::A>(rows, columns, tiles);
      });
    }
  }

  const Gemm<T>& gemm_;
  bool streams_b_;  ///< With one tile of rows, b is read once, and packing it would not pay.
  std::int64_t depth_;
  std::int64_t width_;
  bool copies_a_;
  Scratch<T> packed_;
  std::array<std::int64_t, kBlockDepth> offsets_;
};

template <class T, class Body>
void with_matrix(const GemmOperand<T>& operand, std::int64_t rows, std::int64_t columns, const Body& body) {
  using Eigen::Dynamic;
  if (operand.transposed) {
    return body(Eigen::Map<const Eigen::Matrix<T, Dynamic, Dynamic, Eigen::ColMajor>, 0, Eigen::OuterStride<>>(
        operand.data, rows, columns, operand.leading));
  }
  body(Eigen::Map<const Eigen::Matrix<T, Dynamic, Dynamic, Eigen::RowMajor>, 0, Eigen::OuterStride<>>(
      operand.data, rows, columns, operand.leading));
}

/// A matrix times one column, which is bound by memory.
template <class T>
void multiply_vector(const Gemm<T>& gemm) {
  using Vector = Eigen::Matrix<T, Eigen::Dynamic, 1>;
  const std::int64_t step = gemm.b.transposed ? 1 : gemm.b.leading;
  const Scratch<T> copy(step == 1 ? 0 : gemm.k);
  for (std::int64_t k = 0; step != 1 && k < gemm.k; ++k) copy.data()[k] = gemm.b.data[k * step];
  const Eigen::Map<const Vector> vector(step == 1 ? gemm.b.data : copy.data(), gemm.k);
  Eigen::Map<Vector> out(gemm.out, gemm.m);
  if (!gemm.accumulate) out.setZero();
  if (gemm.m == 1 && (!gemm.a.transposed || gemm.a.leading == 1)) {
    out[0] += Eigen::Map<const Vector>(gemm.a.data, gemm.k).dot(vector);
    return;
  }
  const bool is_one_column = gemm.k == 1 && gemm.a.leading == 1;
  with_matrix(is_one_column ? GemmOperand<T>{gemm.a.data, gemm.m, true} : gemm.a, gemm.m, gemm.k,
              [&](const auto& a) { out.noalias() += a * vector; });
}

template <class T>
GemmOperand<T> flipped(const GemmOperand<T>& operand) {
  return {operand.data, operand.leading, !operand.transposed};
}

/// For a product so small that packing it would take longer.
template <class T>
void multiply_small(const Gemm<T>& gemm) {
  for (std::int64_t column = 0; column < gemm.n; column += kLanes<T>) {
    const std::int64_t lanes = std::min<std::int64_t>(gemm.n - column, kLanes<T>);
    std::array<Packet<T>, kSmallSide> rows;
    for (std::int64_t k = 0; k < gemm.k; ++k) {
      rows[k] = gemm.b.transposed ? Packet<T>{} : load_up_to(gemm.b.at(k, column), lanes);
      for (std::int64_t j = 0; gemm.b.transposed && j < lanes; ++j) rows[k][j] = *gemm.b.at(k, column + j);
    }
    for (std::int64_t i = 0; i < gemm.m; ++i) {
      T* const out = gemm.out + i * gemm.out_leading;
      Packet<T> sum{};
      for (std::int64_t k = 0; k < gemm.k; ++k) sum += *gemm.a.at(i, k) * rows[k];
      if (const T* start = gemm.accumulate ? out : gemm.bias) sum += load_up_to(start + column, lanes);
      store_up_to(out + column, lanes, sum);
    }
  }
}

/// Where b's columns are contiguous, so few rows would not pay for packing it. A block of b serves them all.
template <class T>
void multiply_by_rows(const Gemm<T>& gemm) {
  const FlushDenormals flush;
  const std::int64_t block = divide_up(kBlockBytes / 8 / sizeof(T), gemm.k) * 8;
  for (std::int64_t column = 0; column < gemm.n; column += block) {
    for (std::int64_t i = 0; i < gemm.m; ++i) {
      multiply(Gemm<T>{1,
                       std::min(block, gemm.n - column),
                       gemm.k,
                       {gemm.a.at(i, 0), gemm.a.leading, gemm.a.transposed},
                       {gemm.b.at(0, column), gemm.b.leading, true},
                       gemm.out + i * gemm.out_leading + column,
                       gemm.out_leading,
                       gemm.accumulate,
                       gemm.bias != nullptr ? gemm.bias + column : nullptr});
    }
  }
}

template <class T>
void multiply_floats(Gemm<T> gemm) {
  if (gemm.n <= 2 * kLanes<T> && std::max(gemm.m, gemm.k) <= kSmallSide) return multiply_small(gemm);
  if (gemm.m > 1 && gemm.m <= 4 && gemm.b.transposed && gemm.k >= 256) return multiply_by_rows(gemm);
  if (gemm.m > 1 && (gemm.n > 1 || gemm.out_leading > 1)) return BlockProduct<T>(gemm).run();
  for (std::int64_t i = 0; gemm.bias != nullptr && i < gemm.m; ++i) std::copy_n(gemm.bias, gemm.n, gemm.out + i);
  gemm.accumulate = gemm.accumulate || gemm.bias != nullptr;
  if (gemm.n == 1) return multiply_vector(gemm);
  multiply_vector<T>({gemm.n, 1, gemm.k, flipped(gemm.b), flipped(gemm.a), gemm.out, 1, gemm.accumulate});
}

}  // namespace

template <class T>
void pack_panels(const GemmOperand<T>& b, std::int64_t depth, std::int64_t columns, T* panels,
                 std::int64_t panel_depth) {
  constexpr std::int64_t kPanel = kTileWidth * kLanes<T>;
  const std::int64_t whole = columns / kPanel * kPanel;
  for (std::int64_t k = 0; columns % kLanes<T> != 0 && k < depth; ++k)
    store_packet(panels + whole * panel_depth + k * kPanel + (columns - whole) / kLanes<T> * kLanes<T>, Packet<T>{});
  for (std::int64_t column = 0; b.transposed && column < columns; column += kPanel) {
    transpose(b.at(0, column), b.leading, panels + column * panel_depth, kPanel, std::min(kPanel, columns - column),
              depth);
  }
  // A few rows at a time, so that both sides move in long stretches.
  for (std::int64_t top = 0; !b.transposed && top < depth; top += 8) {
    for (std::int64_t column = 0; column < columns; column += kPanel) {
      for (std::int64_t k = top; k < std::min(depth, top + 8); ++k) {
        T* const to = panels + column * panel_depth + k * kPanel;
        column < whole ? map_row(kPanel, std::identity(), to, b.at(k, column))
                       : map_row(columns - whole, std::identity(), to, b.at(k, column));
      }
    }
  }
}

template void pack_panels(const GemmOperand<float>&, std::int64_t, std::int64_t, float*, std::int64_t);
template void pack_panels(const GemmOperand<double>&, std::int64_t, std::int64_t, double*, std::int64_t);

void multiply(const Gemm<float>& gemm) { multiply_floats(gemm); }
void multiply(const Gemm<double>& gemm) { multiply_floats(gemm); }

void multiply(const Gemm<std::int64_t>& gemm) {
  for (std::int64_t i = 0; i < gemm.m; ++i) {
    std::int64_t* const out = gemm.out + i * gemm.out_leading;
    if (!gemm.accumulate) std::fill_n(out, gemm.n, 0);
    for (std::int64_t k = 0; k < gemm.k; ++k) {
      for (std::int64_t j = 0; j < gemm.n; ++j) out[j] += *gemm.a.at(i, k) * *gemm.b.at(k, j);
    }
  }
}

}  // namespace tare::detail
