#include <array>
#include <bit>

#include "kernels/src/cpu/cpu_backend.hpp"
#include "kernels/src/cpu/parallel.hpp"
#include "kernels/src/cpu/runs.hpp"
#include "kernels/src/cpu/transpose.hpp"

namespace tare::detail {
namespace {

bool has_short_rows(const Axes& axes, std::int64_t count) {
  return count > 0 && axes.back().stride == 1 && std::min(axes.back().size, count) <= kBlock;
}

/// Between the positions of such an operand and plain memory. Whole rows go in a loop that decides nothing.
template <bool ToPlain>
void copy_short_rows(void* data, Dtype dtype, const Axes& axes, std::int64_t begin, std::int64_t count, auto* plain) {
  const auto size = static_cast<std::int64_t>(element_size(dtype));
  const auto copy = [=](std::int64_t done, std::int64_t offset, std::int64_t length, std::int64_t rows = 1,
                        std::int64_t step = 0) {
    const std::int64_t bytes = length * size;
    char* strided = as<char>(data) + offset * size;
    for (auto* at = plain + done * size; rows > 0; --rows, at += bytes, strided += step * size) {
      if constexpr (ToPlain) {
        copy_bytes(at, strided, bytes);
      } else {
        copy_bytes(strided, at, bytes);
      }
    }
  };
  const std::int64_t row = axes.back().size;
  if (axes.size() == 1 || count < 4 * row) return for_each_run(axes, begin, count, copy);
  const std::int64_t first = divide_up(begin, row);
  const std::int64_t last = (begin + count) / row;
  Axes outer = axes;
  outer.pop_back();
  if (begin % row > 0) copy(0, offset_at(axes, begin), row - begin % row);
  for_each_run(outer, first, last - first, [&](std::int64_t done, std::int64_t offset, std::int64_t rows) {
    copy((first + done) * row - begin, offset, row, rows, outer.back().stride);
  });
  if (last * row < begin + count) copy(last * row - begin, offset_at(outer, last), (begin + count) % row);
}

/// A stride that the compiler knows becomes shuffles of whole packets.
template <int Stride, class T>
[[gnu::noinline]] void copy_every(T* __restrict to, const T* __restrict from, std::int64_t length) {
  for (std::int64_t i = 0; i < length; ++i) to[i] = from[i * Stride];
}

template <class To, class From>
void copy_run(To* to, std::int64_t to_stride, const From* from, std::int64_t from_stride, std::int64_t length) {
  if constexpr (std::is_same_v<To, From> && std::is_floating_point_v<To>) {
    if (to_stride == 1 && length >= 64 && from_stride >= 2 && from_stride <= 4)
      return std::array{copy_every<2, To>, copy_every<3, To>, copy_every<4, To>}[from_stride - 2](to, from, length);
  }
  if (to_stride == 1 && from_stride == 1) {
    // On AMD's processors, memmove can be four times as slow as the loop unless both sides are aligned alike.
    if constexpr (std::is_same_v<To, From>) {
      if ((std::bit_cast<std::uintptr_t>(to) - std::bit_cast<std::uintptr_t>(from)) % 64 == 0)
        return void(std::copy_n(from, length, to));
    }
    for (std::int64_t i = 0; i < length; ++i) to[i] = convert<To>(from[i]);
  } else if (to_stride == 1 && from_stride == 0) {
    std::fill_n(to, length, convert<To>(*from));
  } else {
    for (std::int64_t i = 0; i < length; ++i) to[i * to_stride] = convert<To>(from[i * from_stride]);
  }
}

/// A bool is read as a byte, since the compiler vectorises that.
template <class Body>
void with_types(Dtype to, Dtype from, const Body& body) {
  with_type(to, [&](auto to_zero) {
    with_type(from, [&]<class From>(From) {
      body(to_zero, std::conditional_t<std::is_same_v<From, bool>, std::uint8_t, From>{});
    });
  });
}

/// `other` is visited in the same order. If it is written, it may have any layout and dtype.
template <class T>
void copy_transposed(std::int64_t count, const Strided& matrices, const Strided& other, bool to_other) {
  constexpr std::int64_t kRows = 32;
  const Axis across = matrices.axes.back();
  const std::int64_t rows = matrices.axes[matrices.axes.size() - 2].size;
  const std::int64_t strips = divide_up(rows, kRows);
  const bool is_plain = other.is_contiguous() && other.dtype == matrices.dtype;
  const std::int64_t most = is_plain ? 4 : 1;
  parallel_for(count / across.size / rows * strips, kRows * across.size, [&](std::int64_t begin, std::int64_t end) {
    const Scratch<T> buffer(is_plain ? 0 : std::min(kRows, rows) * across.size);
    for (std::int64_t strip = begin; strip < end;) {
      const std::int64_t row = strip % strips * kRows;
      const std::int64_t taken = std::min({end - strip, strips - strip % strips, most});
      const std::int64_t height = std::min(taken * kRows, rows - row);
      const std::int64_t position = (strip / strips * rows + row) * across.size;
      T* const strided = as<T>(matrices.data) + offset_at(matrices.axes, position);
      T* const plain = is_plain ? as<T>(other.data) + position : buffer.data();
      to_other ? transpose(strided, across.stride, plain, across.size, across.size, height)
               : transpose(plain, across.size, strided, across.stride, height, across.size);
      if (!is_plain) write_elements(other, position, height * across.size, plain, matrices.dtype);
      strip += taken;
    }
  });
}

void copy_range(const Strided& out, const Strided& in, std::int64_t begin, std::int64_t end) {
  if (out.is_contiguous()) {
    return read_elements(in.data, in.dtype, in.axes, begin, end - begin, advance(out.data, out.dtype, begin),
                         out.dtype);
  }
  if (in.is_contiguous()) return write_elements(out, begin, end - begin, advance(in.data, in.dtype, begin), in.dtype);
  if (out.axes.back().stride == 1 && out.axes.back().size >= kLongRow) {
    return for_each_run(out.axes, begin, end - begin, [&](std::int64_t done, std::int64_t offset, std::int64_t length) {
      read_elements(in.data, in.dtype, in.axes, begin + done, length, advance(out.data, out.dtype, offset), out.dtype);
    });
  }
  // Blocks end with a short row, since whole rows are read faster.
  const std::int64_t row = in.axes.back().size < kLongRow ? in.axes.back().size : 1;
  BlockBuffer buffer;
  for (std::int64_t length = 0; begin < end; begin += length) {
    length = std::min(end, (begin + kBlock) / row * row) - begin;
    write_elements(out, begin, length, view_block(in, begin, length, in.dtype, buffer), in.dtype);
  }
}

constexpr std::int64_t kPixels = 2048;

/// From a few channels that lie last. Each stretch of pixels gives all its channels while it is in the cache.
void copy_interleaved(std::int64_t count, const Strided& out, const Strided& in) {
  const std::int64_t pixels = in.axes.back().size;
  const std::int64_t channels = in.axes[in.axes.size() - 2].size;
  const std::int64_t stretches = divide_up(pixels, kPixels);
  parallel_for(count / channels / pixels * stretches, channels * kPixels, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t item = begin; item < end; ++item) {
      const std::int64_t first = item % stretches * kPixels;
      for (std::int64_t channel = 0; channel < channels; ++channel) {
        const std::int64_t plane = (item / stretches * channels + channel) * pixels;
        copy_range(out, in, plane + first, plane + std::min(pixels, first + kPixels));
      }
    }
  });
}

}  // namespace

