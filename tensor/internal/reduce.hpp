#pragma once

#include <optional>

#include "kernels/internal/reducers.hpp"
#include "tensor/internal/array.hpp"

namespace tare::detail::compute {

/// A set of dims to reduce.
class Dims {
 public:
  /// An empty list means all of them.
  Dims(const Shape& listed, std::int64_t dims);
  static Dims all() { return Dims(~std::uint64_t{0}); }
  static Dims all_but(std::int64_t dim) { return Dims(~(std::uint64_t{1} << dim)); }

  bool contains(std::int64_t dim) const { return (bits_ >> dim & 1) != 0; }
  /// The shape of the result.
  Shape apply(const Shape& sizes, bool keepdim) const;
  /// How many elements make one of the result.
  std::int64_t length(const Shape& sizes) const;

 private:
  explicit Dims(std::uint64_t bits) : bits_(bits) {}

  std::uint64_t bits_ = 0;
};

struct ReduceOptions {
  bool keepdim = false;
  std::optional<Dtype> dtype{};  ///< The input's, if not given.
  double divisor = 1;
  const Array* centers = nullptr;  ///< For SquaredDeviation: contiguous, with one element for each of the result.
};

Array reduce(Reducer reducer, const Array& in, Dims dims, const ReduceOptions& options = {});
Array mean(const Array& in, Dims dims, bool keepdim);
Array variance(const Array& in, const Array& mean, Dims dims, bool keepdim, double correction);

struct Extremes {
  Array values;
  Array indices;
};
/// For ArgMax and ArgMin. An index counts through the reduced dims in order.
Extremes locate(Reducer reducer, const Array& in, Dims dims, bool keepdim, bool with_values);

}  // namespace tare::detail::compute
