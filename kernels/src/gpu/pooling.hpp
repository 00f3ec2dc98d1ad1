// Pooling is not left to cuDNN, which gives no indices, and has no dilation, adaptive windows, ceil mode or divisor.
// A backward takes a thread for each input, which looks through the windows over it, and so needs no atomics.
#pragma once

#include <limits>

#include "kernels/internal/backend.hpp"

namespace tare::detail::gpu {

/// Element i of [planes, rows, columns, depth].
struct Pixel {
  TARE_HD Pixel(std::int64_t i, std::int64_t rows, std::int64_t columns, std::int64_t depth)
      : plane(i / (depth * columns * rows)),
        y(i / (depth * columns) % rows),
        x(i / depth % columns),
        channel(i % depth) {}

  std::int64_t plane;
  std::int64_t y;
  std::int64_t x;
  std::int64_t channel;
};

/// A maximum if there are `indices`, and otherwise an average.
template <class T>
struct PoolBody {
  using A = Arithmetic<T>;
  static constexpr A kLowest = -std::numeric_limits<A>::infinity();

  Pooling pool;
  const T* in;
  T* out;
  std::int64_t* indices;

  TARE_HD void operator()(std::int64_t i) const {
    const Pixel at(i, pool.rows.output, pool.columns.output, pool.depth());
    const Window::Span rows = pool.rows.span(at.y);
    const Window::Span columns = pool.columns.span(at.x);
    A sum = 0;
    A best = kLowest;
    std::int64_t best_at = rows.begin * pool.columns.input + columns.begin;
    for (std::int64_t y = rows.begin; y < rows.end; y += pool.rows.dilation) {
      for (std::int64_t x = columns.begin; x < columns.end; x += pool.columns.dilation) {
        const std::int64_t pixel = y * pool.columns.input + x;
        const A value = in[(at.plane * pool.in_pixels() + pixel) * pool.depth() + at.channel];
        sum += value;
        keep_larger(best, best_at, value, pixel);
      }
    }
    out[i] = indices != nullptr ? best : sum / static_cast<A>(pool.divisor_of(rows, columns));
    if (indices != nullptr) indices[i] = best_at;
  }
};

template <class T>
struct PoolBackwardBody {
  using A = Arithmetic<T>;

  Pooling pool;
  const T* grad;
  T* out;
  const std::int64_t* indices;

  TARE_HD void operator()(std::int64_t i) const {
    const Pixel at(i, pool.rows.input, pool.columns.input, pool.depth());
    const Window::Span rows = pool.rows.covering(at.y);
    const Window::Span columns = pool.columns.covering(at.x);
    A sum = 0;
    for (std::int64_t y = rows.begin; y < rows.end; ++y) {
      for (std::int64_t x = columns.begin; x < columns.end; ++x) {
        const std::int64_t window =
            (at.plane * pool.out_pixels() + y * pool.columns.output + x) * pool.depth() + at.channel;
        if (indices == nullptr) {
          sum += grad[window] / static_cast<A>(pool.divisor_of(pool.rows.span(y), pool.columns.span(x)));
        } else if (indices[window] == at.y * pool.columns.input + at.x) {
          sum += grad[window];
        }
      }
    }
    out[i] = sum;
  }
};

template <class Launcher>
void pool(Launcher launcher, const Pooling& plan, const void* in, void* out, std::int64_t* indices) {
  with_floating_type(plan.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.each(plan.batch * plan.channels * plan.out_pixels(), PoolBody<T>{plan, as<T>(in), as<T>(out), indices});
  });
}

template <class Launcher>
void pool_backward(Launcher launcher, const Pooling& plan, const void* grad, void* out, const std::int64_t* indices) {
  with_floating_type(plan.dtype, [&](auto zero) {
    using T = decltype(zero);
    launcher.each(plan.batch * plan.channels * plan.in_pixels(),
                  PoolBackwardBody<T>{plan, as<T>(grad), as<T>(out), indices});
  });
}

}  // namespace tare::detail::gpu
