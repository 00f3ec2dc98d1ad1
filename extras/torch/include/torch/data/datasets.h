// Data sets, and the transforms that map() puts after them.
#pragma once

#include <torch/types.h>

namespace torch::detail {
Tensor per_channel(const std::vector<double>& values, CallSite site);
}

namespace torch::data {

namespace example {
using NoTarget = void;
}

template <class Data = Tensor, class Target = Tensor>
struct Example {
  using DataType = Data;
  using TargetType = Target;

  Example() = default;
  Example(Data given, Target wanted) : data(std::move(given)), target(std::move(wanted)) {}

  Data data;
  Target target;
};

template <class Data>
struct Example<Data, example::NoTarget> {
  Example() = default;
  Example(Data given) : data(std::move(given)) {}
  operator const Data&() const { return data; }

  Data data;
};
using TensorExample = Example<Tensor, example::NoTarget>;

namespace transforms {

template <class InputBatch, class OutputBatch>
struct BatchTransform {
  using InputBatchType = InputBatch;
  using OutputBatchType = OutputBatch;

  virtual ~BatchTransform() = default;
  virtual OutputBatch apply_batch(InputBatch batch) = 0;
};

template <class Input, class Output>
struct Transform : BatchTransform<std::vector<Input>, std::vector<Output>> {
  using InputType = Input;
  using OutputType = Output;

  virtual Output apply(Input input) = 0;

  std::vector<Output> apply_batch(std::vector<Input> batch) override {
    std::vector<Output> outputs;
    outputs.reserve(batch.size());
    for (Input& input : batch) outputs.push_back(apply(std::move(input)));
    return outputs;
  }
};

/// Changes each example's data, and leaves its target.
template <class Target = Tensor>
struct TensorTransform : Transform<Example<Tensor, Target>, Example<Tensor, Target>> {
  virtual Tensor operator()(Tensor input) = 0;

  Example<Tensor, Target> apply(Example<Tensor, Target> input) override {
    input.data = (*this)(std::move(input.data));
    return input;
  }
};

template <class Target = Tensor>
struct TensorLambda : TensorTransform<Target> {
  explicit TensorLambda(std::function<Tensor(Tensor)> given) : function(std::move(given)) {}
  Tensor operator()(Tensor input) override { return function(std::move(input)); }

  std::function<Tensor(Tensor)> function;
};

template <class Input, class Output = Input>
struct Lambda : Transform<Input, Output> {
  explicit Lambda(std::function<Output(Input)> given) : function(std::move(given)) {}
  Output apply(Input input) override { return function(std::move(input)); }

  std::function<Output(Input)> function;
};

template <class Input, class Output = Input>
struct BatchLambda : BatchTransform<Input, Output> {
  explicit BatchLambda(std::function<Output(Input)> given) : function(std::move(given)) {}
  Output apply_batch(Input batch) override { return function(std::move(batch)); }

  std::function<Output(Input)> function;
};

template <class T, class Batch = std::vector<T>>
using Collation = BatchTransform<Batch, T>;
template <class T, class Batch = std::vector<T>>
using Collate = BatchLambda<Batch, T>;

/// With a mean and a deviation for each channel of [channels, rows, columns], or one for all.
template <class Target = Tensor>
struct Normalize : TensorTransform<Target> {
  Normalize(const ArrayRef<double>& means, const ArrayRef<double>& deviations, CallSite where = {})
      : mean(detail::per_channel(means, where)), stddev(detail::per_channel(deviations, where)), site(where) {}
  Tensor operator()(Tensor input) override { return input.sub(mean, 1, site).div(stddev, site); }

  Tensor mean, stddev;
  CallSite site;
};

/// Makes one example of a batch, along a new first dim.
template <class T = Example<>>
struct Stack : Collation<T> {
  Stack(CallSite where = {}) : site(where) {}

