#include <array>
#include <utility>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/packet.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

/// A stretch of an operand. With a mask of 0 it is two packets, which stand for all.
struct Input {
  const void* data;
  std::int64_t mask;
};
using Loop = void (*)(std::int64_t count, void* out, const Input* in);

template <class F, class T, std::size_t... I>
[[gnu::flatten]] void loop(std::int64_t count, void* out, const Input* in) {
  const std::array operands = {as<T>(in[I].data)...};
  if constexpr (std::is_floating_point_v<T> && !kFunctor<F>.predicate) {
    const std::array masks = {in[I].mask...};
    // The tail goes through a packet too, so that a result does not depend on its position. That overlaps the one
    // before, so it is computed first, in case `out` is an operand.
    const std::int64_t last = count - kLanes<T>;
    const Packet<T> tail =
        F::call((last < 0 ? load_lanes(operands[I], count) : load_packet(operands[I] + (last & masks[I])))...);
    const auto result = [&](std::int64_t i, std::int64_t more) {
      return F::call(load_packet(operands[I] + (i & masks[I]) + more)...);
    };
    std::int64_t i = 0;
    for (; i + kLanes<T> < last; i += 2 * kLanes<T>) {
      for (int line = 0; line < 2 * kPacketBytes; line += 64) {
        (__builtin_prefetch(operands[I] + ((i + kAhead<T> + line / sizeof(T)) & masks[I])), ...);
        fetch_ahead(as<T>(out) + i + line / sizeof(T));
      }
      const Packet<T> first = result(i, 0);
      const Packet<T> second = result(i, kLanes<T>);
      store_packet(as<T>(out) + i, first);
      store_packet(as<T>(out) + i + kLanes<T>, second);
    }
    if (i < last) store_packet(as<T>(out) + i, result(i, 0));
    last < 0 ? store_lanes(as<T>(out), count, tail) : store_packet(as<T>(out) + last, tail);
  } else {
    auto* results = static_cast<std::conditional_t<kFunctor<F>.predicate, bool, T>*>(out);
#pragma omp simd
    for (std::int64_t i = 0; i < count; ++i) results[i] = F::call(operands[I][i]...);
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

/// Finds where a position lies, with no division if it is in the row after the last.
struct RowCursor {
  std::int64_t offset_of(const Axes& axes, std::int64_t position) {
    const std::int64_t start = offset_of_row(axes, position);
    return start + (position - end + axes.back().size) * axes.back().stride;
  }

  std::int64_t offset_of_row(const Axes& axes, std::int64_t position) {
    if (position < end) return offset;
    const std::int64_t length = axes.back().size;
    const Axis rows = axes.size() > 1 ? axes[axes.size() - 2] : Axis{1, 0};
    if (position == end && rows_left-- > 0) {
      end += length;
      return offset += rows.stride;
    }
    end = (position / length + 1) * length;
    rows_left = rows.size - 1 - position / length % rows.size;
    return offset = offset_at(axes, end - length);
  }

  std::int64_t end = 0;
  std::int64_t rows_left = 0;
  std::int64_t offset = 0;
};

/// Cuts a map with broadcast operands into blocks that spare it most copying: long rows go one at a time, and short
/// ones in a whole number, so that a row that repeats is written out only once.
class BlockedMap {
 public:
  BlockedMap(const Map& map, Dtype dtype, Loop loop) : map_(map), dtype_(dtype), loop_(loop), row_(map.count) {
    for (int i = 0; i < map.functor.arity; ++i) row_ = std::min(row_, map.in[i].axes.back().size);
    if (row_ < kLongRow) block_ = kBlock / row_ * row_;
    const bool in_packets = is_floating_point(dtype) && !map.functor.predicate;
    for (int i = 0; i < map.functor.arity; ++i) {
      const Strided& operand = map.in[i];
      ways_[i] = {
          .repeats = repeats(operand),
          .direct = operand.is_contiguous() && operand.dtype == dtype,
          .in_rows = row_ >= kLongRow && operand.axes.back().stride == 1 && operand.dtype == dtype,
          .spread = in_packets && operand.axes.back().stride == 0 && (row_ >= kLongRow || operand.is_constant()),
          .bytes = static_cast<std::int64_t>(element_size(operand.dtype))};
    }
  }

  std::int64_t unit() const { return row_ < kLongRow ? row_ : 64; }

  void run(std::int64_t begin, std::int64_t end) const {
    const Dtype result_dtype = map_.functor.predicate ? kBool : dtype_;
    const bool writes_directly = map_.out.is_contiguous() && map_.out.dtype == result_dtype;
    std::array<BlockBuffer, kMaxArity + 1> buffers;
    std::array<Input, kMaxArity> in{};
    std::array<RowCursor, kMaxArity> cursors{};
    std::int64_t row_end = row_ < kLongRow ? end : (begin / row_ + 1) * row_;
    for (std::int64_t first = begin, count = 0; first < end; first += count) {
      if (first == row_end) row_end += row_;
      count = std::min({block_, end - first, row_end - first});
      for (int i = 0; i < map_.functor.arity; ++i) {
        const Strided& operand = map_.in[i];
        const Way way = ways_[i];
        const auto at = [&](std::int64_t offset) { return as<char>(operand.data) + offset * way.bytes; };
        if (first != begin && way.repeats) continue;
        if (way.direct) {
          in[i] = {at(first), -1};
        } else if (way.in_rows) {
          in[i] = {at(cursors[i].offset_of(operand.axes, first)), -1};
        } else if (way.spread) {
          in[i] = {spread(at(cursors[i].offset_of_row(operand.axes, first)), operand.dtype, buffers[i]), 0};
        } else {
          in[i] = {view_block(operand, first, operand.is_constant() ? std::min(block_, end - first) : count, dtype_,
                              buffers[i]),
                   -1};
        }
      }
      loop_(count, writes_directly ? advance(map_.out.data, result_dtype, first) : buffers.back().bytes, in.data());
      if (!writes_directly) write_elements(map_.out, first, count, buffers.back().bytes, result_dtype);
    }
  }

 private:
  static constexpr std::int64_t kLongRow = 128;

  /// How an operand is read, settled once since a row may take only nanoseconds.
  struct Way {
    bool repeats;
    bool direct;
    bool in_rows;
    bool spread;
    std::int64_t bytes;
  };

  /// Whether every block of it is the same.
  bool repeats(const Strided& operand) const {
    return operand.is_constant() ||
           (row_ < kLongRow && operand.axes.size() == 2 && operand.axes[0].stride == 0 && operand.axes[1].size == row_);
  }

  const void* spread(const void* number, Dtype stored, BlockBuffer& buffer) const {
    with_floating_type(dtype_, [&]<class T>(T) {
      const auto fill = [&]<class From>(From) {
        std::fill_n(as<T>(buffer.bytes), 2 * kLanes<T>, static_cast<T>(*as<From>(number)));
      };
      stored == dtype_ ? fill(T{}) : with_type(stored, fill);
    });
    return buffer.bytes;
  }

  const Map& map_;
  Dtype dtype_;
  Loop loop_;
  std::array<Way, kMaxArity> ways_{};
  std::int64_t row_;  ///< The shortest innermost axis, which divides the others.
  std::int64_t block_ = kBlock;
};

}  // namespace

void CpuBackend::map(const Map& map) {
  const Dtype dtype = map.dtype == kBool ? kUInt8 : map.dtype;
  const Loop loop = kLoops[map.functor.id][static_cast<std::size_t>(dtype)];
  bool is_plain =
      map.count < kBlock && map.out.is_contiguous() && map.out.dtype == (map.functor.predicate ? kBool : dtype);
  std::array<Input, kMaxArity> in;
  for (int i = 0; i < map.functor.arity; ++i) {
    is_plain = is_plain && map.in[i].is_contiguous() && map.in[i].dtype == dtype;
    in[i] = {map.in[i].data, -1};
  }
  if (is_plain) return loop(map.count, map.out.data, in.data());

  const BlockedMap blocked(map, dtype, loop);
  const std::int64_t unit = blocked.unit();
  parallel_for(
      divide_up(map.count, unit), unit * (map.functor.domain == Domain::Floating ? 4 : 1),
      [&](std::int64_t begin, std::int64_t end) { blocked.run(begin * unit, std::min(end * unit, map.count)); });
}

}  // namespace tare::detail
