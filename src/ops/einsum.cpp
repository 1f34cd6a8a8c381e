// Einstein summation, as a chain of batched matrix products.

#include <algorithm>
#include <cctype>
#include <map>
#include <string>
#include <vector>

#include "support/widened.h"
#include "tensor/arguments.h"

namespace lacuna {
namespace {

/// One character per dim. The dims under "..." get control characters, counted from the last.
using Labels = std::string;

bool has(const Labels& labels, char label) { return labels.find(label) != Labels::npos; }

Labels ellipsis_labels(int64_t count) {
  Labels labels;
  for (int64_t i = count; i > 0; --i) labels += static_cast<char>(i);
  return labels;
}

/// The subscripts of one term, before and after its "...".
struct Term {
  Term(std::string_view equation, std::string_view text) {
    const size_t dots = text.find("...");
    has_ellipsis = dots != std::string_view::npos;
    before = text.substr(0, dots);
    if (has_ellipsis) after = text.substr(dots + 3);
    LACUNA_REQUIRE(
        std::ranges::all_of(before + after,
                            [](unsigned char c) { return c < 128 && std::isalpha(c) != 0; }),
        R"(einsum: "{}" in the equation "{}" is not a list of subscripts. Use letters and at most one "...".)",
        text, equation);
  }

  int64_t letters() const { return std::ssize(before) + std::ssize(after); }
  Labels with_ellipsis_of(int64_t dims) const {
    return before + ellipsis_labels(has_ellipsis ? dims : 0) + after;
  }

  Labels before;
  Labels after;
  bool has_ellipsis;
};

struct Factor {
  Tensor tensor;
  Labels labels;

  int64_t dim_of(char label) const { return static_cast<int64_t>(labels.find(label)); }

  DimVector sizes_of(const Labels& some) const {
    DimVector sizes;
    for (const char label : some) sizes.push_back(tensor.size(dim_of(label)));
    return sizes;
  }

  Tensor arranged(const Labels& order) const {
    DimVector dims;
    for (const char label : order) dims.push_back(dim_of(label));
    return tensor.permute(dims);
  }

  /// Takes the diagonal of each repeated label.
  void merge_repeats() {
    for (size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      LACUNA_REQUIRE(tensor.size(first) == tensor.size(second),
                     "einsum: subscript {} repeats over sizes {} and {}, which must be equal.",
                     label, tensor.size(first), tensor.size(second));
      tensor = tensor.diagonal(0, first, second);
      labels.erase(second, 1).erase(first, 1) += label;
    }
  }