void read_elements(void* data, Dtype dtype, const Axes& axes, std::int64_t begin, std::int64_t count, void* to,
                   Dtype to_dtype) {
  const std::int64_t stride = axes.back().stride;
  const std::int64_t row = axes.back().size;
  if (dtype == to_dtype && has_short_rows(axes, count))
    return copy_short_rows</*ToPlain=*/true>(data, dtype, axes, begin, count, as<char>(to));
  const bool in_whole_rows = count > 0 && axes.size() > 1 && begin % row == 0 && count % row == 0;
  const Axis down = in_whole_rows ? axes[axes.size() - 2] : Axis{};
  // Calls `body(done, offset, rows)` for at most so many rows of one matrix.
  const auto for_each_band = [&](std::int64_t most, const auto& body) {
    for (std::int64_t done = 0, rows = 0; done < count; done += rows * row) {
      rows = std::min({most, down.size - (begin + done) / row % down.size, (count - done) / row});
      body(done, offset_at(axes, begin + done), rows);
    }
  };
  // Whole rows of matrices that lie the other way are turned in registers.
  if (in_whole_rows && are_transposed(axes, 4) && count >= 8 * row && dtype == to_dtype && is_floating_point(dtype)) {
    return with_floating_type(dtype, [&]<class T>(T) {
      for_each_band(count, [&](std::int64_t done, std::int64_t offset, std::int64_t rows) {
        transpose(as<T>(data) + offset, stride, as<T>(to) + done, row, row, rows);
      });
    });
  }
  // Very short rows are read down their columns, a block at a time so that it stays in the cache.
  if (in_whole_rows && row < 8 && (axes.size() == 2 || down.size >= 16)) {
    return with_types(to_dtype, dtype, [&]<class To, class From>(To, From) {
      for_each_band(kBlock, [=](std::int64_t done, std::int64_t offset, std::int64_t rows) {
        for (std::int64_t x = 0; x < row; ++x)
          copy_run(as<To>(to) + done + x, row, as<From>(data) + offset + x * stride, down.stride, rows);
      });
    });
  }
  with_types(to_dtype, dtype, [&]<class To, class From>(To, From) {
    for_each_run(axes, begin, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
      copy_run(static_cast<To*>(to) + done, 1, static_cast<const From*>(data) + offset, stride, length);
    });
  });
}

