// Copies that repeat, move or blank elements.

#include <vector>

#include "lacuna/ops/factories.h"
#include "ops/indexing/positions.h"
#include "ops/write.h"
#include "sparse/ops/shape.h"

namespace lacuna {
namespace {

/// Comparisons run twice as fast in int32.
Tensor counting(int64_t start, int64_t end, const Tensor& like) {
  return arange(start, end,
                TensorOptions(raw::index_type(std::max(-start, end))).device(like.device()));
}

/// A view with a new dim at `added`, along which `input` repeats `count` times.
Tensor spread(const char* op, const Tensor& input, int64_t added, int64_t count) {
  LACUNA_REQUIRE(count >= 0 && checked_product({count, input.numel()}),
                 "{}: cannot repeat {} times. Pass 0 or more, within what int64 can count.", op,
                 count);
  DimVector sizes = input.sizes();
  sizes.insert(added, count);
  return input.unsqueeze(added).expand(sizes);
}

struct Flip {
  static constexpr const char* name = "flip";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  DimSet dims;

  Tensor forward(const Tensor& input) const {
    Tensor output = empty_in_format_of(name, input, input.sizes());
    raw::copy(output, raw::reversed(input, dims));
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(*this, grad);
  }
};

/// Moves the slices from `split` on to the front.
struct Roll {
  static constexpr const char* name = "roll";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  int64_t dim;
  int64_t split;

  Tensor forward(const Tensor& input) const {
    Tensor output = empty_in_format_of(name, input, input.sizes());
    const int64_t moved = input.slice(dim, split).size(dim);
    raw::in_tiles(output, input, dim > 0, [&](const Tensor& to, const Tensor& from) {
      raw::copy(to.slice(dim, 0, moved), from.slice(dim, split));
      raw::copy(to.slice(dim, moved), from.slice(dim, 0, split));
    });
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(Roll{dim, -split}, grad);
  }
};

Tensor triangle(const char* op, const Tensor& input, int64_t diagonal, bool lower) {
  check_defined(op, "input", input);
  LACUNA_REQUIRE(input.dim() >= 2, "{}: input has sizes {}, but needs 2 dims or more.", op,
                 input.sizes());
  if (!is_dense(input)) return sparse::triangle_entries(op, input, diagonal, lower);
  diagonal = std::clamp(diagonal, -input.size(-2), input.size(-1));
  const Tensor edge = counting(diagonal, diagonal + input.size(-2), input).unsqueeze(1);
  const Tensor columns = counting(0, input.size(-1), input);
  return input.masked_fill(lower ? columns > edge : columns < edge, 0);
}

}  // namespace

Tensor repeat(const Tensor& input, IntArrayRef repeats) {
  check_dense("repeat", "input", input);
  LACUNA_REQUIRE(std::ssize(repeats) >= input.dim(),
                 "repeat: repeats is {}, but needs a number for each of input's {} dims.", repeats,
                 input.dim());
  Tensor result = input.view(joined(DimVector(repeats.size() - input.dim(), 1), input.sizes()));
  DimVector sizes = result.sizes();
  for (int64_t dim = result.dim() - 1; dim >= 0; --dim) {
    if (repeats[dim] == 1) continue;
    if (result.sizes().size() == kMaxDims) result = result.reshape(sizes);
    result = spread("repeat", result, dim, repeats[dim]);
    sizes[dim] *= repeats[dim];
  }
  return result.clone(MemoryFormat::Contiguous).view(sizes);
}

Tensor repeat_interleave(const Tensor& input, int64_t repeats, std::optional<int64_t> dim) {
  check_dense("repeat_interleave", "input", input);
  const int64_t along = wrap_dim("repeat_interleave", dim.value_or(0), input.dim());
  const Tensor source = dim && input.dim() > 0 ? input : input.flatten();
  return spread("repeat_interleave", source, along + 1, repeats)
      .clone(MemoryFormat::Contiguous)
      .flatten(along, along + 1);
}

Tensor flip(const Tensor& input, IntArrayRef dims) {
  check_dense("flip", "input", input);
  return autograd::apply(Flip{dims.empty() ? 0 : reduced_dims("flip", dims, input.dim())}, input);
}

Tensor roll(const Tensor& input, IntArrayRef shifts, IntArrayRef dims) {
  check_dense("roll", "input", input);
  LACUNA_REQUIRE(shifts.size() == std::max<size_t>(dims.size(), 1),
                 "roll: shifts is {} and dims is {}. Give one shift per dim, or one alone.", shifts,
                 dims);
  if (dims.empty() || input.dim() == 0)
    return roll(input.flatten(), shifts[0], 0).view(input.sizes());
  Tensor result = input;
  for (size_t i = 0; i < dims.size(); ++i) {
    const int64_t dim = wrap_dim("roll", dims[i], input.dim());
    const int64_t split = -(shifts[i] % std::max<int64_t>(input.size(dim), 1));
    result = autograd::apply(Roll{dim, split}, result);
  }
  return result;
}

Tensor tril(const Tensor& input, int64_t diagonal) {
  return triangle("tril", input, diagonal, true);
}
Tensor triu(const Tensor& input, int64_t diagonal) {
  return triangle("triu", input, diagonal, false);
}

const Tensor& Tensor::tril_(int64_t diagonal) const {
  return write_in_place("tril_", *this, {*this}, [=](Call call, Operands in) {
    return triangle(call.op, in[0].tensor(), diagonal, true);
  });
}

const Tensor& Tensor::triu_(int64_t diagonal) const {
  return write_in_place("triu_", *this, {*this}, [=](Call call, Operands in) {
    return triangle(call.op, in[0].tensor(), diagonal, false);
  });
}

}  // namespace lacuna
