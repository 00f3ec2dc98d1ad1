#include <array>
#include <optional>
#include <utility>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"
#include "kernels/src/cpu/simd/packet_math.hpp"

namespace tare::detail {
namespace {

/// Rows of an operand, `step` elements apart. With a mask of 0 a row is one packet, which stands for all of it.
struct Input {
  const void* data;
  std::int64_t mask = -1;
  std::int64_t step = 0;
};
using Loop = void (*)(std::int64_t rows, std::int64_t count, void* out, const Input* in);

template <class F, class T, std::size_t... I>
[[gnu::flatten]] void loop(std::int64_t rows, std::int64_t count, void* results, const Input* in) {
  auto* out = as<std::conditional_t<kFunctor<F>.predicate, bool, T>>(results);
  std::array operands = {as<T>(in[I].data)...};
  for (; rows > 0; --rows, out += count, ((operands[I] += in[I].step), ...)) {
    if constexpr (std::is_floating_point_v<T> && !kFunctor<F>.predicate) {
      const std::array masks = {in[I].mask...};
      const auto result = [&](std::int64_t i) { return F::call(load_packet(operands[I] + (i & masks[I]))...); };
      // The tail goes through a packet too, so that a result does not depend on its position. That overlaps the one
      // before, so it is computed first, in case `out` is an operand.
      const std::int64_t last = count - kLanes<T>;
      const Packet<T> tail =
          F::call((last < 0 ? load_lanes(operands[I], count) : load_packet(operands[I] + (last & masks[I])))...);
      std::int64_t i = 0;
      for (; count >= kLongRow && i + kLanes<T> < last; i += 2 * kLanes<T>) {
        for (std::int64_t line = 0; line < 2 * kLanes<T>; line += 64 / sizeof(T)) {
          (__builtin_prefetch(operands[I] + ((i + line + kAhead<T>)&masks[I])), ...);
          fetch_ahead(out + i + line);
        }
        const Packet<T> first = result(i);
        const Packet<T> second = result(i + kLanes<T>);
        store_packet(out + i, first);
        store_packet(out + i + kLanes<T>, second);
      }
      for (; i < last; i += kLanes<T>) store_packet(out + i, result(i));
      last < 0 ? store_lanes(out, count, tail) : store_packet(out + last, tail);
    } else {
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) out[i] = F::call(operands[I][i]...);
    }
  }
}

template <class F, class T>
constexpr Loop loop_of() {
  if constexpr (kComputesIn<F, T>) {
    return []<std::size_t... I>(std::index_sequence<I...>) { return &loop<F, T, I...>; }
    (std::make_index_sequence<kFunctor<F>.arity>());
  } else {
    return nullptr;
  }
}

template <class... F>
constexpr auto loop_table(TypeList<F...> /*functors*/) {
  return std::array{std::array<Loop, 5>{nullptr, loop_of<F, std::uint8_t>(), loop_of<F, std::int64_t>(),
                                        loop_of<F, float>(), loop_of<F, double>()}...};
}

/// By functor, then by dtype.
constexpr auto kLoops = loop_table(fn::All{});

/// The shortest innermost axis, which divides the others.
std::int64_t row_of(const Map& map) {
  std::int64_t row = map.count;
  for (int i = 0; i < map.functor.arity; ++i) row = std::min(row, map.in[i].axes.back().size);
  return row;
}

bool is_in_packets(const Map& map) { return is_floating_point(map.dtype) && !map.functor.predicate; }

/// As many as spread() has room for.
constexpr std::int64_t kMostRows = sizeof(BlockBuffer) / kPacketBytes;

/// For an operand that is one number along each row. They lie `step` apart from `offset`.
Input spread(const Strided& operand, std::int64_t offset, std::int64_t rows, std::int64_t step, Dtype dtype,
             BlockBuffer& buffer) {
  with_floating_type(dtype, [&]<class T>(T) {
    with_type(operand.dtype, [&]<class From>(From) {
      const From* const numbers = as<From>(operand.data) + offset;
      for (std::int64_t row = 0; row < rows; ++row)
        store_packet(as<T>(buffer.bytes) + kLanes<T> * row, static_cast<T>(numbers[row * step]) - Packet<T>{});
    });
  });
  return {buffer.bytes, 0, dtype == kFloat32 ? kLanes<float> : kLanes<double>};
}

/// Whether it is one short row, or one number, over and over.
bool repeats(const Strided& operand, std::int64_t row) {
  return operand.is_constant() ||
         (row < kLongRow && operand.axes.size() == 2 && operand.axes[0].stride == 0 && operand.axes[1].size == row);
}

/// How many of an operand's rows lie evenly apart, and how far.
Axis axis_down(const Axes& axes, std::int64_t row) {
  return axes.back().size == row ? axes[axes.size() - 2] : Axis{axes.back().size / row, axes.back().stride * row};
}

/// Whether each row of each operand can be read where it lies, and that beats copying them into blocks.
bool suits_rows(const Map& map, Dtype dtype, std::int64_t row) {
  // Only the widest registers have a quick store of some lanes.
  const int shortest = !is_in_packets(map) ? 16 : dtype == kFloat64 ? 4 : kPacketBytes == 64 ? 6 : 8;
  if (row < shortest || row == map.count) return false;
  bool needs_copies = false;
  for (int i = 0; i < map.functor.arity; ++i) {
    const Strided& operand = map.in[i];
    const std::int64_t stride = operand.axes.back().stride;
    if (stride == 0 ? !is_in_packets(map) : stride != 1 || operand.dtype != dtype) return false;
    if (axis_down(operand.axes, row).size * row <= 64) return false;  // Too little for one call of the loop.
    needs_copies = needs_copies || !(operand.is_contiguous() || repeats(operand, row));
  }
  return needs_copies;
}

/// Into a contiguous result, as many rows at a time as lie evenly apart in every operand.
void map_rows(const Map& map, Loop loop, std::int64_t row, std::int64_t begin, std::int64_t end) {
  std::int64_t even = map.count / row;
  std::array<std::int64_t, kMaxArity> steps{};
  for (int i = 0; i < map.functor.arity; ++i) {
    const Axis down = axis_down(map.in[i].axes, row);
    even = std::min(even, down.size);
    steps[i] = down.stride;
  }
  std::array<BlockBuffer, kMaxArity> buffers;
  std::array<Input, kMaxArity> in{};
  while (begin < end) {
    const std::int64_t count = std::min(row - begin % row, end - begin);
    const std::int64_t rows = count < row ? 1 : std::min({kMostRows, even - begin / row % even, (end - begin) / row});
    for (int i = 0; i < map.functor.arity; ++i) {
      const Strided& operand = map.in[i];
      const std::int64_t offset = offset_at(operand.axes, begin);
      in[i] = operand.axes.back().stride == 0 ? spread(operand, offset, rows, steps[i], map.dtype, buffers[i])
                                              : Input{advance(operand.data, operand.dtype, offset), -1, steps[i]};
    }
    loop(rows, count, advance(map.out.data, map.out.dtype, begin), in.data());
    begin += rows * count;
  }
}

/// An operand that lies the other way. One row would use little of each cache line, so a band of them is turned.
class TurnedRows {
 public:
  static bool suit(const Strided& operand, Dtype dtype) {
    return are_transposed(operand.axes) && operand.axes.back().size <= kLongestTurnedRow && operand.dtype == dtype &&
           is_floating_point(dtype);
  }