  void sum_all_but(const Labels& needed) {
    DimVector dims;
    for (const char label : labels) {
      if (!has(needed, label)) dims.push_back(dim_of(label));
    }
    if (!dims.empty()) tensor = tensor.sum(dims, false, tensor.dtype());
    std::erase_if(labels, [&](char label) { return !has(needed, label); });
  }
};

/// The product of two factors, summed over the labels that are not `needed` afterwards.
Factor contract(Factor a, Factor b, const Labels& needed) {
  a.sum_all_but(needed + b.labels);
  b.sum_all_but(needed + a.labels);
  Labels batch;
  Labels left;
  Labels inner;
  Labels right;
  for (const char label : a.labels)
    (!has(b.labels, label) ? left : has(needed, label) ? batch : inner) += label;
  std::ranges::copy_if(b.labels, std::back_inserter(right),
                       [&](char label) { return !has(a.labels, label); });

  const auto as_matrices = [&](const Factor& factor, const Labels& rows, const Labels& columns) {
    return factor.arranged(batch + rows + columns)
        .reshape({product(a.sizes_of(batch)), product(factor.sizes_of(rows)),
                  product(factor.sizes_of(columns))});
  };
  const Tensor x = as_matrices(a, left, inner);
  const Tensor y = as_matrices(b, inner, right);
  return {(inner.empty() ? x * y : bmm(x, y))
              .reshape(joined(a.sizes_of(batch + left), b.sizes_of(right))),
          batch + left + right};
}

std::vector<Factor> parse_operands(std::string_view equation, std::string_view terms,
                                   TensorList operands) {
  const auto count = static_cast<size_t>(std::ranges::count(terms, ',') + 1);
  LACUNA_REQUIRE(count == operands.size(),
                 R"(einsum: the equation "{}" has {} terms, but there are {} operands.)", equation,
                 count, operands.size());
  std::vector<Factor> factors;
  for (const Tensor& operand : operands) {
    check_dense("einsum", "an operand", operand);
    check_same_device("einsum", "the first operand", operands[0], "another", operand);
    check_same_dtype("einsum", "the first operand", operands[0], "another", operand);
    const std::string_view text = terms.substr(0, terms.find(','));
    terms.remove_prefix(std::min(terms.size(), text.size() + 1));
    const Term term(equation, text);
    LACUNA_REQUIRE(
        term.has_ellipsis ? term.letters() <= operand.dim() : term.letters() == operand.dim(),
        R"(einsum: the subscripts "{}" do not fit operand {}, which has sizes {}.)", text,
        factors.size(), operand.sizes());
    factors.push_back({operand, term.with_ellipsis_of(operand.dim() - term.letters())});
  }
  return factors;
}

/// Stretches dims of size 1 to the size that their label has elsewhere.
void broadcast(std::vector<Factor>& factors) {
  std::map<char, int64_t> size_of;
  for (const Factor& factor : factors) {
    for (const char label : factor.labels) {
      const int64_t size = factor.tensor.size(factor.dim_of(label));
      int64_t& known = size_of.try_emplace(label, 1).first->second;
      LACUNA_REQUIRE(known == size || known == 1 || size == 1,
                     "einsum: subscript {} has size {} in one operand and {} in another.",
                     std::isalpha(label) != 0 ? std::string(1, label) : "...", known, size);
      if (known == 1) known = size;
    }
  }
  for (Factor& factor : factors) {
    DimVector sizes;
    for (const char label : factor.labels) sizes.push_back(size_of[label]);
    if (sizes != factor.tensor.sizes()) factor.tensor = factor.tensor.expand(sizes);
  }
}

/// Without an arrow: the dims under "...", then the letters that appear once, alphabetically.
Labels parse_output(std::string_view equation, std::optional<std::string_view> text,
                    const Labels& all) {
  int64_t ellipsis_dims = 0;
  while (has(all, static_cast<char>(ellipsis_dims + 1))) ++ellipsis_dims;
  if (!text) {
    Labels once = all;
    std::erase_if(once, [&](char label) {
      return std::isalpha(label) == 0 || std::ranges::count(all, label) > 1;
    });
    std::ranges::sort(once);
    return ellipsis_labels(ellipsis_dims) + once;
  }
  Labels output = Term(equation, *text).with_ellipsis_of(ellipsis_dims);
  for (const char label : output) {
    LACUNA_REQUIRE(has(all, label) && std::ranges::count(output, label) == 1,
                   R"(einsum: the output of "{}" must use {} once, and only if an operand has it.)",
                   equation, label);
  }
  return output;
}

}  // namespace

Tensor einsum(std::string_view equation, TensorList operands) {
  std::string compact(equation);
  std::erase(compact, ' ');
  const std::string_view text = compact;
  const size_t arrow = text.find("->");
  std::vector<Factor> factors = parse_operands(equation, text.substr(0, arrow), operands);
  const auto labels_from = [&](size_t first) {
    Labels labels;
    for (size_t i = first; i < factors.size(); ++i) labels += factors[i].labels;
    return labels;
  };
  const Labels output = parse_output(
      equation,
      arrow == std::string_view::npos ? std::nullopt : std::optional(text.substr(arrow + 2)),
      labels_from(0));
  for (Factor& factor : factors) factor.merge_repeats();

  // All but a single sum or product has intermediates, which a narrow float may not hold.
  const ScalarType dtype = operands[0].dtype();
  const Labels all = labels_from(0) + output;
  const bool sums_ahead =
      std::ranges::any_of(all, [&](char label) { return std::ranges::count(all, label) == 1; });
  if (isFloatingType(dtype) && factors.size() > (sums_ahead ? 1 : 2)) {
    for (Factor& factor : factors) factor.tensor = widened(factor.tensor);
  }
  broadcast(factors);

  Factor result = factors[0];
  for (size_t i = 1; i < factors.size(); ++i)
    result = contract(result, factors[i], output + labels_from(i + 1));
  result.sum_all_but(output);
  return result.arranged(output).to(dtype);
}

}  // namespace lacuna
