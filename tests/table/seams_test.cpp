// Every row where it meets the rest: in a training loop, and on edge lists.

#include <gmock/gmock.h>

#include "autograd/values.h"
#include "table/row_test.h"
#include "tensor/pattern.h"

namespace lacuna::test::table {
namespace {

bool has_sparse_input(const Sample& sample) {
  return forms_of(sample).size() > 1 && is_accepted(sample);
}

bool takes_sparse_input(const Op& op) { return std::ranges::any_of(op.samples, has_sparse_input); }

class KeptResults : public RowTest {};
INSTANTIATE_TEST_SUITE_P(, KeptResults, rows(has_gradient, {{"cpu"}}), row_name);

TEST_P(KeptResults, FollowTheirLeavesOrRaiseInTheNextStep) {
  for_each_case({.values = Values::Smooth}, is_accepted,
                [&](const Sample& sample, const Case& c, const Variant&) {
                  Tensors leaves;
                  for (const size_t i : tracked_inputs(sample))
                    leaves.push_back(c.tensors[i].requires_grad_());
                  const Tensor kept = op().call(c.tensors);
                  if (!kept.requires_grad()) return;
                  const auto pass = [&] { kept.sum().backward({}, /*retain_graph=*/true); };
                  pass();
                  pass();

                  bool is_view = false;
                  for (const Tensor& leaf : leaves) {
                    (leaf.layout() == kStrided ? leaf.detach() : leaf._values()).mul_(0.75);
                    is_view |= kept.impl().storage() == leaf.impl().storage();
                  }

                  if (is_view) {
                    pass();
                    EXPECT_TRUE(matches(read(kept), read(op().call(c.tensors)), kExact));
                  } else {
                    EXPECT_RAISES(pass(), "backward", "is stale");
                  }
                });
}

class WritesToResults : public RowTest {
 protected:
  /// Whether the op gives a view of its first input when all are dense.
  static bool is_view_if_dense(Arguments<Tensor> arguments) {
    for (Tensor& input : arguments.inputs) input = input.to_dense();
    try {
      const Tensor result = op().call(arguments);
      return result.layout() == kStrided && op().name != std::string_view("to_dense") &&
             result.impl().storage() == arguments[0].impl().storage();
    } catch (const Error&) {
      return false;
    }
  }
};
INSTANTIATE_TEST_SUITE_P(, WritesToResults, rows(takes_sparse_input, {{"cpu"}}), row_name);

TEST_P(WritesToResults, AreRefusedJustWhereACopyStandsForAView) {
  for_each_case({.dtype = widest()}, has_sparse_input,
                [&](const Sample&, const Case& c, const Variant&) {
                  const Tensor result = op().call(c.tensors);
                  if (result.impl().storage() == c.tensors[0].impl().storage()) return;

                  EXPECT_EQ(bool{raises([&] { result.zero_(); }, {"copy of a part"})},
                            is_view_if_dense(c.tensors));
                });
}

class OpsOnEdgeLists : public RowTest {
 protected:
  /// With the entries of a COO tensor in reverse order, on values that gradients reach.
  static Tensor as_edge_list(const Tensor& tensor) {
    if (!tensor.is_sparse() || tensor.sparse_dim() == 0) return tensor;
    const PatternImpl& pattern = *tensor.impl().pattern();
    Tensors coordinates;
    for (const Tensor& along : pattern.coordinates()) coordinates.push_back(along.flip(0));
    return autograd::from_values(PatternImpl::of_edges(pattern.sizes(), coordinates), kSparse,
                                 autograd::values_of(tensor).flip(0));
  }
};
INSTANTIATE_TEST_SUITE_P(, OpsOnEdgeLists, rows(takes_sparse_input, devices()), row_name);

TEST_P(OpsOnEdgeLists, TreatRepeatsAsTheirSumOrRefuseToMergeThem) {
  for_each_case(
      {.dtype = widest(), .values = Values::Smooth}, has_sparse_input,
      [&](const Sample& sample, const Case& c, const Variant& variant) {
        if (variant.form != Form::Coalesced && variant.form != Form::Uncoalesced) return;
        Tensors leaves;
        for (const size_t i : has_gradient(op()) ? tracked_inputs(sample) : std::vector<size_t>())
          leaves.push_back(c.tensors[i].requires_grad_());
        Arguments<Tensor> listed = c.tensors;
        for (Tensor& input : listed.inputs) input = as_edge_list(input);
        manual_seed(1);
        const Tensor expected = op().call(c.tensors);
        Tensor actual;
        try {
          manual_seed(1);
          actual = op().call(listed);
        } catch (const Error& error) {
          ASSERT_EQ(variant.form, Form::Uncoalesced) << error.what();
          EXPECT_THAT(error.what(), testing::HasSubstr("is an edge list that repeats an edge"));
          return;
        }
        // A cast rounds each edge on its own.
        const bool truncates = actual.is_edge_list() && !actual.is_floating_point();
        if (truncates && variant.form == Form::Uncoalesced) return;

        EXPECT_TRUE(matches(read(actual), read(expected), tolerance_of(actual.dtype())));
        if (!expected.requires_grad()) return;
        const Tensor weights = dense(Array::integers(expected.sizes().vec(), -2, 3, 1));
        const Tensors wanted = autograd::grad({expected}, leaves, {weights});
        const Tensors found = autograd::grad({actual}, leaves, {weights});
        for (size_t i = 0; i < leaves.size(); ++i)
          EXPECT_TRUE(matches(read(found[i]), read(wanted[i]), tolerance_of(actual.dtype()))) << i;
      });
}

}  // namespace
}  // namespace lacuna::test::table
