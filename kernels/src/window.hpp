#pragma once

#include <cstdint>

#include "kernels/src/dispatch.hpp"

namespace tare::detail {

/// How a convolution or a pool slides along one side of an image.
struct Window {
  std::int64_t input = 0;
  std::int64_t output = 0;
  std::int64_t kernel = 0;  ///< 0 for an adaptive pool, whose windows share the input out evenly.
  std::int64_t stride = 1;
  std::int64_t padding = 0;
  std::int64_t dilation = 1;

  /// The input positions under one output: from `begin` to below `end`, in steps of `dilation`.
  struct Span {
    std::int64_t begin;
    std::int64_t end;
    std::int64_t padded_length;  ///< With the padding that it covers.
  };

  TARE_HD Span span(std::int64_t out) const {
    if (kernel == 0) {
      const std::int64_t begin = out * input / output;
      const std::int64_t end = ((out + 1) * input + output - 1) / output;
      return {begin, end, end - begin};
    }
    const std::int64_t begin = out * stride - padding;
    const std::int64_t end = begin + (kernel - 1) * dilation + 1;
    return {begin < 0 ? begin + (dilation - 1 - begin) / dilation * dilation : begin, end < input ? end : input,
            (end < input + padding ? end : input + padding) - begin};
  }

  friend bool operator==(const Window&, const Window&) = default;
};

/// Images are contiguous [batch, channels, rows, columns]; weights [out, in / groups, rows, columns].
struct Convolution {
  Dtype dtype;
  std::int64_t batch;
  std::int64_t in_channels;
  std::int64_t out_channels;
  std::int64_t groups;
  Window rows;
  Window columns;

  friend bool operator==(const Convolution&, const Convolution&) = default;
};

/// Images are contiguous [batch, channels, rows, columns].
struct Pooling {
  Dtype dtype;
  std::int64_t batch;
  std::int64_t channels;
  Window rows;
  Window columns;
  bool count_padding = true;  ///< Whether an average divides by the padding too.
  std::int64_t divisor = 0;   ///< If not 0, what an average divides by.

  TARE_HD std::int64_t divisor_of(const Window::Span& y, const Window::Span& x) const {
    if (divisor != 0) return divisor;
    return count_padding ? y.padded_length * x.padded_length : (y.end - y.begin) * (x.end - x.begin);
  }
};

}  // namespace tare::detail