  TurnedRows(const Strided& operand, std::int64_t end) : operand_(operand), rows_end_(divide_up(end, row_) * row_) {}

  /// The rest of a row, from a position no earlier than the last.
  const void* from(std::int64_t position) {
    if (position >= end_) {
      begin_ = position / row_ * row_;
      end_ = std::min(begin_ + kRows * row_, rows_end_);
      read_elements(operand_.data, operand_.dtype, operand_.axes, begin_, end_ - begin_, band_.data(), operand_.dtype);
    }
    return advance(band_.data(), operand_.dtype, position - begin_);
  }

 private:
  static constexpr std::int64_t kRows = 32;
  const Strided& operand_;
  const std::int64_t row_ = operand_.axes.back().size;
  const std::int64_t rows_end_;
  const Scratch<char> band_{kRows * row_ * element_size(operand_.dtype)};
  std::int64_t begin_ = 0;
  std::int64_t end_ = 0;
};

/// For any operands, through buffers. Long rows go one at a time, which spares most copying, and short ones in a whole
/// number, so that a row that repeats is written out only once.
void map_blocks(const Map& map, Dtype dtype, Loop loop, std::int64_t row, std::int64_t begin, std::int64_t end) {
  const Dtype result_dtype = map.functor.predicate ? kBool : dtype;
  const bool writes_directly = map.out.is_contiguous() && map.out.dtype == result_dtype;
  const std::int64_t block = row < kLongRow ? kBlock / row * row : kBlock;
  std::array<BlockBuffer, kMaxArity + 1> buffers;
  std::array<Input, kMaxArity> in{};
  std::array<std::optional<TurnedRows>, kMaxArity> turned;
  for (int i = 0; i < map.functor.arity && row >= kLongRow; ++i) {
    if (TurnedRows::suit(map.in[i], dtype)) turned[i].emplace(map.in[i], end);
  }
  std::int64_t row_end = row < kLongRow ? end : (begin / row + 1) * row;
  for (std::int64_t first = begin, count = 0; first < end; first += count) {
    if (first == row_end) row_end += row;
    count = std::min({block, end - first, row_end - first});
    for (int i = 0; i < map.functor.arity; ++i) {
      const Strided& operand = map.in[i];
      if (first != begin && repeats(operand, row)) continue;
      if (is_in_packets(map) && operand.axes.back().stride == 0 && (row >= kLongRow || operand.is_constant())) {
        in[i] = spread(operand, offset_at(operand.axes, first), 1, 0, dtype, buffers[i]);
      } else if (std::optional<TurnedRows>& rows = turned[i]) {
        in[i] = {rows->from(first)};
      } else {
        in[i] = {view_block(operand, first, operand.is_constant() ? std::min(block, end - first) : count, dtype,
                            buffers[i])};
      }
    }
    loop(1, count, writes_directly ? advance(map.out.data, result_dtype, first) : buffers.back().bytes, in.data());
    if (!writes_directly) write_elements(map.out, first, count, buffers.back().bytes, result_dtype);
  }
}

}  // namespace

