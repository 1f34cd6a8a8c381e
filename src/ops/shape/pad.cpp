// Padding with a number, or with a tensor's own slices.

#include <algorithm>

#include "autograd/op.h"
#include "ops/indexing/positions.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

enum class Mode : uint8_t { Constant, Reflect, Replicate, Circular };

/// Of each dim.
struct Amounts {
  DimVector before;
  DimVector after;
};

/// The slices that one side of a dim gains, and those of the padded tensor that they show.
struct Border {
  Tensor gained;
  Tensor shown;
  int64_t dim;
};

/// By amounts that are not negative.
struct Pad {
  const char* name;
  Mode mode;
  Amounts amounts;
  Scalar value;

  Tensor forward(const Tensor& input) const {
    DimVector sizes = input.sizes();
    for (size_t dim = 0; dim < sizes.size(); ++dim)
      sizes[dim] += amounts.before[dim] + amounts.after[dim];
    Tensor output = empty_in_format_of(name, input, sizes);
    raw::in_tiles(output, input, spares_first_dim(), [this](const Tensor& to, const Tensor& from) {
      raw::copy(interior(to, to.dim()), from);
      for (const auto& [gained, shown, dim] : borders(to))
        raw::copy(gained, mode == Mode::Constant ? raw::number(value) : mirrored(shown, dim));
    });
    return output;
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const;
  Tensor tangent(const Saved&, Inputs tangents) const {
    return autograd::apply(Pad{name, mode, amounts, 0}, static_cast<const Tensor&>(tangents[0]));
  }

  bool spares_first_dim() const {
    return !amounts.before.empty() && amounts.before[0] == 0 && amounts.after[0] == 0;
  }

  /// A view without the padding of the first `dims` dims.
  Tensor interior(Tensor padded, int64_t dims) const {
    for (int64_t dim = 0; dim < dims; ++dim) {
      if (amounts.before[dim] > 0 || amounts.after[dim] > 0)
        padded = padded.slice(dim, amounts.before[dim], padded.size(dim) - amounts.after[dim]);
    }
    return padded;
  }

  /// From the last dim to the first, so that each shows the borders of those before it in the list.
  std::vector<Border> borders(const Tensor& padded) const {
    std::vector<Border> found;
    for (int64_t dim = padded.dim() - 1; dim >= 0; --dim) {
      const auto add = [&](int64_t start, int64_t count, int64_t edge, int64_t reflected,
                           int64_t wrapped) {
        if (count == 0) return;
        const Tensor lines = interior(padded, dim);
        const Tensor shown =
            mode == Mode::Constant ? Tensor()
            : mode == Mode::Replicate
                ? lines.narrow(dim, edge, 1)
                : lines.narrow(dim, mode == Mode::Reflect ? reflected : wrapped, count);
        found.push_back({lines.narrow(dim, start, count), shown, dim});
      };
      const int64_t before = amounts.before[dim];
      const int64_t after = amounts.after[dim];
      const int64_t end = padded.size(dim) - after;
      add(0, before, before, before + 1, end - before);
      add(end, after, end - 1, end - 1 - after, before);
    }
    return found;
  }

  Tensor mirrored(const Tensor& slices, int64_t dim) const {
    return mode == Mode::Reflect ? raw::reversed(slices, only_dim(dim)) : slices;
  }
};

/// The transpose of padding with slices: each border is added to what it showed.
struct Unpad {
  static constexpr const char* name = "pad_backward";
  static constexpr ForwardRule forward_rule = ForwardRule::Linear;
  Pad pad;

  Tensor forward(const Tensor& input) const {
    const Tensor sums =
        raw::allocate(input.impl().geometry().for_copy(name, MemoryFormat::Preserve),
                      kernels::compute_type(input.dtype()), input.device());
    raw::in_tiles(
        sums, input, pad.spares_first_dim(), [this](const Tensor& to, const Tensor& from) {
          raw::copy(to, from);
          const std::vector<Border> borders = pad.borders(to);
          std::for_each(borders.rbegin(), borders.rend(), [&](const Border& border) {
            const auto& [gained, shown, dim] = border;
            raw::map_into(shown, kernels::Function::add, to.dtype(),
                          {shown, pad.mode == Mode::Replicate ? gained.sum(dim, true)
                                                              : pad.mirrored(gained, dim)});
          });
        });
    return pad.interior(sums, sums.dim()).to(input.dtype());
  }

