#include "programs/operands.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "programs/samples.h"

namespace lacuna::test::programs {
namespace {

using table::Domain;

double confined(double value, Domain domain, bool whole) {
  if (domain == Domain::Positive) return value == 0 ? 1 : std::abs(value);
  if (domain == Domain::Nonzero) return value == 0 ? 1 : value;
  if (domain == Domain::WithinOne) return whole ? 0 : value / 4;
  return domain == Domain::AboveOne ? std::abs(value) + 2 : value;
}

/// Keeps some blocks. The first size's slices are unevenly full, as the rows of a graph are.
void thin(Array& array, Block block, Dice& dice) {
  const int64_t usual = dice.one_of(std::array{0, 5, 30, 30, 50, 50, 50, 70, 70, 70, 100, 100});
  const int64_t split = *array.sparse_dim;
  int64_t chance = usual;
  int64_t next = 0;
  Shape corner;
  for_each_position(array.sizes, [&](const Shape& at) {
    corner = at;
    std::fill(corner.begin() + split, corner.end(), 0);
    if (split >= 2) {
      corner[split - 2] -= corner[split - 2] % block.rows;
      corner[split - 1] -= corner[split - 1] % block.columns;
      if (at[split - 1] == 0 && usual > 0) chance = dice.percent(15) ? 100 * dice.below(2) : usual;
    }
    array.stored[next] = corner == at ? dice.percent(chance) : array.has(corner);
    if (array.stored[next] == 0) array.values[next] = 0;
    ++next;
  });
}

}  // namespace

Operand draw_operand(const table::Input& input, ScalarType dtype, Device device, Dice& dice,
                     bool may_repeat) {
  Strides strides = dice.one_of(
      std::array{Strides::Contiguous, Strides::Contiguous, Strides::Transposed, Strides::Sliced});
  if (input.index) {
    return {*input.index,
            make_dense(*input.index, dice.percent(30) ? kInt32 : kInt64, device, strides)};
  }
  dtype = input.dtype.value_or(dtype);
  Array array = Array::full(input.sizes, 0);
  // Whole numbers bring zeros and ties.
  const bool whole = !isFloatingType(dtype) || dice.percent(6);
  for (double& value : array.values) {
    value = whole ? dice.between(dtype == kBool ? 0 : -3, dtype == kBool ? 1 : 3) : dice.number();
    value = confined(value, input.domain, !isFloatingType(dtype));
  }
  if (!input.sparse_dim) {
    if (may_repeat && array.dim() > 0 && array.numel() > 0 && dice.percent(5)) {
      strides = Strides::Expanded;
      const int64_t slice = array.numel() / array.sizes[0];
      for (int64_t i = slice; i < array.numel(); ++i) array.values[i] = array.values[i - slice];
    }
    return {array, make_dense(array, dtype, device, strides)};
  }

  const int64_t split = *input.sparse_dim;
  constexpr std::array kLayouts = {kSparse,    kSparse,    kSparseCsr,
                                   kSparseCsc, kSparseBsr, kSparseBsc};
  const Layout layout = split < 2 ? kSparse : dice.one_of(kLayouts);
  Block block;
  if (has_blocks(layout))
    block = {draw_divisor(array.sizes[split - 2], dice),
             draw_divisor(array.sizes[split - 1], dice)};
  array.sparse_dim = split;
  thin(array, block, dice);
  if (input.domain == Domain::Invertible) {
    for (double& value : array.values) value /= std::exp2(std::ilogb(array.sizes[0]));
    for (int64_t i = 0; i < array.sizes[0]; ++i) array.add({i, i}, 3);
    array = rounded(in_whole_blocks(array, block), dtype);
  }
  return {array, layout != kSparse  ? make_compressed(array, dtype, device, layout, block, strides)
                 : dice.percent(60) ? make_uncoalesced(array, dtype, device, strides)
                                    : make_sparse(array, dtype, device, layout, strides)};
}

bool lies_in(Domain domain, const Array& array) {
  for (int64_t i = 0; i < array.numel(); ++i) {
    const double value = array.values[i];
    const bool within = domain == Domain::Any || (domain == Domain::Positive && value > 0.1) ||
                        (domain == Domain::Nonzero && std::abs(value) > 0.1) ||
                        (domain == Domain::WithinOne && std::abs(value) < 0.9) ||
                        (domain == Domain::AboveOne && value > 1.1);
    if (array.stored[i] != 0 && (!within || std::isnan(value) || std::abs(value) > 32))
      return false;
  }
  return domain != Domain::Invertible;
}

Block block_of(const Tensor& tensor) {
  if (!has_blocks(tensor.layout())) return {};
  const Tensor values = tensor._values();
  const int64_t end = values.dim() - tensor.dense_dim();
  return {values.size(end - 2), values.size(end - 1)};
}

std::string describe(const Tensor& tensor) {
  std::ostringstream text;
  text << tensor.dtype() << " " << tensor.layout() << " " << tensor.sizes();
  if (tensor.layout() == kStrided) {
    text << " by " << tensor.strides();
  } else {
    text << (tensor.is_coalesced() ? "" : " uncoalesced") << " with values "
         << tensor._values().sizes();
  }
  const Array array = read(tensor);
  for (int64_t i = 0; i < array.numel() && array.numel() <= 24; ++i) {
    text << (i == 0 ? ": " : " ");
    array.stored[i] != 0 ? text << std::round(array.values[i] * 1e4) / 1e4 : text << "_";
  }
  return text.str();
}

}  // namespace lacuna::test::programs