void CpuBackend::map(const Map& map) {
  const Dtype dtype = map.dtype == kBool ? kUInt8 : map.dtype;
  const Loop loop = kLoops[map.functor.id][static_cast<std::size_t>(dtype)];
  const bool writes_directly = map.out.is_contiguous() && map.out.dtype == (map.functor.predicate ? kBool : dtype);
  bool is_plain = map.count < kBlock && writes_directly;
  std::array<Input, kMaxArity> in;
  for (int i = 0; i < map.functor.arity; ++i) {
    is_plain = is_plain && map.in[i].is_contiguous() && map.in[i].dtype == dtype;
    in[i] = {map.in[i].data};
  }
  if (is_plain) return loop(1, map.count, map.out.data, in.data());

  const std::int64_t row = row_of(map);
  const std::int64_t unit = row < kLongRow ? row : 64;
  const bool by_rows = writes_directly && suits_rows(map, dtype, row);
  parallel_for(divide_up(map.count, unit), unit * (map.functor.domain == Domain::Floating ? 4 : 1),
               [&](std::int64_t first, std::int64_t last) {
                 const std::int64_t end = std::min(last * unit, map.count);
                 by_rows ? map_rows(map, loop, row, first * unit, end)
                         : map_blocks(map, dtype, loop, row, first * unit, end);
               });
}

}  // namespace tare::detail
