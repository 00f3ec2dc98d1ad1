#include <array>
#include <cmath>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"
#include "kernels/src/cpu/simd/packet_reducer.hpp"

namespace tare::detail {
namespace {

template <class R, class T>
class Reduction {
 public:
  explicit Reduction(const Reduce& job) : job_(job) {}

  void run() const {
    const bool are_short = job_.length < kWays && !(kInPackets && has_packets(job_.reduced));
    const bool side_by_side = are_short || (job_.outputs_lie_together() && (job_.outputs >= 8 || adds_rows()));
    if (job_.outputs <= (side_by_side ? 4 * kWays : 1) && job_.outputs * job_.length > kWorkPerThread) {
      reduce_in_pieces(side_by_side);
    } else if (side_by_side) {
      parallel_parts(parts_for(job_.outputs / kWays, kWays * job_.length), job_.outputs,
                     [&](int, std::int64_t begin, std::int64_t end) { reduce_side_by_side(begin, end); });
    } else {
      parallel_for(job_.outputs, job_.length, [&](std::int64_t begin, std::int64_t end) { reduce_each(begin, end); });
    }
  }

 private:
  using Total = typename R::Total;
  static constexpr Dtype kDtype = dtype_of<T>();
  static constexpr bool kLocates = !std::is_arithmetic_v<Total>;
  static constexpr bool kInPackets = std::is_floating_point_v<Total>;
  /// Independent totals, so that the additions overlap and vectorise.
  static constexpr int kWays = 16;

  T center(std::int64_t output) const {
    return job_.centers == nullptr ? T{} : static_cast<const T*>(job_.centers)[output];
  }

  void* data_of(std::int64_t output) const {
    return advance(job_.in.data, job_.in.dtype, offset_at(job_.in.axes, output));
  }

  /// Whether packets can be loaded from along these axes.
  bool has_packets(const Axes& axes, std::int64_t least = std::min(kLanes<T>, 8)) const {
    return job_.in.dtype == kDtype && axes.back().stride == 1 && axes.back().size >= least;
  }

  /// Whether the reduced rows are so short and close that several can pass for one.
  bool are_stacked(std::int64_t width) const {
    return job_.reduced.size() == 1 && job_.reduced[0].stride == width && width <= 32 && job_.length >= 8 * kLanes<T>;
  }

  /// Whether outputs that lie side by side gain by packets.
  bool adds_rows() const {
    const std::int64_t least = are_stacked(job_.in.axes.back().size) ? 2
                               : job_.length >= kWays                ? 3
                                                                     : std::min(kLanes<T>, 8);
    return kInPackets && job_.length > 2 && has_packets(job_.in.axes, least);
  }

  /// Part of one output's elements.
  Total total_of(std::int64_t output, std::int64_t begin, std::int64_t end) const {
    if constexpr (kInPackets) {
      if (has_packets(job_.reduced) && begin < end)
        return total_in_packets(as<T>(data_of(output)), center(output), begin, end);
    }
    return total_in_blocks(data_of(output), center(output), begin, end);
  }

  Total total_in_blocks(void* data, T middle, std::int64_t begin, std::int64_t end) const {
    constexpr int kTotals = kLocates ? 1 : kWays;
    std::array<Total, kTotals> totals;
    totals.fill(R::identity());
    BlockBuffer buffer;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      const auto* x =
          static_cast<const T*>(view_block(data, job_.in.dtype, job_.reduced, first, count, kDtype, buffer));
      if constexpr (kLocates && std::is_floating_point_v<T>) {
        // The best is quick to find in packets, and its place is wanted only if it is the best so far.
        const T best = Lanes<typename R::Plain, T>::along(x, count, 0);
        if (first != begin && !R::beats(best, totals[0].value)) return;
        const T* const at =
            best == best ? std::find(x, x + count, best) : std::find_if(x, x + count, [](T one) { return one != one; });
        totals[0] = {*at, first + (at - x)};
        return;
      }
      std::array<Total, kTotals> ways = totals;
      std::int64_t i = 0;
      for (; i + kTotals <= count; i += kTotals) {
#pragma omp simd
        for (int way = 0; way < kTotals; ++way) ways[way] = R::merge(ways[way], R::lift(x[i + way], middle, first + i));
      }
      totals = ways;
      for (; i < count; ++i) totals[0] = R::merge(totals[0], R::lift(x[i], middle, first + i));
    });
    for (int half = kTotals / 2; half > 0; half /= 2) {
      for (int way = 0; way < half; ++way) totals[way] = R::merge(totals[way], totals[way + half]);
    }
    return totals[0];
  }

