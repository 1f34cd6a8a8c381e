#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "lacuna/callable.h"
#include "lacuna/data/datasets.h"

// What `dataset.map` takes: anything with an `apply_batch`.

namespace lacuna::data::transforms {

/// The base of a transform of whole batches.
template <class InputBatch, class OutputBatch>
class BatchTransform {
 public:
  virtual ~BatchTransform() = default;
  virtual OutputBatch apply_batch(InputBatch batch) = 0;
};

/// The base of a transform of each sample.
template <class Input, class Output>
class Transform : public BatchTransform<std::vector<Input>, std::vector<Output>> {
 public:
  virtual Output apply(Input input) = 0;

  std::vector<Output> apply_batch(std::vector<Input> batch) override {
    std::vector<Output> results;
    results.reserve(batch.size());
    for (Input& input : batch) results.push_back(apply(std::move(input)));
    return results;
  }
};

/// The base of a transform of each sample's `data`.
template <class Target = Tensor>
class TensorTransform : public Transform<Example<Tensor, Target>, Example<Tensor, Target>> {
 public:
  virtual Tensor operator()(Tensor input) = 0;

  Example<Tensor, Target> apply(Example<Tensor, Target> input) override {
    input.data = (*this)(std::move(input.data));
    return input;
  }
};

/// Applies a function to each sample's `data`.
template <class Target = Tensor>
class TensorLambda : public TensorTransform<Target> {
 public:
  explicit TensorLambda(std::function<Tensor(Tensor)> function) : function_(std::move(function)) {
    lacuna::detail::check_callable("TensorLambda", function_);
  }
  Tensor operator()(Tensor input) override { return function_(std::move(input)); }

 private:
  std::function<Tensor(Tensor)> function_;
};

/// Applies a function to each sample.
template <class Input, class Output = Input>
class Lambda : public Transform<Input, Output> {
 public:
  explicit Lambda(std::function<Output(Input)> function) : function_(std::move(function)) {
    lacuna::detail::check_callable("Lambda", function_);
  }
  Output apply(Input input) override { return function_(std::move(input)); }

 private:
  std::function<Output(Input)> function_;
};

/// Applies a function to each batch.
template <class InputBatch, class OutputBatch = InputBatch>
class BatchLambda : public BatchTransform<InputBatch, OutputBatch> {
 public:
  explicit BatchLambda(std::function<OutputBatch(InputBatch)> function)
      : function_(std::move(function)) {
    lacuna::detail::check_callable("BatchLambda", function_);
  }
  OutputBatch apply_batch(InputBatch batch) override { return function_(std::move(batch)); }

 private:
  std::function<OutputBatch(InputBatch)> function_;
};

namespace detail {
Example<> stacked(const std::vector<Example<>>& samples);
Tensor normalized(const Tensor& input, const std::vector<double>& mean,
                  const std::vector<double>& stddev);
}  // namespace detail

/// Joins samples of equal sizes along a new dim 0. A batch that is already stacked passes through.
template <std::same_as<Example<>> Sample = Example<>>
struct Stack {
  Sample apply_batch(const std::vector<Sample>& samples) const { return detail::stacked(samples); }
  Sample apply_batch(Sample batch) const { return batch; }
};

/// `(data - mean) / stddev`, before or after stacking, with one value of each or one for each
/// channel of images [..., channels, height, width].
template <class Target = Tensor>
class Normalize : public TensorTransform<Target> {
 public:
  Normalize(ArrayRef<double> mean, ArrayRef<double> stddev)
      : mean_(mean.vec()), stddev_(stddev.vec()) {}

  Tensor operator()(Tensor input) override { return detail::normalized(input, mean_, stddev_); }
  using TensorTransform<Target>::apply_batch;
  Example<Tensor, Target> apply_batch(Example<Tensor, Target> batch) {
    return this->apply(std::move(batch));
  }

 private:
  std::vector<double> mean_;
  std::vector<double> stddev_;
};

}  // namespace lacuna::data::transforms