void write_elements(const Strided& out, std::int64_t begin, std::int64_t count, const void* from, Dtype from_dtype) {
  const std::int64_t stride = out.axes.back().stride;
  void* data = out.data;
  if (out.dtype == from_dtype && has_short_rows(out.axes, count))
    return copy_short_rows</*ToPlain=*/false>(data, from_dtype, out.axes, begin, count, as<char>(from));
  with_types(out.dtype, from_dtype, [&]<class To, class From>(To, From) {
    for_each_run(out.axes, begin, count, [=](std::int64_t done, std::int64_t offset, std::int64_t length) {
      copy_run(static_cast<To*>(data) + offset, stride, static_cast<const From*>(from) + done, 1, length);
    });
  });
}

void CpuBackend::copy(std::int64_t count, const Strided& out, const Strided& in) {
  const bool is_alike = in.dtype == out.dtype;
  const bool reads_across =
      are_transposed(in.axes) && ((is_alike && out.is_contiguous()) || in.axes.back().size <= kLongestTurnedRow);
  const bool writes_across = is_alike && in.is_contiguous() && are_transposed(out.axes);
  if (is_floating_point(in.dtype) && (reads_across || writes_across)) {
    return with_floating_type(in.dtype, [&]<class T>(T) {
      reads_across ? copy_transposed<T>(count, in, out, true) : copy_transposed<T>(count, out, in, false);
    });
  }
  const Axis outer = in.axes.size() > 1 ? in.axes[in.axes.size() - 2] : Axis{};
  if (outer.stride == 1 && outer.size < 8 && in.axes.back().size > kPixels) return copy_interleaved(count, out, in);
  parallel_for(count, 1, [&](std::int64_t begin, std::int64_t end) { copy_range(out, in, begin, end); });
}

void CpuBackend::triangle(const Triangle& job) {
  with_type(job.dtype, [&]<class T>(T) {
    parallel_for(job.batch * job.rows, job.columns, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t row = begin, y = begin % job.rows; row < end; ++row, y = y + 1 < job.rows ? y + 1 : 0) {
        const std::int64_t edge = std::clamp<std::int64_t>(job.edge + y, 0, job.columns);
        const T* const in = as<T>(job.in) + row * job.columns;
        T* const out = as<T>(job.out) + row * job.columns;
        job.keeps_left ? std::fill(out + edge, out + job.columns, T{}) : std::fill(out, out + edge, T{});
        job.keeps_left ? std::copy(in, in + edge, out) : std::copy(in + edge, in + job.columns, out + edge);
      }
    });
  });
}

}  // namespace tare::detail