  Total total_in_packets(const T* data, T middle, std::int64_t begin, std::int64_t end) const {
    Total total = R::identity();
    for_each_run(job_.reduced, begin, end - begin,
                 [&](std::int64_t /*done*/, std::int64_t offset, std::int64_t length) {
                   for_each_block(offset, offset + length, [&](std::int64_t first, std::int64_t count) {
                     total = R::merge(total, Lanes<R, T>::along(data + first, count, middle));
                   });
                 });
    return total;
  }

  void reduce_each(std::int64_t begin, std::int64_t end) const {
    std::array<Total, kBlock> totals;
    std::array<std::int64_t, kBlock> offsets;
    const bool are_rows = kInPackets && has_packets(job_.reduced) && job_.reduced.size() == 1 && job_.length <= kBlock;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      if constexpr (kInPackets) {
        if (are_rows) list_offsets(job_.in.axes, first, count, offsets.data());
        for (std::int64_t i = 0; are_rows && i < count; i += kLanes<T>) {
          const std::span rows(&offsets[i], std::min<std::size_t>(kLanes<T>, count - i));
          const T* const centers = job_.centers == nullptr ? nullptr : as<T>(job_.centers) + first + i;
          const Packet<T> each = Lanes<R, T>::along_each(as<T>(job_.in.data), rows, job_.length, centers);
          for (int lane = 0; lane < kLanes<T>; ++lane) totals[i + lane] = each[lane];
        }
      }
      for (std::int64_t i = 0; !are_rows && i < count; ++i) totals[i] = total_of(first + i, 0, job_.length);
      store(first, count, totals.data());
    });
  }

  /// For too few outputs to share out. The pieces are of a fixed size, so the result is the same on any number of
  /// threads.
  void reduce_in_pieces(bool side_by_side) const {
    const std::int64_t outputs = job_.outputs;
    const std::int64_t piece = kWorkPerThread / outputs;
    std::vector<Total> totals(divide_up(job_.length, piece) * outputs);
    parallel_for(std::ssize(totals) / outputs, kWorkPerThread, [&](std::int64_t first, std::int64_t end) {
      for (std::int64_t i = first; i < end; ++i) {
        const std::int64_t last = std::min(job_.length, (i + 1) * piece);
        if (side_by_side) {
          total_side_by_side(0, outputs, i * piece, last, &totals[i * outputs]);
        } else {
          totals[i] = total_of(0, i * piece, last);
        }
      }
    });
    for (std::int64_t i = outputs; i < std::ssize(totals); ++i)
      totals[i % outputs] = R::merge(totals[i % outputs], totals[i]);
    store(0, outputs, totals.data());
  }

  void reduce_side_by_side(std::int64_t begin, std::int64_t end) const {
    std::array<Total, kBlock> totals;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      total_side_by_side(first, count, 0, job_.length, totals.data());
      store(first, count, totals.data());
    });
  }

  /// Advances a block of outputs together, one reduced position at a time from `begin` to `end`.
  void total_side_by_side(std::int64_t first, std::int64_t count, std::int64_t begin, std::int64_t end,
                          Total* __restrict totals) const {
    BlockBuffer buffer;
    const auto at = [&](std::int64_t j) {
      void* data = advance(job_.in.data, job_.in.dtype, offset_at(job_.reduced, j));
      return as<T>(view_block(data, job_.in.dtype, job_.in.axes, first, count, kDtype, buffer));
    };
    if constexpr (kLocates) return locate(at, count, begin, end, totals);
    std::array<T, kBlock> centers;
    std::fill_n(totals, count, R::identity());
    for (std::int64_t i = 0; i < count; ++i) centers[i] = center(first + i);
    if constexpr (kInPackets) {
      if (adds_rows()) {
        return for_each_run(job_.in.axes, first, count,
                            [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
                              add_rows(as<T>(job_.in.data) + offset, length, begin, end, &centers[done],
                                       as<T>(buffer.bytes), totals + done);
                            });
      }
    }
    for (std::int64_t j = begin; j < end; ++j) {
      const T* x = at(j);
      for (std::int64_t i = 0; i < count; ++i) totals[i] = R::merge(totals[i], R::lift(x[i], centers[i], j));
    }
  }

  /// With the values and their places apart, so that it vectorises.
  static void locate(const auto& at, std::int64_t count, std::int64_t begin, std::int64_t end, Total* totals) {
    std::array<T, kBlock> best;
    std::array<std::int64_t, kBlock> places;
    std::fill_n(best.begin(), count, R::identity().value);
    std::fill_n(places.begin(), count, begin);
    for (std::int64_t j = begin; j < end; ++j) {
      const T* x = at(j);
#pragma omp simd
      for (std::int64_t i = 0; i < count; ++i) {
        const bool wins = R::beats(x[i], best[i]);
        best[i] = wins ? x[i] : best[i];
        places[i] = wins ? j : places[i];
      }
    }
    for (std::int64_t i = 0; i < count; ++i) totals[i] = {best[i], places[i]};
  }

  void add_rows(const T* data, std::int64_t count, std::int64_t begin, std::int64_t end, const T* centers, T* partial,
                Total* totals) const {
    std::array<std::int64_t, 32> rows;
    const auto add = [&](std::int64_t taken, std::int64_t stacked, const T* middles) {
      Lanes<R, T>::across(data, {rows.data(), static_cast<std::size_t>(taken)}, stacked * count, middles, partial);
      for (std::int64_t row = 0; row < stacked; ++row) {
        for (std::int64_t i = 0; i < count; ++i) totals[i] = R::merge(totals[i], partial[row * count + i]);
      }
    };
    if (are_stacked(count)) {
      std::array<T, 32 * kLanes<T>> middles;
      for (int row = 0; row < kLanes<T>; ++row) std::copy_n(centers, count, &middles[row * count]);
      while (end - begin >= kLanes<T>) {
        const std::int64_t taken = std::min(std::ssize(rows), (end - begin) / kLanes<T>);
        for (std::int64_t j = 0; j < taken; ++j, begin += kLanes<T>) rows[j] = begin * count;
        add(taken, kLanes<T>, middles.data());
      }
    }
    // Of long rows only as many as the processor can fetch ahead.
    const std::int64_t most = std::clamp<std::int64_t>(4096 / count, 8, std::ssize(rows));
    for (; begin < end; begin += most) {
      const std::int64_t taken = std::min(most, end - begin);
      list_offsets(job_.reduced, begin, taken, rows.data());
      add(taken, 1, centers);
    }
  }

  /// A stretch that was added in packets of floats may have overflowed, where a total in double would not.
  void redo_overflows(std::int64_t first, std::int64_t count, Total* totals) const {
    std::int64_t finite = 0;
    for (std::int64_t i = 0; i < count; ++i) finite += std::isfinite(totals[i]) ? 1 : 0;
    for (std::int64_t i = 0; finite < count && i < count; ++i) {
      if (!std::isfinite(totals[i])) totals[i] = total_in_blocks(data_of(first + i), center(first + i), 0, job_.length);
    }
  }

  void store(std::int64_t first, std::int64_t count, Total* totals) const {
    if constexpr (kLocates) {
      std::array<T, kBlock> values;
      for (std::int64_t i = 0; i < count; ++i) {
        values[i] = totals[i].value;
        job_.indices[first + i] = totals[i].index;
      }
      if (job_.out.data != nullptr) write_elements(job_.out, first, count, values.data(), kDtype);
    } else {
      if constexpr (kInPackets && sizeof(T) < sizeof(Total)) redo_overflows(first, count, totals);
      if constexpr (std::is_floating_point_v<Total>) {
        const double divisor = job_.divisor;
        for (std::int64_t i = 0; divisor != 1 && i < count; ++i) totals[i] /= divisor;
      }
      write_elements(job_.out, first, count, totals, dtype_of<Total>());
    }
  }

  const Reduce& job_;
};

}  // namespace

void CpuBackend::reduce(const Reduce& reduce) {
  with_reducer(reduce.reducer, reduce.dtype, [&]<class R, class T>(R, T) { Reduction<R, T>(reduce).run(); });
}

}  // namespace tare::detail