  T apply_batch(std::vector<T> examples) override {
    const auto stacked = [&](Tensor T::*part) {
      TensorList parts;
      for (T& example : examples) parts.push_back(std::move(example.*part));
      return stack(parts, 0, site);
    };
    if constexpr (std::is_same_v<T, TensorExample>) {
      return stacked(&T::data);
    } else {
      return {stacked(&T::data), stacked(&T::target)};
    }
  }

  CallSite site;
};

// The usual ones are compiled once, in the library.
extern template struct Transform<Example<>, Example<>>;
extern template struct TensorTransform<>;
extern template struct Normalize<>;
extern template struct Stack<>;

}  // namespace transforms

namespace datasets {

template <class Source, class Transform>
class MapDataset;

template <class Self, class Batch = std::vector<Example<>>, class BatchRequest = ArrayRef<std::size_t>>
class BatchDataset {
 public:
  using SelfType = Self;
  using BatchType = Batch;
  using BatchRequestType = BatchRequest;

  BatchDataset() = default;
  BatchDataset(const BatchDataset&) = default;
  BatchDataset& operator=(const BatchDataset&) = default;
  virtual ~BatchDataset() = default;

  virtual Batch get_batch(BatchRequest request) = 0;
  virtual optional<std::size_t> size() const = 0;

  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) & {
    return {static_cast<Self&>(*this), std::move(transform)};
  }
  template <class Transform>
  MapDataset<Self, Transform> map(Transform transform) && {
    return {static_cast<Self&&>(*this), std::move(transform)};
  }
};

template <class Self, class SingleExample = Example<>>
class Dataset : public BatchDataset<Self, std::vector<SingleExample>> {
 public:
  using ExampleType = SingleExample;

  virtual SingleExample get(std::size_t index) = 0;

  std::vector<SingleExample> get_batch(ArrayRef<std::size_t> indices) override {
    std::vector<SingleExample> batch;
    batch.reserve(indices.size());
    for (const std::size_t index : indices) batch.push_back(get(index));
    return batch;
  }
};

template <class Source, class Transform>
class MapDataset : public BatchDataset<MapDataset<Source, Transform>, typename Transform::OutputBatchType,
                                       typename Source::BatchRequestType> {
 public:
  MapDataset(Source source, Transform transform) : source_(std::move(source)), transform_(std::move(transform)) {}

  typename Transform::OutputBatchType get_batch(typename Source::BatchRequestType request) override {
    return transform_.apply_batch(source_.get_batch(std::move(request)));
  }
  optional<std::size_t> size() const override { return source_.size(); }
  const Source& dataset() const { return source_; }
  const Transform& transform() const { return transform_; }

 private:
  Source source_;
  Transform transform_;
};

/// The rows of one tensor.
struct TensorDataset : Dataset<TensorDataset, TensorExample> {
  explicit TensorDataset(Tensor rows, CallSite where = {}) : tensor(std::move(rows)), site(where) {}
  explicit TensorDataset(const TensorList& rows, CallSite where = {}) : TensorDataset(stack(rows, 0, where), where) {}
  TensorExample get(std::size_t index) override { return tensor.select(0, static_cast<std::int64_t>(index), site); }
  optional<std::size_t> size() const override { return tensor.size(0); }

  Tensor tensor;
  CallSite site;
};

/// Images of [1, 28, 28] from 0 to 1, read from the four IDX files in a folder. They may be gzipped.
class MNIST : public Dataset<MNIST> {
 public:
  enum class Mode { kTrain, kTest };  // NOLINT(readability-identifier-naming): libtorch's names.

  explicit MNIST(const std::string& root, Mode mode = Mode::kTrain, CallSite site = {});
  Example<> get(std::size_t index) override;
  optional<std::size_t> size() const override { return images_.size(0); }
  bool is_train() const { return mode_ == Mode::kTrain; }
  const Tensor& images() const { return images_; }
  const Tensor& targets() const { return targets_; }

 private:
  Tensor images_, targets_;
  Mode mode_;
  CallSite site_;
};

}  // namespace datasets

using datasets::BatchDataset, datasets::Dataset;  // NOLINT(misc-unused-using-decls)

}  // namespace torch::data
