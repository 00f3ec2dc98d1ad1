#include <array>
#include <limits>
#include <type_traits>
#include <vector>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/simd/packet.hpp"

namespace tare::detail {
namespace {

using Span = Window::Span;

std::vector<Span> spans_of(const Window& window) {
  std::vector<Span> spans(window.output);
  for (std::int64_t i = 0; i < window.output; ++i) spans[i] = window.span(i);
  return spans;
}

/// Calls `body(zero, depth)`. A depth of 1 comes as a constant, so that the loops over it vanish.
template <class Body>
void with_type_and_depth(const Pooling& pool, const Body& body) {
  with_floating_type(pool.dtype, [&](auto zero) {
    if (pool.depth() == 1) return body(zero, std::integral_constant<std::int64_t, 1>());
    body(zero, pool.depth());
  });
}

/// Calls `body(input offset, output offset)`.
template <class Body>
void for_each_plane(const Pooling& pool, const Body& body) {
  const std::int64_t in_size = pool.in_pixels() * pool.depth();
  parallel_for(pool.planes(), 2 * in_size, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t plane = begin; plane < end; ++plane)
      body(plane * in_size, plane * pool.out_pixels() * pool.depth());
  });
}

/// Calls `start(input plane)`, then `body(input plane, output offset, rows, columns)` for each of its windows.
template <class Start, class Body>
void for_each_window(const Pooling& pool, const Start& start, const Body& body) {
  const std::vector<Span> rows = spans_of(pool.rows);
  const std::vector<Span> columns = spans_of(pool.columns);
  for_each_plane(pool, [&](std::int64_t in, std::int64_t out) {
    start(in);
    for (const Span& y : rows) {
      for (const Span& x : columns) body(in, std::exchange(out, out + pool.depth()), y, x);
    }
  });
}

constexpr auto kNothing = [](std::int64_t) {};

template <class Body>
void for_each_pixel(const Pooling& pool, const Span& rows, const Span& columns, const Body& body) {
  for (std::int64_t y = rows.begin; y < rows.end; y += pool.rows.dilation) {
    for (std::int64_t x = columns.begin; x < columns.end; x += pool.columns.dilation) body(y * pool.columns.input + x);
  }
}

template <class T, class Depth>
void max_pool_any(const Pooling& pool, Depth depth, const T* __restrict in, T* __restrict out,
                  std::int64_t* __restrict indices) {
  for_each_window(pool, kNothing, [=](std::int64_t plane, std::int64_t at, const Span& rows, const Span& columns) {
    for (std::int64_t c = 0; c < depth; ++c) {
      T best = -std::numeric_limits<T>::infinity();
      std::int64_t best_at = rows.begin * pool.columns.input + columns.begin;
      for_each_pixel(pool, rows, columns,
                     [&](std::int64_t pixel) { keep_larger(best, best_at, in[plane + pixel * depth + c], pixel); });
      out[at + c] = best;
      indices[at + c] = best_at;
    }
  });
}

/// With the channels last, a few packets of them at a time, whose comparisons need not wait for each other.
template <class T, int Abreast, bool FillsPacket = true>
void max_pool_deep(const Pooling& pool, const T* in, T* out, std::int64_t* indices) {
  constexpr int kStep = Abreast * kLanes<T>;
  const std::int64_t depth = pool.depth();
  for_each_window(pool, kNothing, [=](std::int64_t plane, std::int64_t at, const Span& rows, const Span& columns) {
    for (std::int64_t next = 0; next < depth; next += kStep) {
      const std::int64_t count = FillsPacket ? kStep : depth;
      const std::int64_t c = std::min(next, depth - count);
      std::array<Packet<T>, Abreast> best;
      std::array<Packet<T>, Abreast> best_at;
      best.fill(-std::numeric_limits<T>::infinity() - Packet<T>{});
      best_at.fill(static_cast<T>(rows.begin * pool.columns.input + columns.begin) - Packet<T>{});
      for_each_pixel(pool, rows, columns, [&](std::int64_t pixel) {
        for (int i = 0; i < Abreast; ++i) {
          keep_larger(best[i], best_at[i], load_up_to(in + plane + pixel * depth + c + i * kLanes<T>, count),
                      static_cast<T>(pixel) - Packet<T>{});
        }
      });
      std::array<T, kStep> places;
      for (int i = 0; i < Abreast; ++i) {
        store_up_to(out + at + c + i * kLanes<T>, count, best[i]);
        store_packet(&places[i * kLanes<T>], best_at[i]);
      }
      std::transform(places.begin(), places.begin() + count, indices + at + c,
                     [](T place) { return static_cast<int>(place); });
    }
  });
}

