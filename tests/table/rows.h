#pragma once

#include <functional>
#include <utility>
#include <vector>

#include "harness/reference.h"
#include "table/op.h"

// What the files of rows share.

namespace lacuna::test::table {

using T = const Tensor&;

inline constexpr Traits kNumbers = {.dtypes = Dtypes::Numbers};
inline constexpr Traits kFloatsOnly = {.dtypes = Dtypes::Floating};
inline constexpr Traits kToFloat = {.result = floating};
inline constexpr Traits kSummed = {.result = summed};
inline constexpr Traits kToBool = {.result = always<kBool>};
inline constexpr Traits kToInt64 = {.result = always<kInt64>};

Ops operator+(Ops front, const Ops& back);
Samples operator+(Samples front, const Samples& back);

/// Adds one sample of `input`, or of a dense one of `sizes`, for each list of integers.
Samples each(const Input& input, const std::vector<Shape>& lists, Samples more = {});
Samples each(std::initializer_list<int64_t> sizes, const std::vector<Shape>& lists,
             Samples more = {});
/// One sample of two dense inputs for each pair of sizes.
Samples pairs(const std::vector<std::pair<Shape, Shape>>& sizes);

Samples one_dense();
/// For a function that maps 0 to 0.
Samples one_of_any_layout();
Samples two_dense();
/// A sample for each kind of sparse tensor: matrix, vector, batch, hybrids, scalar and empty.
Samples each_kind(const std::function<std::vector<Input>(const Input&)>& inputs);
Samples one_sparse();
Samples two_sparse();
/// Exchanges the first two inputs of each sample.
Samples swapped(Samples samples);

/// A dense array with 1 where `x` is stored.
Array flags_of(const Array& x);
/// `values` where `flags` is not 0. Without sparse dims the result is dense.
Array stored_where(Array values, const Array& flags, int64_t sparse_dim);

/// Confines the last input of each sample.
Samples within(Domain domain, Samples samples);
inline Samples positive(const Samples& samples) { return within(Domain::Positive, samples); }

/// A row whose integers are the dims to reduce.
Op reduction(const char* name, const Samples& samples, const std::function<Tensor(In)>& call,
             const ref::Fold& fold, bool keepdim, const Traits& traits = {});
Op norm_of(const char* name, const Samples& samples, double p, bool keepdim);

double sigmoid_of(double x);
double product_of(const Numbers& numbers);
double log_sum_exp(const Numbers& numbers);
double nonzeros(const Numbers& numbers);
double p_norm(Numbers numbers, double p);

Op with_in_place(Op op, const std::function<Tensor(In)>& in_place);
Op with_out(Op op, const std::function<Tensor(T, In)>& into);

}  // namespace lacuna::test::table
