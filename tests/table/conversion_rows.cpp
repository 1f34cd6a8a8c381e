// Rows for ops that make sparse tensors, convert them and take them apart.

#include <cmath>
#include <string>

#include "harness/compressed.h"
#include "table/rows.h"

namespace lacuna::test::table {
namespace {

Array from_compressed_rows(Ref x) {
  const Array indices = Array::generate({2, x[1].numel()}, [&](const Shape& at) {
    int64_t row = 0;
    while (x[0].values[row + 1] <= static_cast<double>(at[1])) ++row;
    return at[0] == 0 ? static_cast<double>(row) : x[1].values[at[1]];
  });
  return from_entries({indices, x[2]}, x.ints);
}

/// Takes `x` apart, and puts it together with the constructor of its layout.
Tensor rebuilt(T x) {
  if (x.is_sparse()) return sparse_coo_tensor(x.indices(), x.values(), x.sizes());
  if (x.layout() == kSparseCsc)
    return sparse_csc_tensor(x.ccol_indices(), x.row_indices(), x.values(), x.sizes());
  const bool by_columns = goes_by_columns(x.layout());
  return sparse_compressed_tensor(by_columns ? x.ccol_indices() : x.crow_indices(),
                                  by_columns ? x.row_indices() : x.col_indices(), x.values(),
                                  x.sizes(), x.options());
}

/// Converts a dense matrix to the layout of a sparse one, whose zeros it is given first.
Op from_dense_with_zeros() {
  const auto call = [](In x) {
    const Layout layout = x[1].layout();
    const Shape block =
        has_blocks(layout) ? Shape{x[1].values().size(1), x[1].values().size(2)} : Shape();
    return x[0].masked_fill(x[1].to_dense() == 0, 0).to_sparse(layout, block);
  };
  const auto reference = [](Ref x) {
    const Array source = ref::where(x[1].as_dense(), x[0], 0.0);
    return in_whole_blocks(ref::to_sparse(source, 2), x.block);
  };
  return {
      "from_dense_with_zeros",
      {{{dense({3, 4}), untracked(sparse({3, 4}))}}, {{dense({0, 3}), untracked(sparse({0, 3}))}}},
      call,
      reference,
      {.placing = Placing::Blocks}};
}

Ops plain_conversions() {
  const Array none = Array::full({0}, 0);
  const auto unchanged = [](Ref x) { return x[0]; };
  return {
      {"sparse_coo_tensor",
       {{{index({{1, 0, 1, 1}, {2, 0, 2, 0}}), dense({4})}, {2, 3}},
        {{index({{2, 0, 2}}), dense({3, 2})}, {4, 2}},
        {{index(Array::full({0, 2}, 0)), dense({2})}, {}},
        {{index(Array::full({2, 0}, 0)), dense({0})}, {2, 3}}},
       [](In x) { return sparse_coo_tensor(x[0], x[1], x.ints); },
       [](Ref x) {
         return from_entries({x[0], x[1]}, x.ints);
       }},
      {"sparse_csr_tensor",
       {{{index({0, 2, 2, 3}), index({0, 3, 1}), dense({3})}, {3, 4}},
        {{index({0, 0, 2}), index({0, 1}), dense({2, 3})}, {2, 2, 3}},
        {{index({0, 0, 0}), index(none), dense({0})}, {2, 3}}},
       [](In x) { return sparse_csr_tensor(x[0], x[1], x[2], x.ints); },
       from_compressed_rows,
       {.layout = kSparseCsr}},
      {"rebuilt_from_parts", one_sparse(), [](In x) { return rebuilt(x[0].coalesce()); },
       unchanged},
      from_dense_with_zeros(),
      {"coalesce", one_sparse(), [](In x) { return x[0].coalesce(); }, unchanged},
      {"values", one_sparse(), [](In x) { return x[0].to_sparse().coalesce().values(); },
       [](Ref x) { return entries_of(x[0]).values; }},
      {"indices", one_sparse(), [](In x) { return x[0].to_sparse().coalesce().indices(); },
       [](Ref x) { return entries_of(x[0]).indices; }, kToInt64},
      {"with_values",
       one_sparse(),
       [](In x) { return x[0].coalesce().with_values(x[0].coalesce().values().exp()); },
       [](Ref x) { return ref::map(x[0], [](double value) { return std::exp(value); }); },
       {.result = floating}},
      {"to_dense", one_sparse(), [](In x) { return x[0].to_dense(); },
       [](Ref x) { return x[0].as_dense(); }},
      {"to_sparse",
       each(dense({2, 3, 2}), {{1}, {2}, {3}}, {{{dense({})}, {0}}, {{dense({0, 3})}, {2}}}),
       [](In x) { return x[0].to_sparse(x.ints[0]); },
       [](Ref x) { return ref::to_sparse(x[0], x.ints[0]); }},
      {"sparse_to_coo",
       one_sparse(),
       [](In x) { return x[0].to_sparse(); },
       unchanged,
       {.layout = kSparse}},
      {"sparse_mask", each_kind([](const Input& kind) {
         return std::vector{dense(kind.sizes), untracked(kind)};
       }),
       [](In x) { return x[0].sparse_mask(x[1]); },
       [](Ref x) {
         return ref::intersect(x[0], x[1], [](double value, double) { return value; });
       }},
      {"sparse_zeros_like",
       one_sparse(),
       [](In x) { return zeros_like(x[0]); },
       [](Ref x) { return Array::unstored(x[0].sizes, x[0].sparse_dim.value_or(0)); },
       {.differentiable = false}},
  };
}

/// The integers are the number of dense dims, and for a layout with blocks their rows and columns.
Ops compressed_ops(const std::string& name, Layout layout) {
  const auto block = [=](const Shape& ints) {
    return has_blocks(layout) ? Block{ints[1], ints[2]} : Block();
  };
  const auto convert = [=](In x) {
    if (layout == kSparseCsr) return x[0].to_sparse_csr(x.ints[0]);
    if (layout == kSparseCsc) return x[0].to_sparse_csc(x.ints[0]);
    if (layout == kSparseBsr) return x[0].to_sparse_bsr({x.ints[1], x.ints[2]}, x.ints[0]);
    return x[0].to_sparse_bsc({x.ints[1], x.ints[2]}, x.ints[0]);
  };
  const auto converted = [=](Ref x) {
    return in_whole_blocks(x[0].is_sparse() ? x[0] : ref::to_sparse(x[0], x[0].dim() - x.ints[0]),
                           block(x.ints));
  };
  const auto parts = [=](Ref x) { return compressed_of(converted(x), layout, block(x.ints)); };
  const Samples samples = {{{sparse({4, 6})}, {0, 2, 3}},
                           {{sparse({3, 2, 2})}, {0, 1, 2}},
                           {{sparse({3, 2, 2}, 1)}, {1, 3, 1}},
                           {{sparse({0, 3})}, {0, 2, 1}},
                           {{sparse({0, 2, 2})}, {0, 2, 1}}};
  const Samples from_dense = {{{dense({3, 4})}, {0, 1, 2}},
                              {{dense({2, 3, 2})}, {0, 3, 1}},
                              {{dense({2, 3, 2})}, {1, 2, 1}},
                              {{dense({0, 3})}, {0, 2, 1}}};
  const bool by_columns = goes_by_columns(layout);
  return {
      {"to_" + name, samples + from_dense, convert, converted, {.layout = layout}},
      {"values_of_" + name, samples, [=](In x) { return convert(x).values(); },
       [=](Ref x) { return parts(x).values; }},
      {"offsets_of_" + name, samples,
       [=](In x) { return by_columns ? convert(x).ccol_indices() : convert(x).crow_indices(); },
       [=](Ref x) { return parts(x).offsets; }, kToInt64},
      {"indices_of_" + name, samples,
       [=](In x) { return by_columns ? convert(x).row_indices() : convert(x).col_indices(); },
       [=](Ref x) { return parts(x).indices; }, kToInt64},
  };
}

}  // namespace

Ops conversion_ops() {
  return plain_conversions() + compressed_ops("csr", kSparseCsr) +
         compressed_ops("csc", kSparseCsc) + compressed_ops("bsr", kSparseBsr) +
         compressed_ops("bsc", kSparseBsc);
}

}  // namespace lacuna::test::table
