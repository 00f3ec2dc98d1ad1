#include <algorithm>
#include <cmath>
#include <vector>

#include <fmt/format.h>

#include "tensor/internal/compute.hpp"
#include "tensor/internal/copy.hpp"
#include "tensor/internal/views.hpp"

namespace tare::detail::compute {
namespace {

constexpr std::int64_t kMostShownWhole = 1000;
constexpr std::int64_t kShownAtEachEnd = 3;
constexpr std::size_t kLineWidth = 100;

std::vector<std::string> format_reals(const std::vector<Scalar>& values) {
  double smallest = INFINITY;
  double largest = 0;
  bool all_whole = true;
  for (const Scalar& value : values) {
    const double size = std::abs(value.toDouble());
    if (size == 0 || !std::isfinite(size)) continue;
    smallest = std::min(smallest, size);
    largest = std::max(largest, size);
    all_whole = all_whole && size == std::floor(size);
  }
  const bool scientific = largest > 1e8 || smallest < 1e-4;
  std::vector<std::string> cells;
  for (const Scalar& value : values) {
    const double x = value.toDouble();
    cells.push_back(std::isnan(x) ? "nan"
                    : scientific  ? fmt::format("{:.4e}", x)
                    : all_whole   ? fmt::format("{:.0f}{}", x, std::isinf(x) ? "" : ".")
                                  : fmt::format("{:.4f}", x));
  }
  return cells;
}

class Printer {
 public:
  Printer(const Array& array, std::size_t indent) : shortened_(array.numel() > kMostShownWhole) {
    read(array);
    if (is_floating_point(array.dtype())) {
      cells_ = format_reals(values_);
    } else {
      for (const Scalar& value : values_) cells_.push_back(to_string(value));
    }
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
    write(array.sizes(), 0, indent + 1);
  }

  const std::string& text() const { return text_; }

 private:
  bool skips(std::int64_t size) const { return shortened_ && size > 2 * kShownAtEachEnd; }
  std::int64_t after(std::int64_t i, std::int64_t size) const {
    return skips(size) && i + 1 == kShownAtEachEnd ? size - kShownAtEachEnd : i + 1;
  }

  void read(const Array& array) {
    if (array.dim() == 0) return values_.push_back(compute::first_element(array));
    for (std::int64_t i = 0; i < array.size(0); i = after(i, array.size(0))) read(compute::select(array, 0, i));
  }

  void write(const Shape& sizes, std::size_t dim, std::size_t indent) {
    if (dim == sizes.size()) {
      text_ += fmt::format("{:>{}}", cells_[written_++], width_);
      return;
    }
    const std::size_t line_ends = sizes.size() - 1 - dim;
    const auto per_line = std::max<std::size_t>(1, (kLineWidth - std::min(indent, kLineWidth)) / (width_ + 2));
    std::size_t items = 0;
    const auto separate = [&] {
      text_ += ',';
      const bool same_line = line_ends == 0 && ++items % per_line != 0;
      if (!same_line) text_.append(std::max<std::size_t>(line_ends, 1), '\n');
      text_.append(same_line ? 1 : indent, ' ');
    };
    text_ += '[';
    for (std::int64_t i = 0; i < sizes[dim]; i = after(i, sizes[dim])) {
      if (i > 0) separate();
      if (skips(sizes[dim]) && i == sizes[dim] - kShownAtEachEnd) {
        text_ += "...";
        separate();
      }
      write(sizes, dim + 1, indent + 1);
    }
    text_ += ']';
  }

  bool shortened_;
  std::vector<Scalar> values_;
  std::vector<std::string> cells_;
  std::size_t width_ = 0;
  std::size_t written_ = 0;
  std::string text_;
};

}  // namespace

std::string format_elements(const Array& array, std::size_t indent) {
  return array.numel() == 0 ? "[]" : Printer(array, indent).text();
}

}  // namespace tare::detail::compute
