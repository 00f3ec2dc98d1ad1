#include <algorithm>

#include <Eigen/Core>

#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {

namespace {

namespace simd = Eigen::internal;

/// In squares of a register a side, or of the widest smaller register that fits.
template <class Register, class T>
void transpose_in(const T* from, std::int64_t from_leading, T* to, std::int64_t to_leading, std::int64_t rows,
                  std::int64_t columns) {
  using Half = typename simd::unpacket_traits<Register>::half;
  constexpr int kSide = simd::unpacket_traits<Register>::size;
  // A register as wide as a cache line straddles two at each access, unless the rows are whole lines apart.
  const bool straddles = sizeof(Register) == 64 && (from_leading | to_leading) % kSide != 0;
  if (rows < kSide || columns < kSide || straddles) {
    if constexpr (!std::is_same_v<Half, Register>)
      return transpose_in<Half>(from, from_leading, to, to_leading, rows, columns);
    for (std::int64_t row = 0; row < rows; ++row) {
      for (std::int64_t column = 0; column < columns; ++column)
        to[column * to_leading + row] = from[row * from_leading + column];
    }
    return;
  }
  // A strip fills whole cache lines of the result. A last square that would stick out overlaps the one before.
  constexpr std::int64_t kStrip = 128 / sizeof(T);
  for (std::int64_t strip = 0; strip < rows; strip += kStrip) {
    for (std::int64_t across = 0; across < columns; across += kSide) {
      const std::int64_t column = std::min(across, columns - kSide);
      for (std::int64_t down = strip; down < std::min(rows, strip + kStrip); down += kSide) {
        const std::int64_t row = std::min(down, rows - kSide);
        simd::PacketBlock<Register, kSide> square;
        for (int i = 0; i < kSide; ++i)
          square.packet[i] = simd::ploadu<Register>(from + (row + i) * from_leading + column);
        simd::ptranspose(square);
        for (int i = 0; i < kSide; ++i) simd::pstoreu(to + (column + i) * to_leading + row, square.packet[i]);
      }
    }
  }
}

}  // namespace

template <class T>
void transpose(const T* from, std::int64_t from_leading, T* to, std::int64_t to_leading, std::int64_t rows,
               std::int64_t columns) {
  transpose_in<typename simd::packet_traits<T>::type>(from, from_leading, to, to_leading, rows, columns);
}

template void transpose(const float*, std::int64_t, float*, std::int64_t, std::int64_t, std::int64_t);
template void transpose(const double*, std::int64_t, double*, std::int64_t, std::int64_t, std::int64_t);

}  // namespace tare::detail
