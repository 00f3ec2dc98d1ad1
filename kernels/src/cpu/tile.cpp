#include "kernels/src/cpu/tile.hpp"

#include <utility>

namespace tare::detail {
namespace {

template <Lookup Which, class T, int Rows, int Width>
void multiply(const Tiles<T>& tiles, std::int64_t count) {
  const std::int64_t* const offsets = tiles.offsets;
  const std::int64_t depth = tiles.depth;
  const std::int64_t b_leading = tiles.b_leading;
  const T* a[Rows];
  for (int i = 0; i < Rows; ++i) a[i] = tiles.a[i];
  for (std::int64_t tile = 0; tile < count; ++tile) {
    const T* b = tiles.b + tile * (Which == Lookup::B ? Width * kLanes<T> : tiles.b_next);
    T* out = tiles.out + tile * Width * kLanes<T>;
    Packet<T> sums[Rows][Width] = {};
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) __builtin_prefetch(out + i * tiles.out_leading + Width * kLanes<T> - 1, 1);
#pragma GCC unroll 2
    for (std::int64_t k = 0; k < depth; ++k) {
      const T* row = Which == Lookup::B ? b + offsets[k] : b + k * b_leading;
      const std::int64_t term = Which == Lookup::A ? offsets[k] : k;
      Packet<T> right[Width];
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) right[j] = load_packet(row + j * kLanes<T>);
#pragma GCC unroll 8
      for (int i = 0; i < Rows; ++i) {
        const T left = a[i][term];
#pragma GCC unroll 8
        for (int j = 0; j < Width; ++j) sums[i][j] += left * right[j];
      }
    }
    const std::int64_t out_leading = tiles.out_leading;
    const T* start = tiles.accumulate ? out : tiles.bias != nullptr ? tiles.bias + (out - tiles.out) : nullptr;
    const std::int64_t start_leading = tiles.accumulate ? out_leading : 0;
#pragma GCC unroll 8
    for (int i = 0; i < Rows; ++i) {
#pragma GCC unroll 8
      for (int j = 0; j < Width; ++j) {
        if (start != nullptr) sums[i][j] += load_packet(start + i * start_leading + j * kLanes<T>);
        store_packet(out + i * out_leading + j * kLanes<T>, sums[i][j]);
      }
    }
  }
}

template <Lookup Which>
constexpr int widest(int rows) {
  return Which == Lookup::A ? kTileWidth : widest_tile(rows);
}

/// By rows and then by width, up to 8.
template <Lookup Which, class T, int... I>
constexpr auto kernels(std::integer_sequence<int, I...> /*all*/) {
  return std::array{&multiply<Which, T, I / 8 + 1, std::min(I % 8 + 1, widest<Which>(I / 8 + 1))>...};
}

}  // namespace

template <Lookup Which, class T>
void multiply_tiles(int rows, std::int64_t packets, const Tiles<T>& tiles) {
  static constexpr auto kKernels = kernels<Which, T>(std::make_integer_sequence<int, 8 * kTileRows>());
  const int width = widest<Which>(rows);
  if (packets <= width) return kKernels[8 * (rows - 1) + packets - 1](tiles, 1);
  const std::int64_t whole = packets / width;
  kKernels[8 * (rows - 1) + width - 1](tiles, whole);
  if (packets % width == 0) return;
  const std::int64_t done = whole * width * kLanes<T>;
  Tiles<T> last = tiles;
  last.b += Which == Lookup::B ? done : whole * tiles.b_next;
  if (last.bias != nullptr) last.bias += done;
  last.out += done;
  kKernels[8 * (rows - 1) + packets % width - 1](last, 1);
}

template void multiply_tiles<Lookup::A>(int, std::int64_t, const Tiles<float>&);
template void multiply_tiles<Lookup::A>(int, std::int64_t, const Tiles<double>&);
template void multiply_tiles<Lookup::B>(int, std::int64_t, const Tiles<float>&);
template void multiply_tiles<Lookup::B>(int, std::int64_t, const Tiles<double>&);

}  // namespace tare::detail
