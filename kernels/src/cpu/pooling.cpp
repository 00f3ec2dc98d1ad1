#include <limits>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"

namespace tare::detail {
namespace {

using Span = Window::Span;

std::vector<Span> spans_of(const Window& window) {
  std::vector<Span> spans(window.output);
  for (std::int64_t i = 0; i < window.output; ++i) spans[i] = window.span(i);
  return spans;
}

std::int64_t in_plane(const Pooling& pool) { return pool.rows.input * pool.columns.input; }
std::int64_t out_plane(const Pooling& pool) { return pool.rows.output * pool.columns.output; }

template <class Body>
void for_each_plane(const Pooling& pool, const Body& body) {
  parallel_for(pool.batch * pool.channels, 2 * in_plane(pool), [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t plane = begin; plane < end; ++plane) body(plane * in_plane(pool), plane * out_plane(pool));
  });
}

/// Calls `start(input plane)`, then `body(input plane, output position, rows, columns)` for each of its windows.
template <class Start, class Body>
void for_each_window(const Pooling& pool, const Start& start, const Body& body) {
  const std::vector<Span> rows = spans_of(pool.rows);
  const std::vector<Span> columns = spans_of(pool.columns);
  for_each_plane(pool, [&](std::int64_t in, std::int64_t out) {
    start(in);
    for (const Span& y : rows) {
      for (const Span& x : columns) body(in, out++, y, x);
    }
  });
}

constexpr auto kNothing = [](std::int64_t) {};

/// As in PyTorch, the first of equal maxima wins, and so does the last NaN.
template <class T, class Index>
void keep_larger(T& best, Index& best_at, T value, Index at) {
  const bool larger = (value > best) | (value != value);
  best = larger ? value : best;
  best_at = larger ? at : best_at;
}

template <class T>
void max_pool_any(const Pooling& pool, const T* in, T* out, std::int64_t* indices) {
  const std::int64_t width = pool.columns.input;
  for_each_window(pool, kNothing,
                  [=](std::int64_t plane, std::int64_t position, const Span& rows, const Span& columns) {
                    T best = -std::numeric_limits<T>::infinity();
                    std::int64_t best_at = rows.begin * width + columns.begin;
                    for (std::int64_t y = rows.begin; y < rows.end; y += pool.rows.dilation) {
                      for (std::int64_t x = columns.begin; x < columns.end; x += pool.columns.dilation) {
                        keep_larger(best, best_at, in[plane + y * width + x], y * width + x);
                      }
                    }
                    out[position] = best;
                    indices[position] = best_at;
                  });
}

bool halves(const Window& window) {
  return window.kernel == 2 && window.stride == 2 && window.padding == 0 && window.dilation == 1 &&
         2 * window.output <= window.input;
}

/// The usual 2 x 2 pool, whose fixed window lets the compiler vectorise along a row.
template <class T>
void max_pool_halving(const Pooling& pool, const T* in, T* out, std::int64_t* indices) {
  const auto width = static_cast<int>(pool.columns.input);
  const auto out_width = static_cast<int>(pool.columns.output);
  for_each_plane(pool, [=](std::int64_t plane, std::int64_t position) {
    for (int y = 0; y < pool.rows.output; ++y, position += out_width) {
      const T* top = in + plane + std::int64_t{2} * y * width;
      const T* bottom = top + width;
#pragma omp simd simdlen(4)
      for (std::int64_t x = 0; x < out_width; ++x) {
        T best = top[2 * x];
        int best_at = 0;
        keep_larger(best, best_at, top[2 * x + 1], 1);
        keep_larger(best, best_at, bottom[2 * x], width);
        keep_larger(best, best_at, bottom[2 * x + 1], width + 1);
        out[position + x] = best;
        indices[position + x] = 2 * (y * width + static_cast<int>(x)) + best_at;
      }
    }
  });
}

}  // namespace

void CpuBackend::max_pool(const Pooling& pool, const void* in, void* out, std::int64_t* indices) {
  with_floating_type(pool.dtype, [&]<class T>(T) {
    if (!halves(pool.rows) || !halves(pool.columns) || in_plane(pool) > std::numeric_limits<int>::max()) {
      return max_pool_any(pool, as<T>(in), as<T>(out), indices);
    }
    max_pool_halving(pool, as<T>(in), as<T>(out), indices);
  });
}

void CpuBackend::max_pool_backward(const Pooling& pool, const void* grad, const std::int64_t* indices, void* out) {
  with_floating_type(pool.dtype, [&]<class T>(T) {
    const std::int64_t size = in_plane(pool);
    const std::int64_t count = out_plane(pool);
    for_each_plane(pool, [=](std::int64_t plane, std::int64_t position) {
      T* sums = as<T>(out) + plane;
      std::fill_n(sums, size, T{});
      for (std::int64_t i = position; i < position + count; ++i) {
        // A dilated window can miss the image altogether.
        if (indices[i] < size) sums[indices[i]] += as<T>(grad)[i];
      }
    });
  });
}

void CpuBackend::average_pool(const Pooling& pool, const void* in, void* out) {
  with_floating_type(pool.dtype, [&]<class T>(T) {
    for_each_window(pool, kNothing,
                    [=](std::int64_t plane, std::int64_t position, const Span& rows, const Span& columns) {
                      T sum = 0;
                      for (std::int64_t y = rows.begin; y < rows.end; ++y) {
                        for (std::int64_t x = columns.begin; x < columns.end; ++x)
                          sum += as<T>(in)[plane + y * pool.columns.input + x];
                      }
                      as<T>(out)[position] = sum / static_cast<T>(pool.divisor_of(rows, columns));
                    });
  });
}

void CpuBackend::average_pool_backward(const Pooling& pool, const void* grad, void* out) {
  with_floating_type(pool.dtype, [&]<class T>(T) {
    const auto clear = [=](std::int64_t plane) { std::fill_n(as<T>(out) + plane, in_plane(pool), T{}); };
    for_each_window(pool, clear, [=](std::int64_t plane, std::int64_t position, const Span& rows, const Span& columns) {
      const T share = as<T>(grad)[position] / static_cast<T>(pool.divisor_of(rows, columns));
      for (std::int64_t y = rows.begin; y < rows.end; ++y) {
        for (std::int64_t x = columns.begin; x < columns.end; ++x)
          as<T>(out)[plane + y * pool.columns.input + x] += share;
      }
    });
  });
}

}  // namespace tare::detail
