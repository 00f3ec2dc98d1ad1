#include <array>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"

namespace tare::detail {
namespace {

template <class R, class T>
class Reduction {
 public:
  explicit Reduction(const Reduce& job) : job_(job) {}

  void run() const {
    if (job_.length < kWays || (job_.outputs_lie_together() && job_.outputs >= 8)) {
      parallel_parts(parts_for(job_.outputs / kWays, kWays * job_.length), job_.outputs,
                     [&](int, std::int64_t begin, std::int64_t end) { reduce_side_by_side(begin, end); });
    } else if (job_.outputs == 1 && job_.length > kWorkPerThread) {
      reduce_in_pieces();
    } else {
      parallel_for(job_.outputs, job_.length, [&](std::int64_t begin, std::int64_t end) { reduce_each(begin, end); });
    }
  }

 private:
  using Total = typename R::Total;
  static constexpr Dtype kDtype = dtype_of<T>();
  static constexpr bool kLocates = !std::is_arithmetic_v<Total>;
  /// Independent totals, so that the additions overlap and vectorise.
  static constexpr int kWays = 16;

  T center(std::int64_t output) const {
    return job_.centers == nullptr ? T{} : static_cast<const T*>(job_.centers)[output];
  }

  /// Part of one output's elements.
  Total total_of(std::int64_t output, std::int64_t begin, std::int64_t end) const {
    void* data = advance(job_.in.data, job_.in.dtype, offset_at(job_.in.axes, output));
    const T middle = center(output);
    constexpr int kTotals = kLocates ? 1 : kWays;
    std::array<Total, kTotals> totals;
    totals.fill(R::identity());
    BlockBuffer buffer;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      const auto* x =
          static_cast<const T*>(view_block(data, job_.in.dtype, job_.reduced, first, count, kDtype, buffer));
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

  void reduce_each(std::int64_t begin, std::int64_t end) const {
    std::array<Total, kBlock> totals;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t i = 0; i < count; ++i) totals[i] = total_of(first + i, 0, job_.length);
      store(first, count, totals.data());
    });
  }

  /// The pieces are of a fixed size, so the result is the same on any number of threads.
  void reduce_in_pieces() const {
    std::vector<Total> pieces(divide_up(job_.length, kWorkPerThread));
    parallel_for(std::ssize(pieces), kWorkPerThread, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        pieces[i] = total_of(0, i * kWorkPerThread, std::min(job_.length, (i + 1) * kWorkPerThread));
      }
    });
    Total total = R::identity();
    for (const Total& piece : pieces) total = R::merge(total, piece);
    store(0, 1, &total);
  }

  /// Advances a block of outputs together, one reduced position at a time.
  void reduce_side_by_side(std::int64_t begin, std::int64_t end) const {
    std::array<Total, kBlock> totals;
    std::array<T, kBlock> centers;
    BlockBuffer buffer;
    for_each_block(begin, end, [&](std::int64_t first, std::int64_t count) {
      std::fill_n(totals.begin(), count, R::identity());
      for (std::int64_t i = 0; i < count; ++i) centers[i] = center(first + i);
      for (std::int64_t j = 0; j < job_.length; ++j) {
        void* data = advance(job_.in.data, job_.in.dtype, offset_at(job_.reduced, j));
        const auto* x =
            static_cast<const T*>(view_block(data, job_.in.dtype, job_.in.axes, first, count, kDtype, buffer));
        for (std::int64_t i = 0; i < count; ++i) totals[i] = R::merge(totals[i], R::lift(x[i], centers[i], j));
      }
      store(first, count, totals.data());
    });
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
      if constexpr (std::is_floating_point_v<Total>) {
        for (std::int64_t i = 0; job_.divisor != 1 && i < count; ++i) totals[i] /= job_.divisor;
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
