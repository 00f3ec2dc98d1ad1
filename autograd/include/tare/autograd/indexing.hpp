// Python's x[1:, None, ..., mask] is x.index({Slice(1), None, Ellipsis, mask}).
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <variant>

namespace tare {

class Tensor;

namespace indexing {

/// A new dim of size 1, or in a Slice, a bound that is left out.
inline constexpr std::nullopt_t None = std::nullopt;  // NOLINT(readability-identifier-naming): libtorch's name.

/// As many whole dims as the other indices leave. "..." means the same.
struct EllipsisIndexType {};
inline constexpr EllipsisIndexType Ellipsis;  // NOLINT(readability-identifier-naming): libtorch's name.

struct Slice {
  Slice(std::optional<std::int64_t> from = {}, std::optional<std::int64_t> below = {},
        std::optional<std::int64_t> by = {})
      : start(from), stop(below), step(by.value_or(1)) {}

  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step;
};

struct TensorIndex {
  TensorIndex(std::nullopt_t none) : value(none) {}
  TensorIndex(EllipsisIndexType ellipsis) : value(ellipsis) {}
  TensorIndex(const char* ellipsis);
  /// A position. A bool is instead a new dim, of size 1 if true and 0 if false.
  template <std::integral T>
  TensorIndex(T position)
      : value(static_cast<std::conditional_t<std::is_same_v<T, bool>, bool, std::int64_t>>(position)) {}
  TensorIndex(const Slice& slice) : value(slice) {}
  /// int64 positions, or a mask of as many dims as it has.
  TensorIndex(const Tensor& tensor);

  std::variant<std::nullopt_t, EllipsisIndexType, std::int64_t, bool, Slice, std::shared_ptr<const Tensor>> value;
};

}  // namespace indexing
}  // namespace tare
