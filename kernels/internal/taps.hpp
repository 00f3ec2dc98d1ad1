// Padding and upsampling. Along each dim, every output is one input or a blend of two, so the derivative is the same
// taps read the other way.
#pragma once

#include <cstdint>

#include "kernels/internal/dispatch.hpp"

namespace tare::detail {

/// Where the outputs along one dim come from.
struct Taps {
  enum class Kind : std::uint8_t { Replicate, Reflect, Circular, Nearest, Linear, LinearByCorners };

  std::int64_t inputs = 1;
  std::int64_t outputs = inputs;
  Kind kind = Kind::Replicate;
  std::int64_t before = 0;  ///< Of padding. A negative amount cuts.
  double step = 1;          ///< Of upsampling: inputs for each output.

  struct Tap {
    std::int64_t first;
    std::int64_t second = first;
    double second_share = 0;
  };

  TARE_HD bool blends() const { return kind >= Kind::Linear; }

  /// A circle is cut before it is closed.
  TARE_HD std::int64_t circle_start() const { return before < 0 ? -before : 0; }
  TARE_HD std::int64_t circle() const {
    return (outputs - before < inputs ? outputs - before : inputs) - circle_start();
  }

  TARE_HD Tap at(std::int64_t out) const {
    const std::int64_t last = inputs - 1;
    const std::int64_t i = out - before;
    if (kind == Kind::Replicate) return {i < 0 ? 0 : (i < last ? i : last)};
    if (kind == Kind::Reflect) return {i < 0 ? -i : (i < last ? i : 2 * last - i)};
    if (kind == Kind::Circular) return {(i - circle_start() + circle()) % circle() + circle_start()};
    // PyTorch finds the nearest in single precision, which decides near ties.
    const double centred = (static_cast<double>(i) + 0.5) * step - 0.5;
    const double place = kind == Kind::Nearest           ? static_cast<float>(i) * static_cast<float>(step)
                         : kind == Kind::LinearByCorners ? static_cast<double>(i) * step
                                                         : (centred > 0 ? centred : 0);
    const std::int64_t first = place < static_cast<double>(last) ? static_cast<std::int64_t>(place) : last;
    if (kind == Kind::Nearest) return {first};
    const double share = place - static_cast<double>(first);
    return {first, first < last ? first + 1 : last, share < 1 ? share : 1};
  }
};

/// From dense [batch, channels, rows, columns] to an NCHW result, or if transposed, from that result's gradient to the
/// image's, both NCHW. Only floats are blended, transposed or channels last.
struct Resampling {
  Dtype dtype;
  std::int64_t batch;
  std::int64_t channels;
  Taps rows;
  Taps columns;
  bool channels_last;
  bool transposed;

  /// How far apart the pixels of one plane lie.
  TARE_HD std::int64_t depth() const { return channels_last ? channels : 1; }
};

}  // namespace tare::detail
