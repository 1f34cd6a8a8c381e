#include "lacuna/nn/embedding.h"

#include <ostream>
#include <utility>

#include "lacuna/autograd/grad_mode.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::nn {
namespace {

// The options structs share fields by name, so these serve them all.

template <class Options>
int64_t padding_row(const char* op, const Options& options, int64_t rows) {
  const std::optional<int64_t> row = options.padding_idx();
  if (!row) return -1;
  LACUNA_REQUIRE_INDEX(*row >= -rows && *row < rows,
                       "{}: padding_idx is {}, but the table has {} rows. Pass one of them.", op,
                       *row, rows);
  return *row < 0 ? *row + rows : *row;
}

void check_table(const char* op, const Tensor& table) {
  LACUNA_REQUIRE(table.defined() && table.dim() == 2 && table.layout() == kStrided,
                 "{}: the weight must be a dense matrix [num_embeddings, embedding_dim].", op);
}

template <class Options>
Tensor look_up(const Tensor& input, const Tensor& weight, const Options& options) {
  check_table("embedding", weight);
  const int64_t padding = padding_row("embedding", options, weight.size(0));
  if (const std::optional<double> limit = options.max_norm())
    embedding_renorm_(weight, input, *limit, options.norm_type());
  return lacuna::embedding(weight, input, padding, options.scale_grad_by_freq(), options.sparse());
}

const char* name_of(const EmbeddingBagMode& mode) {
  const Reduction* reduction = std::get_if<Reduction>(&mode);
  if (reduction == nullptr) return "max";
  LACUNA_REQUIRE(*reduction == kSum || *reduction == kMean,
                 "embedding_bag: mode does not reduce. Pass kSum, kMean or kMax.");
  return *reduction == kSum ? "sum" : "mean";
}

template <class Options>
Tensor look_up_bags(const Tensor& input, const Tensor& weight, const Tensor& offsets,
                    const Tensor& per_sample_weights, const Options& options) {
  check_table("embedding_bag", weight);
  return lacuna::embedding_bag(
      weight, input, offsets,
      {.mode = name_of(options.mode()),
       .per_sample_weights = per_sample_weights,
       .include_last_offset = options.include_last_offset(),
       .padding_idx = padding_row("embedding_bag", options, weight.size(0)),
       .scale_grad_by_freq = options.scale_grad_by_freq(),
       .sparse = options.sparse(),
       .max_norm = options.max_norm(),
       .norm_type = options.norm_type()});
}

template <class Options>
void randomise(const char* op, const Tensor& table, const Options& options) {
  const NoGradGuard no_grad;
  const int64_t padding = padding_row(op, options, table.size(0));
  table.normal_();
  if (padding != -1) table[padding].zero_();
}

template <class Options>
Tensor new_table(const char* op, const Options& options) {
  const DimVector sizes = {options.num_embeddings(), options.embedding_dim()};
  LACUNA_REQUIRE(sizes[0] >= 0 && sizes[1] >= 0,
                 "{}: num_embeddings is {} and embedding_dim is {}, but neither may be negative.",
                 op, sizes[0], sizes[1]);
  const Tensor& given = options._weight();
  if (!given.defined()) {
    Tensor table = empty(sizes);
    randomise(op, table, options);
    return table;
  }
  check_table(op, given);
  LACUNA_REQUIRE(given.sizes() == sizes, "{}: _weight has sizes {}, but the options say {}.", op,
                 given.sizes(), sizes);
  padding_row(op, options, sizes[0]);
  return given.detach();
}

template <class Options, class Pretrained>
Options options_for(const Tensor& table, const Pretrained& given) {
  check_table("from_pretrained", table);
  return Options(table.size(0), table.size(1))
      ._weight(table)
      .padding_idx(given.padding_idx())
      .max_norm(given.max_norm())
      .norm_type(given.norm_type())
      .scale_grad_by_freq(given.scale_grad_by_freq())
      .sparse(given.sparse());
}

template <class Options>
void print_options(std::ostream& stream, const Options& options) {
  stream << "num_embeddings=" << options.num_embeddings()
         << ", embedding_dim=" << options.embedding_dim();
  if (const auto row = options.padding_idx()) stream << ", padding_idx=" << *row;
  if (const auto limit = options.max_norm()) stream << ", max_norm=" << *limit;
  if (options.norm_type() != 2) stream << ", norm_type=" << options.norm_type();
  if (options.scale_grad_by_freq()) stream << ", scale_grad_by_freq=true";
  if (options.sparse()) stream << ", sparse=true";
}

}  // namespace

Tensor functional::embedding(const Tensor& input, const Tensor& weight,
                             const EmbeddingFuncOptions& options) {
  return look_up(input, weight, options);
}

Tensor functional::embedding_bag(const Tensor& input, const Tensor& weight,
                                 const EmbeddingBagFuncOptions& options) {
  return look_up_bags(input, weight, options.offsets(), options.per_sample_weights(), options);
}

EmbeddingImpl::EmbeddingImpl(EmbeddingOptions embedding_options)
    : options(std::move(embedding_options)) {
  EmbeddingImpl::reset();
}

void EmbeddingImpl::reset() {
  weight = register_parameter("weight", new_table("Embedding", options));
}

void EmbeddingImpl::reset_parameters() const { randomise("Embedding", weight, options); }

void EmbeddingImpl::pretty_print(std::ostream& stream) const {
  print_options(stream << "lacuna::nn::Embedding(", options);
  stream << ')';
}

Tensor EmbeddingImpl::forward(const Tensor& indices) const {
  return look_up(indices, weight, options);
}

Embedding Embedding::from_pretrained(const Tensor& embeddings,
                                     const EmbeddingFromPretrainedOptions& options) {
  Embedding module(options_for<EmbeddingOptions>(embeddings, options));
  module->weight.requires_grad_(!options.freeze());
  return module;
}

EmbeddingBagImpl::EmbeddingBagImpl(EmbeddingBagOptions bag_options)
    : options(std::move(bag_options)) {
  EmbeddingBagImpl::reset();
}

void EmbeddingBagImpl::reset() {
  weight = register_parameter("weight", new_table("EmbeddingBag", options));
}

void EmbeddingBagImpl::reset_parameters() const { randomise("EmbeddingBag", weight, options); }

void EmbeddingBagImpl::pretty_print(std::ostream& stream) const {
  print_options(stream << "lacuna::nn::EmbeddingBag(", options);
  stream << ", mode=" << name_of(options.mode())
         << (options.include_last_offset() ? ", include_last_offset=true)" : ")");
}

Tensor EmbeddingBagImpl::forward(const Tensor& input, const Tensor& offsets,
                                 const Tensor& per_sample_weights) const {
  return look_up_bags(input, weight, offsets, per_sample_weights, options);
}

EmbeddingBag EmbeddingBag::from_pretrained(const Tensor& embeddings,
                                           const EmbeddingBagFromPretrainedOptions& options) {
  EmbeddingBag module(options_for<EmbeddingBagOptions>(embeddings, options)
                          .mode(options.mode())
                          .include_last_offset(options.include_last_offset()));
  module->weight.requires_grad_(!options.freeze());
  return module;
}

}  // namespace lacuna::nn
