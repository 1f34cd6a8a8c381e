// Rows for ops that move or choose the entries of sparse tensors.

#include <algorithm>

#include "table/rows.h"

namespace lacuna::test::table {
namespace {

constexpr Traits kLike = {.placing = Placing::Like};

/// `move` places dense elements, and where it takes the flags of entries the result has entries.
/// Each sample's last integer is the number of sparse dims that the result has.
Op moving(const char* name, const Samples& samples, const std::function<Tensor(In)>& call,
          const std::function<Array(Ref)>& move, const Traits& traits = {}) {
  const auto reference = [move](Ref x) {
    Arguments<Array> values = x;
    values.ints.pop_back();
    Arguments<Array> flags = values;
    for (size_t i = 0; i < x.inputs.size(); ++i) {
      if (!x[i].is_sparse()) continue;
      values.inputs[i] = x[i].as_dense();
      flags.inputs[i] = flags_of(x[i]);
    }
    return in_whole_blocks(stored_where(move(values), move(flags), x.ints.back()));
  };
  const auto without_last = [call](Arguments<Tensor> x) {
    x.ints.pop_back();
    return call(x);
  };
  return {name, samples, without_last, reference, traits};
}

Input matrix() { return sparse({3, 4}); }
Input batch() { return sparse({3, 2, 2}); }
Input hybrid() { return sparse({3, 2, 2}, 1); }
Input of_matrices() { return sparse({3, 2, 2, 2}, 2); }
Input no_rows() { return sparse({0, 3}); }

Ops dim_order_ops() {
  const auto transpose = [](In x) { return x[0].transpose(x.ints[0], x.ints[1]); };
  const auto transposed = [](Ref x) { return ref::transpose(x[0], x.ints[0], x.ints[1]); };
  const auto permute = [](In x) { return x[0].permute(x.ints); };
  const auto permuted = [](Ref x) { return ref::permute(x[0], x.ints); };
  constexpr Traits kSwaps = {.placing = Placing::Transposed};
  return {
      {"sparse_t",
       {{{sparse({4, 6})}}, {{no_rows()}}},
       [](In x) { return x[0].t(); },
       [](Ref x) { return ref::transpose(x[0], 0, 1); },
       kSwaps},
      {"sparse_transpose",
       {{{matrix()}, {0, 1}}, {{batch()}, {-1, 1}}, {{hybrid()}, {0, 1}}, {{no_rows()}, {0, 1}}},
       transpose,
       transposed,
       kSwaps},
      {"sparse_transpose_of_batch_dims",
       {{{batch()}, {-1, 0}}, {{batch()}, {0, 1}}, {{sparse({0, 2, 3})}, {0, 2}}},
       transpose,
       transposed,
       kLike},
      {"sparse_transpose_of_dense_dims",
       {{{sparse({3, 2, 3}, 2)}, {1, 2}},
        {{of_matrices()}, {2, 3}},
        {{matrix()}, {1, 1}},
        {{no_rows()}, {0, 0}},
        {{hybrid()}, {1, 2}, true}},
       transpose,
       transposed},
      {"sparse_permute",
       {{{batch()}, {2, 0, 1}}, {{batch()}, {1, 2, 0}}, {{sparse({2, 0, 3})}, {1, 2, 0}}},
       permute,
       permuted,
       kLike},
      {"sparse_permute_of_rows_and_columns",
       {{{matrix()}, {1, 0}}, {{of_matrices()}, {1, 0, 3, 2}}, {{no_rows()}, {1, 0}}},
       permute,
       permuted,
       kSwaps},
  };
}

Ops size_ops() {
  return {
      moving(
          "sparse_reshape",
          each(matrix(), {{2, 6, 2}, {-1, 1}, {2, 3, 2, 3}, {3, 4, 2}}) +
              each(sparse({4, 6}), {{6, 4, 2}}) + each(batch(), {{4, 3, 2}}) +
              each(hybrid(), {{6, 2, 1}, {2, 3, 2, 2}}) + each(of_matrices(), {{3, 2, 4, 2}}) +
              each(no_rows(), {{3, 0, 2}}) + Samples{{{hybrid()}, {4, 3, 0}, true}},
          [](In x) { return x[0].reshape(x.ints); },
          [](Ref x) { return ref::reshape(x[0], x.ints); }),
      moving(
          "sparse_flatten",
          {{{batch()}, {0, 1, 2}},
           {{batch()}, {0, 2, 1}},
           {{hybrid()}, {0, 1, 1}},
           {{of_matrices()}, {2, 3, 2}},
           {{no_rows()}, {0, 1, 1}}},
          [](In x) { return x[0].flatten(x.ints[0], x.ints[1]); },
          [](Ref x) {
            Shape sizes = x[0].sizes;
            const auto first = sizes.begin() + x.ints[0];
            const auto end = sizes.begin() + x.ints[1] + 1;
            *first = product({first, end});
            sizes.erase(first + 1, end);
            return ref::reshape(x[0], sizes);
          }),
      moving(
          "sparse_squeeze",
          each(sparse({3, 1, 2}), {{1, 2}, {0, 3}}) + each(sparse({1, 4}), {{0, 1}}) +
              each(sparse({3, 2, 1}, 1), {{-1, 2}}) + each(sparse({1, 2}, 1), {{0, 0}}) +
              each(sparse({0, 1}), {{1, 1}}),
          [](In x) { return x[0].squeeze(x.ints[0]); },
          [](Ref x) { return ref::squeeze(x[0], x.ints[0]); }),
      moving(
          "sparse_unsqueeze",
          each(matrix(), {{0, 3}, {1, 3}, {-1, 3}}) + each(hybrid(), {{2, 3}, {3, 2}}) +
              each(sparse({}), {{0, 1}}) + each(no_rows(), {{0, 3}}),
          [](In x) { return x[0].unsqueeze(x.ints[0]); },
          [](Ref x) { return ref::unsqueeze(x[0], x.ints[0]); }),
      moving(
          "sparse_expand",
          each(sparse({1, 4}), {{3, 4, 2}, {2, 1, 4, 3}, {0, 4, 2}}) +
              each(sparse({3, 1}), {{3, 2, 2}}) + each(sparse({3, 2, 1}, 1), {{3, 2, 2, 2}}) +
              each(no_rows(), {{2, 0, 3, 3}}),
          [](In x) { return x[0].expand(x.ints); },
          [](Ref x) { return ref::expand(x[0], x.ints); }),
      moving(
          "sparse_cat",
          {{{matrix(), sparse({2, 4})}, {0, 2}},
           {{sparse({3, 2}), sparse({3, 0}), sparse({3, 3})}, {-1, 2}},
           {{sparse({3, 2}), sparse({3, 3})}, {1, 2}},
           {{batch(), sparse({3, 1, 2})}, {1, 3}},
           {{hybrid(), sparse({3, 2, 1}, 1)}, {2, 2}},
           {{sparse({5}), sparse({2})}, {0, 1}}},
          [](In x) { return cat(x.inputs, x.ints[0]); },
          [](Ref x) { return ref::cat(x.inputs, x.ints[0]); }, kLike),
      moving(
          "sparse_stack",
          {{{sparse({3, 2}), sparse({3, 2})}, {0, 3}},
           {{sparse({3, 2}), sparse({3, 2})}, {-1, 3}},
           {{sparse({2, 2, 2}, 1), sparse({2, 2, 2}, 1)}, {3, 2}},
           {{no_rows(), no_rows()}, {1, 3}}},
          [](In x) { return stack(x.inputs, x.ints[0]); },
          [](Ref x) {
            const int64_t dim = x.ints[0];
            return ref::cat({ref::unsqueeze(x[0], dim), ref::unsqueeze(x[1], dim)}, dim);
          },
          kLike),
  };
}

/// The integers are the offset and the two dims.
Array stored_diagonal(Ref x) {
  const int64_t first_row = std::max<int64_t>(-x.ints[0], 0);
  const int64_t first_column = std::max<int64_t>(x.ints[0], 0);
  Shape order;
  for (int64_t dim = 0; dim < x[0].dim(); ++dim) {
    if (dim != x.ints[1] && dim != x.ints[2]) order.push_back(dim);
  }
  const Array moved = ref::permute(x[0], joined(order, {x.ints[1], x.ints[2]}));
  Shape sizes(moved.sizes.begin(), moved.sizes.end() - 1);
  sizes.back() =
      std::max<int64_t>(std::min(moved.size(-2) - first_row, moved.size(-1) - first_column), 0);
  return ref::rearrange(moved, sizes, [&](Shape at) {
    at.push_back(at.back() + first_column);
    at[at.size() - 2] += first_row;
    return at;
  });
}

/// Zeroes what lies beyond a diagonal, on the side that `sign` gives.
Array triangle_of(const Array& x, int64_t diagonal, int64_t sign) {
  return Array::generate(x.sizes, [&](const Shape& at) {
    return sign * (at.back() - at[at.size() - 2] - diagonal) > 0 ? 0 : x(at);
  });
}

Ops part_ops() {
  // The integers are a dim, a start and a length.
  const Samples ranges =
      each(matrix(), {{0, 1, 2, 2}, {1, 1, 2, 2}, {-1, 2, 0, 2}}) + each(batch(), {{0, 0, 2, 3}}) +
      each(hybrid(), {{1, 1, 1, 2}, {2, 1, 1, 2}}) + each(no_rows(), {{1, 1, 2, 2}});
  const auto range = [](Ref x) { return ref::slice(x[0], x.ints[0], x.ints[1], x.ints[2]); };
  const Samples diagonals = each(matrix(), {{0, 2}, {1, 2}, {-1, 2}, {9, 2}}) +
                            each(batch(), {{0, 3}}) + each(no_rows(), {{0, 2}});
  const Array none = Array::full({0}, 0);
  return {
      moving(
          "sparse_narrow", ranges,
          [](In x) { return x[0].narrow(x.ints[0], x.ints[1], x.ints[2]); }, range),
      moving(
          "sparse_narrow_copy", ranges,
          [](In x) { return narrow_copy(x[0], x.ints[0], x.ints[1], x.ints[2]); }, range),
      moving(
          "sparse_split", ranges,
          [](In x) {
            const int64_t rest = x[0].size(x.ints[0]) - x.ints[1] - x.ints[2];
            return x[0].split({x.ints[1], x.ints[2], rest}, x.ints[0])[1];
          },
          range),
      moving(
          "sparse_slice_by_twos",
          each(sparse({4, 6}), {{0, 0, 2}, {1, 1, 2}, {1, -1, 2}}) +
              each(sparse({2, 2, 3}, 1), {{2, 0, 2}}) + each(no_rows(), {{1, 0, 2}}),
          [](In x) { return x[0].slice(x.ints[0], x.ints[1], 99, 2); },
          [](Ref x) {
            const int64_t left = x.ints[1] < 0 ? -x.ints[1] : x[0].size(x.ints[0]) - x.ints[1];
            return ref::slice(x[0], x.ints[0], x.ints[1], (left + 1) / 2, 2);
          }),
      moving(
          "sparse_select",
          each(matrix(), {{0, 0, 1}, {0, 1, 1}, {1, -1, 1}}) +
              each(batch(), {{0, 2, 2}, {2, 0, 2}}) + each(hybrid(), {{0, 0, 1}, {2, 1, 2}}) +
              each(sparse({5}), {{0, 0, 0}, {0, 1, 0}}) + each(sparse({4, 2}, 1), {{0, 0, 0}}) +
              each(no_rows(), {{1, 1, 1}}),
          [](In x) { return x[0].select(x.ints[0], x.ints[1]); },
          [](Ref x) { return ref::select(x[0], x.ints[0], x.ints[1]); }),
      moving(
          "sparse_index_select",
          {{{matrix(), index({2, 0, 1, 0})}, {0, 2}},
           {{matrix(), index({3, 0, 3})}, {1, 2}},
           {{batch(), index({1, 0, 1})}, {1, 3}},
           {{hybrid(), index({2, 2})}, {0, 2}},
           {{hybrid(), index({1, 1, 0})}, {-1, 2}},
           {{matrix(), index(none)}, {1, 2}},
           {{no_rows(), index({2, 0})}, {1, 2}}},
          [](In x) { return x[0].index_select(x.ints[0], x[1]); },
          [](Ref x) { return ref::index_select(x[0], x.ints[0], x[1]); }),
      moving(
          "sparse_diagonal",
          each(matrix(), {{0, 0, 1, 1}, {2, 0, 1, 1}, {-1, 0, 1, 1}, {1, 1, 0, 1}, {9, 0, 1, 1}}) +
              each(batch(), {{0, 1, 2, 2}, {-1, 0, 2, 2}}) + each(of_matrices(), {{0, 2, 3, 2}}) +
              each(no_rows(), {{0, 0, 1, 1}}),
          [](In x) { return x[0].diagonal(x.ints[0], x.ints[1], x.ints[2]); }, stored_diagonal),
      moving(
          "sparse_tril", diagonals, [](In x) { return x[0].tril(x.ints[0]); },
          [](Ref x) { return triangle_of(x[0], x.ints[0], 1); }, kLike),
      moving(
          "sparse_triu", diagonals, [](In x) { return x[0].triu(x.ints[0]); },
          [](Ref x) { return triangle_of(x[0], x.ints[0], -1); }, kLike),
      moving(
          "sparse_tril_of_dense_dims",
          each(of_matrices(), {{0, 2}}) + each(sparse({0, 2, 2}, 2), {{0, 1}}),
          [](In x) { return x[0].tril(x.ints[0]); },
          [](Ref x) { return triangle_of(x[0], x.ints[0], 1); }),
  };
}

/// The integers are k, the dim, and whether the largest are wanted.
Array best_places(const Array& x, const Shape& ints) {
  return ref::argsort(x, ints[1], ints[2] != 0, std::min(ints[0], x.size(ints[1])));
}

Array best_stored(Ref x) {
  const Array places =
      best_places(ref::where(flags_of(x[0]), x[0], x.ints[2] != 0 ? -kInf : kInf), x.ints);
  Array best = Array::unstored(x[0].sizes, x[0].dim());
  for_each_position(places.sizes, [&](Shape at) {
    at[best.wrap(x.ints[1])] = static_cast<int64_t>(places(at));
    if (x[0].has(at)) best.add(at, x[0](at));
  });
  return best;
}

Ops topk_ops() {
  const Samples samples = each(matrix(), {{2, 1, 1}, {2, 0, 0}, {0, 1, 1}, {4, -1, 0}}) +
                          each(batch(), {{1, 0, 1}, {1, 1, 0}}) + each(sparse({5}), {{3, 0, 1}}) +
                          each(no_rows(), {{2, 1, 1}, {0, 0, 1}});
  const auto top = [](In x) { return topk(x[0], x.ints[0], x.ints[1], x.ints[2] != 0); };
  return {
      {"stored_topk", each(matrix(), {{9, 1, 1}}, samples),
       [](In x) { return sparse::topk(x[0], x.ints[0], x.ints[1], x.ints[2] != 0); }, best_stored,
       kLike},
      {"topk_of_sparse", samples, [top](In x) { return std::get<0>(top(x)); },
       [](Ref x) { return ref::gather(x[0].as_dense(), x.ints[1], best_places(x[0], x.ints)); }},
      {"topk_indices_of_sparse", samples, [top](In x) { return std::get<1>(top(x)); },
       [](Ref x) { return best_places(x[0], x.ints); }, kToInt64},
  };
}

}  // namespace

Ops sparse_shape_ops() { return dim_order_ops() + size_ops() + part_ops() + topk_ops(); }

}  // namespace lacuna::test::table