  Tensor backward(const Saved&, const Tensor& grad, size_t) const {
    return autograd::apply(pad, grad);
  }
};

Tensor Pad::backward(const Saved&, const Tensor& grad, size_t) const {
  return mode == Mode::Constant ? interior(grad, grad.dim()) : autograd::apply(Unpad{*this}, grad);
}

void check_reach(Mode mode, int64_t dim, int64_t size, int64_t amount) {
  const int64_t reach = mode == Mode::Reflect    ? size - 1
                        : mode == Mode::Circular ? size
                                                 : INT64_MAX;
  LACUNA_REQUIRE(size > 0 && amount <= reach,
                 "pad: cannot {} dim {}, of size {}, by {}. Pad by less.",
                 mode == Mode::Reflect    ? "reflect"
                 : mode == Mode::Circular ? "wrap"
                                          : "replicate",
                 dim, size, amount);
}

/// Negative amounts crop. As in libtorch, the modes that repeat an edge see the tensor uncropped.
Tensor padded(const char* op, const Tensor& input, IntArrayRef amounts, Mode mode, Scalar value) {
  check_dense(op, "input", input);
  LACUNA_REQUIRE(amounts.size() % 2 == 0 && std::ssize(amounts) <= 2 * input.dim(),
                 "{}: amounts is {}, but must hold a pair for each of at most {} dims.", op,
                 amounts, input.dim());
  const DimVector none(input.dim(), 0);
  Pad grow = {op, mode, {none, none}, value};
  Pad crop = grow;
  const bool crops_first = mode == Mode::Constant || mode == Mode::Circular;
  for (int64_t pair = 0; pair < std::ssize(amounts) / 2; ++pair) {
    const int64_t dim = input.dim() - 1 - pair;
    const int64_t before = amounts[2 * pair];
    const int64_t after = amounts[2 * pair + 1];
    const int64_t size = input.size(dim);
    constexpr int64_t kMost = INT64_MAX / 4;
    LACUNA_REQUIRE(before >= -size && after >= -size - std::min<int64_t>(before, 0) &&
                       before < kMost && after < kMost,
                   "{}: amounts {} and {} are out of range for dim {}, which has size {}.", op,
                   before, after, dim, size);
    (before > 0 ? grow : crop).amounts.before[dim] = std::abs(before);
    (after > 0 ? grow : crop).amounts.after[dim] = std::abs(after);
    const int64_t cropped = crops_first ? crop.amounts.before[dim] + crop.amounts.after[dim] : 0;
    if (mode != Mode::Constant && (before != 0 || after != 0))
      check_reach(mode, dim, size - cropped, std::max(before, after));
  }
  if (crops_first)
    return in_format_of(input, autograd::apply(grow, crop.interior(input, input.dim())));
  const Tensor whole = autograd::apply(grow, input);
  const Tensor part = crop.interior(whole, input.dim());
  return part.is_same(whole) ? whole : part.clone();
}

}  // namespace

Tensor constant_pad_nd(const Tensor& input, IntArrayRef amounts, Scalar value) {
  return padded("constant_pad_nd", input, amounts, Mode::Constant, value);
}

Tensor pad(const Tensor& input, IntArrayRef amounts, std::string_view mode,
           std::optional<double> value) {
  if (mode == "constant") return padded("pad", input, amounts, Mode::Constant, value.value_or(0));
  LACUNA_REQUIRE(mode == "reflect" || mode == "replicate" || mode == "circular",
                 R"(pad: mode is "{}". Pass "constant", "reflect", "replicate" or "circular".)",
                 mode);
  LACUNA_REQUIRE(value.value_or(0) == 0,
                 R"(pad: a value is given, but only the mode "constant" uses one.)");
  return padded("pad", input, amounts,
                mode == "reflect"    ? Mode::Reflect
                : mode == "circular" ? Mode::Circular
                                     : Mode::Replicate,
                0);
}

}  // namespace lacuna