bool covers_all(const Window& window) { return window.kernel == 0 && window.output == 1; }

bool halves(const Window& window) {
  return window.kernel == 2 && window.stride == 2 && window.padding == 0 && window.dilation == 1 &&
         2 * window.output <= window.input;
}

/// Whether a float holds the number of each pixel exactly.
bool pixels_fit(const Pooling& pool) { return pool.in_pixels() < 1 << 23; }

bool is_halving(const Pooling& pool) {
  return pool.depth() == 1 && pixels_fit(pool) && halves(pool.rows) && halves(pool.columns);
}

/// The usual 2 x 2 pool, a packet along a row at a time. What runs past a row's end is overwritten by the next.
template <class T>
void max_pool_halving(const Pooling& pool, const T* in, T* out, std::int64_t* indices) {
  const std::int64_t width = pool.columns.input;
  const std::int64_t out_width = pool.columns.output;
  const std::int64_t in_pixels = pool.in_pixels();
  const Packet<T> evens = 2 * lane_numbers<T>();
  parallel_for(pool.planes(), 2 * in_pixels, [=](std::int64_t begin, std::int64_t end) {
    const auto load = [=](std::int64_t at) { return load_up_to(in + at, end * in_pixels - at); };
    const std::int64_t out_end = end * pool.out_pixels();
    for (std::int64_t plane = begin, row = begin * pool.out_pixels(); plane < end; ++plane) {
      for (std::int64_t y = 0; y < pool.rows.output; ++y, row += out_width) {
        for (std::int64_t x = 0; x < out_width; x += kLanes<T>) {
          const std::int64_t corner = 2 * (y * width + x);
          Packet<T> best = -std::numeric_limits<T>::infinity() - Packet<T>{};
          Packet<T> best_at = static_cast<T>(corner) + evens;
          for (const std::int64_t pixel : {corner, corner + width}) {
            fetch_ahead(in + plane * in_pixels + pixel);
            const Packet<T> a = load(plane * in_pixels + pixel);
            const Packet<T> b = load(plane * in_pixels + pixel + kLanes<T>);
            keep_larger(best, best_at, alternate_lanes<0>(a, b), static_cast<T>(pixel) + evens);
            keep_larger(best, best_at, alternate_lanes<1>(a, b), static_cast<T>(pixel + 1) + evens);
          }
          const auto store = [&](auto count) {
            for (int i = 0; i < count; ++i) indices[row + x + i] = static_cast<int>(best_at[i]);
            store_up_to(out + row + x, count, best);
          };
          out_end - row - x >= kLanes<T> ? store(std::integral_constant<int, kLanes<T>>()) : store(out_end - row - x);
        }
      }
    }
  });
}

/// For images of even sides. Each pixel is written once, and what runs past a row's end is overwritten by the next.
template <class T>
void max_pool_halving_backward(const Pooling& pool, const T* grad, const std::int64_t* indices, T* out) {
  const std::int64_t width = pool.columns.input;
  const std::int64_t out_width = pool.columns.output;
  const Packet<T> lanes = lane_numbers<T>();
  parallel_for(pool.planes(), 2 * pool.in_pixels(), [=](std::int64_t begin, std::int64_t end) {
    const Scratch<T> places(pool.out_pixels() + kLanes<T>);
    const T* const out_end = out + end * pool.in_pixels();
    for (std::int64_t plane = begin; plane < end; ++plane) {
      const std::int64_t first = plane * pool.out_pixels();
      for (std::int64_t i = 0; i < pool.out_pixels(); ++i) places.data()[i] = static_cast<int>(indices[first + i]);
      for (std::int64_t y = 0; y < pool.rows.input; ++y) {
        for (std::int64_t x = 0; x < width; x += kLanes<T>) {
          const std::int64_t window = y / 2 * out_width + x / 2;
          T* const to = out + plane * pool.in_pixels() + y * width + x;
          fetch_ahead(to);
          fetch_ahead(indices + first + pool.out_pixels() + window);
          fetch_ahead(grad + first + window);
          const auto is_chosen =
              doubled_lanes(load_packet(places.data() + window)) == static_cast<T>(y * width + x) + lanes;
          const Packet<T> grads =
              doubled_lanes(load_up_to(grad + first + window, end * pool.out_pixels() - first - window));
          store_up_to(to, out_end - to, is_chosen ? grads : Packet<T>{});
        }
      }
    }
  });
}

}  // namespace

