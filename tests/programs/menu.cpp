#include "programs/menu.h"

#include <algorithm>
#include <string_view>

#include "table/row_test.h"

namespace lacuna::test::programs {
namespace {

using namespace table;

bool is_among(const Op& op, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, op.name) != names.end();
}

Op like(std::string_view row, const char* name, const std::function<Tensor(In)>& call,
        const std::function<Tensor(In)>& in_place = {}) {
  Op op = *std::ranges::find(all_ops(), row, &Op::name);
  op.name = name;
  if (call) op.call = call;
  op.in_place = in_place;
  return op;
}

Tensor split_piece(In x) {
  const int64_t rest = x[0].size(x.ints[0]) - x.ints[1] - x.ints[2];
  return x[0].split({x.ints[1], x.ints[2], rest}, x.ints[0])[1];
}

Tensor unbind_piece(In x) {
  const std::vector<Tensor> pieces = x[0].unbind(x.ints[0]);
  return pieces[(x.ints[1] + pieces.size()) % pieces.size()];
}

Tensor window(In x) {
  const Tensor packed = x[0].contiguous();
  return packed.as_strided({x.ints[1], x.ints[3]}, {x.ints[2], x.ints[4]},
                           packed.storage_offset() + x.ints[0]);
}

Ops more_ops() {
  const auto transpose = [](In x) { return x[0].transpose_(x.ints[0], x.ints[1]); };
  const auto copy = [](In x) { return x[0].copy_(x[1]); };
  const auto second = [](Ref x) { return x[1]; };
  return {
      like("narrow", "split_piece", split_piece),
      like("select", "unbind_piece", unbind_piece),
      like("as_strided", "window", window),
      like("transpose", "transpose_", {}, transpose),
      like("sparse_transpose", "sparse_transpose_", {}, transpose),
      like("unsqueeze", "unsqueeze_", {}, [](In x) { return x[0].unsqueeze_(x.ints[0]); }),
      like("copy", "copy_", {}, copy),
      like("fill", "fill_", {}, [](In x) { return x[0].fill_(1); }),
      like("zero", "zero_", {}, [](In x) { return x[0].zero_(); }),
      like("sparse_zeros_like", "sparse_zero_", {}, [](In x) { return x[0].zero_(); }),
      like("number_mul", "scale_", {}, [](In x) { return x[0].mul_(3); }),
      like("sparse_sub_scaled", "sparse_sub_", {}, [](In x) { return x[0].sub_(x[1], 2); }),
      {"sparse_copy_", two_sparse(), [](In x) { return x[1].clone(); }, second, {}, copy},
      {"channels_last",
       {{{dense({2, 3, 4, 5})}}},
       [](In x) { return x[0].clone(MemoryFormat::ChannelsLast); },
       [](Ref x) { return x[0]; }},
  };
}

Aliasing aliasing_of(const Op& op) {
  if (is_among(op, {"squeeze", "squeeze_dim", "unsqueeze", "unsqueeze_", "permute", "transpose",
                    "transpose_", "t", "expand", "slice", "narrow", "select", "movedim",
                    "unflatten", "diagonal", "split_piece", "unbind_piece"}))
    return Aliasing::IfDense;
  const bool converts = op.name.starts_with("to_") || op.name.starts_with("values");
  const bool reorders =
      op.name.starts_with("sparse_transpose") || op.name.starts_with("sparse_permute");
  return converts || reorders ||
                 is_among(op, {"reshape", "view", "flatten", "window", "index", "contiguous",
                               "through_cpu", "sum_to_size", "einsum_of_one", "sparse_t",
                               "coalesce", "sparse_to_coo", "sparse_coo_tensor",
                               "sparse_csr_tensor", "rebuilt_from_parts"})
             ? Aliasing::Sometimes
             : Aliasing::Never;
}

bool promotes(const Op& op) {
  return op.traits.elementwise ||
         is_among(op, {"cat", "stack", "addcmul", "addcdiv", "clamp", "sparse_add", "sparse_sub_",
                       "sparse_mul", "sparse_div", "sparse_add_broadcast", "sparse_mul_broadcast",
                       "sparse_maximum", "sparse_cat", "sparse_copy_"});
}

}  // namespace

const Menu& menu() {
  static const Menu kMenu = [] {
    Menu made;
    for (const Op& op : all_ops() + more_ops())
      made.rows.push_back({op, aliasing_of(op), promotes(op)});
    for (const Row& row : made.rows) {
      const Op& op = row.op;
      made.calls.push_back(&row);
      if (!op.traits.elementwise && row.aliasing != Aliasing::IfDense) made.kernels.push_back(&row);
      if (row.aliasing != Aliasing::Never && (!op.name.starts_with("to_") || op.traits.layout))
        made.views.push_back(&row);
      if (op.into) made.into.push_back(&row);
      // The many functions of one element share one way of writing.
      const int times = op.traits.elementwise && op.into && op.name != "add_scaled" ? 1 : 4;
      if (op.in_place) made.in_place.insert(made.in_place.end(), times, &row);
    }
    return made;
  }();
  return kMenu;
}

}  // namespace lacuna::test::programs
