// The ops on arrays, other than the element-wise ones and copies. Each checks its operands, allocates its result and
// launches a kernel. Each group has a source file of its own.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "kernels/internal/reducers.hpp"
#include "kernels/internal/taps.hpp"
#include "kernels/internal/window.hpp"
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
  /// For SquaredDeviation: contiguous, in the arithmetic dtype, and with one element for each of the result.
  const Array* centers = nullptr;
  bool takes_root = false;
};

Array reduce(Reducer reducer, const Array& in, Dims dims, const ReduceOptions& options = {});
/// The result is in the arithmetic dtype.
Array mean(const Array& in, Dims dims, bool keepdim);

struct Extremes {
  Array values;
  Array indices;
};
/// For ArgMax and ArgMin. An index counts through the reduced dims in order.
Extremes locate(Reducer reducer, const Array& in, Dims dims, bool keepdim, bool with_values);

/// a b + bias, for two matrices or two equally long batches of them. The bias is broadcast, and may be undefined.
Array matmul(const Array& a, const Array& b, const Array& bias);

/// Softmax, or its logarithm, along a dim that is already wrapped.
Array softmax(const Array& in, std::int64_t dim, bool log);
Array softmax_backward(const Array& grad, const Array& result, std::int64_t dim, bool log);

/// Attention, or its gradients, in one kernel. The operands are in the order of FusedAttention::Role. If the back end
/// cannot do that, it writes nothing and returns false.
bool fused_attention(std::span<const Array> operands, double scale, bool is_causal);

/// The positions along `dim` of the first `kept` elements in sorted order. Equal ones keep their order.
Array sorted_positions(const Array& in, std::int64_t dim, std::int64_t kept, bool descending);
/// Running sums, from the end if `reversed`.
Array scan(const Array& in, std::int64_t dim, bool reversed);

/// Pads or upsamples, or if transposed gives the gradient of that, into a contiguous array. `dims` go from the last.
Array resample(const Array& in, std::span<const Taps> dims, bool transposed);

/// The elements in nested brackets, as Python prints them. Later lines start with `indent` spaces. A large array
/// shows only the ends of each dim, and reads nothing else.
std::string format_elements(const Array& array, std::size_t indent);

// Every op that indexes is a gather or a scatter. To take whole rows, expand the index: the kernel then moves them
// whole.

/// out[i][j] = in[index[i][j]][j], for dim 0. The result has the shape of the index.
Array gather(const Array& in, std::int64_t dim, const Array& index);
/// out[index[i][j]][j] += values[i][j], or if it `assigns`, = values[i][j].
void scatter_into(const Array& out, std::int64_t dim, const Array& index, const Array& values, bool assigns);
/// The transpose of gather: the values, added into zeros of the given shape.
Array scatter_sum(const Array& values, std::int64_t dim, const Array& index, const Shape& sizes);

/// Refuses an index that is not int64 or int32, or is on another device than what it indexes.
void require_index(const Array& index, Device device);

// Layer and batch normalisation. A weight, a bias or a running statistic may be undefined.

struct Normalized {
  Array out;
  Array mean;
  Array rstd;
};

/// Those not asked for are undefined.
struct NormGradients {
  Array in;
  Array weight;
  Array bias{};  ///< Of batch norm alone.
};

/// Over the last dims, whose sizes are `shape`.
Normalized layer_norm(const Array& in, const Shape& shape, const Array& weight, const Array& bias, double eps);
/// `forward.out` is not read.
NormGradients layer_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  const Shape& shape, bool for_in, bool for_weight);

struct BatchNorm {
  Array running_mean;
  Array running_var;
  bool training;
  double momentum;
  double eps;
};

/// Over all dims but 1. In training it updates the running statistics, as its last step, and returns the batch's.
Normalized batch_norm(const Array& in, const Array& weight, const Array& bias, const BatchNorm& norm);
/// In training, the batch's statistics, which depend on `in`.
NormGradients batch_norm_backward(const Array& grad, const Array& in, const Array& weight, const Normalized& forward,
                                  double eps, bool training, bool for_in);

// Convolution and pooling of [batch, channels, rows, columns]. Each is planned once, with all its checks, and the
// plan then serves the forward and the backward.

/// Each has one number for both sides of the image, or two.
struct Sliding {
  Shape stride;
  Shape padding;
  Shape dilation;
};

Convolution plan_convolution(const Array& in, const Array& weight, const Array& bias, const Sliding& sliding,
                             std::int64_t groups);
/// The convolution whose input gradient is the transposed one that is asked for.
Convolution plan_transposed(const Array& in, const Array& weight, const Array& bias, const Sliding& sliding,
                            const Shape& output_padding, std::int64_t groups);
Array convolve(const Convolution& conv, const Array& in, const Array& weight, const Array& bias);
Array convolve_backward_input(const Convolution& conv, const Array& grad, const Array& weight);
Array convolve_backward_weight(const Convolution& conv, const Array& grad, const Array& in);

/// An empty stride means the kernel's size.
Pooling plan_pooling(const Array& in, const Shape& kernel, const Sliding& sliding, bool ceil_mode);
Pooling plan_adaptive_pooling(const Array& in, const Shape& output_size);
/// An average has no indices.
Extremes pool(const Pooling& plan, const Array& in, bool takes_maximum);
Array pool_backward(const Pooling& plan, const Array& grad, const Array& indices = kNoArray);

}  // namespace tare::detail::compute
