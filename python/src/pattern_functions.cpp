// The methods of `Pattern`. Values stand in the order of the edges, and each repeat counts.

#include <algorithm>
#include <array>
#include <cmath>

#include "arguments.h"
#include "graph/edges.h"
#include "lacuna/sparse.h"
#include "sparse/ops/fused_attention.h"
#include "sparse/ops/index_ops.h"
#include "sparse/ops/products.h"
#include "sparse/ops/softmax.h"
#include "sparse/ops/spmm.h"
#include "sparse/pattern/edge_list.h"

namespace lacuna::python {
namespace {

/// The dim of the pattern that the mode names.
int64_t end_of_edges(const Arguments& arguments) {
  const std::string& by = arguments.mode();
  LACUNA_REQUIRE(by == "target" || by == "source", R"({}: by is "{}". Pass "target" or "source".)",
                 arguments.op(), by);
  return by == "target" ? 0 : 1;
}

sparse::Segments segments_of(const Arguments& arguments) {
  return sparse::Pattern(arguments.graph().pattern(), kSparse).segments(end_of_edges(arguments));
}

Tensor values_of(const Arguments& arguments, const char* name = "values") {
  return arguments.rows(name, arguments.edges(), "edges");
}

/// Features of the targets and of the sources, both [nodes, k] or [nodes, heads, k].
std::pair<Tensor, Tensor> both_ends(const Arguments& arguments, const char* target_name,
                                    const char* source_name) {
  const Tensor x = arguments.rows(target_name, arguments.targets(), "target nodes");
  const Tensor y = arguments.rows(source_name, arguments.sources(), "source nodes");
  LACUNA_REQUIRE((x.dim() == 2 || x.dim() == 3) && x.sizes().slice(1) == y.sizes().slice(1),
                 "{}: {} has sizes {} and {} {}, but both must be [nodes, k] or [nodes, heads, k], "
                 "with the same heads and k.",
                 arguments.op(), target_name, x.sizes(), source_name, y.sizes());
  return {x, y};
}

Tensor spmm(const Arguments& arguments) {
  const std::string& reduce = arguments.mode();
  const bool is_extreme = reduce == "max" || reduce == "min";
  LACUNA_REQUIRE(is_extreme || reduce == "sum" || reduce == "mean",
                 R"({}: reduce is "{}". Pass "sum", "mean", "max" or "min".)", arguments.op(),
                 reduce);
  const Tensor x = arguments.rows("x", arguments.sources(), "source nodes");
  const Tensor given = values_of(arguments);
  const Structure& graph = arguments.graph();
  const graph::Edges edges(arguments.op(),
                           given.defined() ? graph.with_values(given) : graph.with_ones(x.dtype()),
                           graph::Edges::Order::Sorted);
  const Tensor values = edges.values(x.dtype());
  if (values.dim() > 1) {
    LACUNA_REQUIRE(
        reduce == "sum" && values.dim() == 2 && x.dim() == 3 && values.size(1) == x.size(1),
        "{}: values has sizes {} and x {}. Pass values [edges], or for a sum by heads "
        "values [edges, heads] and x [sources, heads, k].",
        arguments.op(), values.sizes(), x.sizes());
    return sparse::spmm(edges.pattern(), false, values, x);
  }
  const IntArrayRef rest = x.sizes().slice(1);
  return sparse::reduced_product(edges.pattern(), values, x.reshape({x.size(0), product(rest)}),
                                 is_extreme ? "a" + reduce : reduce)
      .reshape(joined(arguments.targets(), rest));
}

Tensor sddmm(const Arguments& arguments) {
  const auto [x, y] = both_ends(arguments, "x_target", "x_source");
  const PatternPtr& pattern = arguments.graph().pattern();
  // In the edges' own order, both operands would be read at random.
  const Tensor dots = sparse::sddmm(sparse::sorted_with_repeats(pattern), x, y);
  return pattern->is_coalesced() ? dots
                                 : sparse::unsort_by_segment(dots, pattern->coalescing().map);
}

template <bool kLog>
Tensor softmax(const Arguments& arguments) {
  const DimSet end = only_dim(end_of_edges(arguments));
  return sparse::segment_softmax(values_of(arguments),
                                 arguments.graph().pattern()->grouped_by(end).map, kLog);
}

Tensor attention(const Arguments& arguments) {
  const char* op = arguments.op();
  const auto [query, key] = both_ends(arguments, "query", "key");
  const Tensor value = arguments.rows("value", arguments.sources(), "source nodes");
  const bool has_heads = query.dim() == 3;
  LACUNA_REQUIRE(value.dim() == key.dim() && (!has_heads || value.size(1) == key.size(1)),
                 "{}: key has sizes {} and value {}, but they may differ in the last dim only.", op,
                 key.sizes(), value.sizes());
  const double dropout = arguments.option("dropout");
  LACUNA_REQUIRE(dropout >= 0 && dropout <= 1,
                 "{}: dropout is {}, but a probability must be from 0 to 1.", op, dropout);

  const auto by_heads = [&](const Tensor& operand) {
    return sparse::for_kernel(has_heads ? operand : operand.unsqueeze(1));
  };
  const PatternPtr& pattern = arguments.graph().pattern();
  sparse::Scoring scoring = {sparse::sorted_with_repeats(pattern), by_heads(query), by_heads(key)};
  scoring.scale = arguments.has_option("scale")
                      ? arguments.option("scale")
                      : 1 / std::sqrt(static_cast<double>(std::max<int64_t>(key.size(-1), 1)));
  if (const Tensor bias = values_of(arguments, "bias"); bias.defined()) {
    LACUNA_REQUIRE(bias.dim() == 1 || (has_heads && bias.dim() == 2 && bias.size(1) == key.size(1)),
                   "{}: bias has sizes {} and key {}. Pass a bias [edges], or with heads [edges, "
                   "heads].",
                   op, bias.sizes(), key.sizes());
    const Tensor sorted = sparse::sorted_values(*pattern, bias);
    scoring.bias = sparse::for_kernel(bias.dim() == 1 ? sorted.unsqueeze(1) : sorted);
  }
  const Tensor output = sparse::attend(op, scoring, by_heads(value), dropout).to(value.dtype());
  return has_heads ? output : output.squeeze(1);
}

template <Tensor (*kReduce)(const Tensor&, const sparse::Segments&)>
Tensor segment_reduce(const Arguments& arguments) {
  return kReduce(values_of(arguments), segments_of(arguments));
}

Tensor gather(const Arguments& arguments) {
  const sparse::Segments segments = segments_of(arguments);
  const char* nodes = end_of_edges(arguments) == 0 ? "target nodes" : "source nodes";
  return sparse::segment_gather(arguments.rows("x", segments.count(), nodes), segments);
}

constexpr auto kMethods =
    std::to_array<Function>({{"Pattern.spmm", spmm},
                             {"Pattern.sddmm", sddmm},
                             {"Pattern.softmax", softmax<false>},
                             {"Pattern.log_softmax", softmax<true>},
                             {"Pattern.attention", attention},
                             {"Pattern.segment_sum", segment_reduce<sparse::segment_sum>},
                             {"Pattern.segment_mean", segment_reduce<sparse::segment_mean>},
                             {"Pattern.segment_max", segment_reduce<sparse::segment_max>},
                             {"Pattern.segment_min", segment_reduce<sparse::segment_min>},
                             {"Pattern.gather", gather}});

}  // namespace

ArrayRef<Function> pattern_functions() { return kMethods; }

}  // namespace lacuna::python