void CpuBackend::max_pool(const Pooling& pool, const void* in, void* out, std::int64_t* indices) {
  with_type_and_depth(pool, [&]<class T>(T, auto depth) {
    if (is_halving(pool)) return max_pool_halving(pool, as<T>(in), as<T>(out), indices);
    if (depth > 1 && pixels_fit(pool) && pool.rows.dilation * pool.columns.dilation == 1) {
      const auto deep = depth >= 4 * kLanes<T> ? max_pool_deep<T, 4>
                        : depth >= kLanes<T>   ? max_pool_deep<T, 1>
                                               : max_pool_deep<T, 1, false>;
      return deep(pool, as<T>(in), as<T>(out), indices);
    }
    max_pool_any(pool, depth, as<T>(in), as<T>(out), indices);
  });
}

void CpuBackend::max_pool_backward(const Pooling& pool, const void* grad, const std::int64_t* indices, void* out) {
  with_type_and_depth(pool, [&]<class T>(T, auto depth) {
    const std::int64_t pixels = pool.in_pixels();
    if (is_halving(pool) && pixels == 4 * pool.out_pixels())
      return max_pool_halving_backward(pool, as<T>(grad), indices, as<T>(out));
    const std::int64_t count = pool.out_pixels() * depth;
    for_each_plane(pool, [=](std::int64_t plane, std::int64_t first) {
      T* sums = as<T>(out) + plane;
      std::fill_n(sums, pixels * depth, T{});
      for (std::int64_t at = first; at < first + count; at += depth) {
        for (std::int64_t c = 0; c < depth; ++c) {
          // A dilated window can miss the image altogether.
          if (indices[at + c] < pixels) sums[indices[at + c] * depth + c] += as<T>(grad)[at + c];
        }
      }
    });
  });
}

void CpuBackend::average_pool(const Pooling& pool, const void* in, void* out) {
  if (covers_all(pool.rows) && covers_all(pool.columns)) {
    const std::int64_t outputs = pool.batch * pool.channels;
    Axes kept = {{pool.planes(), pool.in_pixels() * pool.depth()}};
    if (pool.depth() > 1) kept.push_back({pool.depth(), 1});
    return reduce({Reducer::Sum,
                   pool.dtype,
                   outputs,
                   pool.in_pixels(),
                   {const_cast<void*>(in), pool.dtype, false, kept},
                   {{pool.in_pixels(), pool.depth()}},
                   {out, pool.dtype, false, {{outputs, 1}}},
                   nullptr,
                   nullptr,
                   static_cast<double>(pool.in_pixels())});
  }
  with_type_and_depth(pool, [&]<class T>(T, auto depth) {
    for_each_window(pool, kNothing, [=](std::int64_t plane, std::int64_t at, const Span& rows, const Span& columns) {
      T* __restrict sums = as<T>(out) + at;
      for (std::int64_t c = 0; c < depth; ++c) sums[c] = 0;
      for_each_pixel(pool, rows, columns, [&](std::int64_t pixel) {
        for (std::int64_t c = 0; c < depth; ++c) sums[c] += as<T>(in)[plane + pixel * depth + c];
      });
      const auto divisor = static_cast<T>(pool.divisor_of(rows, columns));
      for (std::int64_t c = 0; c < depth; ++c) sums[c] /= divisor;
    });
  });
}

void CpuBackend::average_pool_backward(const Pooling& pool, const void* grad, void* out) {
  with_type_and_depth(pool, [&]<class T>(T, auto depth) {
    const auto clear = [=](std::int64_t plane) { std::fill_n(as<T>(out) + plane, pool.in_pixels() * depth, T{}); };
    for_each_window(pool, clear, [=](std::int64_t plane, std::int64_t at, const Span& rows, const Span& columns) {
      const T share = 1 / static_cast<T>(pool.divisor_of(rows, columns));
      for_each_pixel(pool, rows, columns, [=](std::int64_t pixel) {
        for (std::int64_t c = 0; c < depth; ++c) as<T>(out)[plane + pixel * depth + c] += as<T>(grad)[at + c] * share;
      });
    });
  });
}

}  // namespace tare::detail
