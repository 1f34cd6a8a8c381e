#include "sparse/ops/products.h"
#include "sparse/ops/shape.h"

#include "autograd/op.h"
#include "ops/sums.h"
#include "ops/write.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna {
namespace {

/// Whether the last two dims are a matrix that GEMM can read in place, row by row or transposed.
bool is_gemm_matrix(const Tensor& tensor, bool transposed) {
  const int64_t along = transposed ? -2 : -1;
  const int64_t across = transposed ? -1 : -2;
  return (tensor.size(along) == 1 || tensor.stride(along) == 1) &&
         (tensor.size(across) == 1 || tensor.stride(across) >= tensor.size(along));
}

bool is_column_major(const Tensor& tensor) {
  return !is_gemm_matrix(tensor, false) && is_gemm_matrix(tensor, true);
}

/// The dtype in which the kernel is to read both operands.
ScalarType gemm_type(const Tensor& a, const Tensor& b) {
  const ScalarType wide = kernels::compute_type(a.dtype());
  if (wide == a.dtype()) return wide;
  const auto takes_storage = table_of(a.device()).gemm_takes_storage;
  const bool stays_narrow =
      takes_storage != nullptr && takes_storage({.storage = a.dtype(),
                                                 .batches = a.dim() == 3 ? a.size(0) : 1,
                                                 .m = a.size(-2),
                                                 .n = b.size(-1),
                                                 .k = a.size(-1)});
  return stays_narrow ? a.dtype() : wide;
}

Tensor for_gemm(const Tensor& tensor) {
  return is_gemm_matrix(tensor, false) || is_gemm_matrix(tensor, true) ? tensor
                                                                       : tensor.contiguous();
}

kernels::Gemm::Matrix describe(const Tensor& tensor) {
  const bool transposed = is_column_major(tensor);
  const int64_t across = transposed ? -1 : -2;
  const int64_t row_stride =
      tensor.size(across) == 1 ? tensor.size(transposed ? -2 : -1) : tensor.stride(across);
  return {.data = raw::data(tensor),
          .transposed = transposed,
          .row_stride = row_stride,
          .batch_stride = tensor.dim() == 3 ? tensor.stride(0) : 0};
}

/// The fields of `kernels::Gemm` that add work to a product.
struct Extras {
  Tensor bias = {};
  bool rectifies = false;
  Tensor gate = {};
  Tensor row_sums = {};
};

/// Of operands that are not empty.
Tensor run_gemm(const Tensor& a, const Tensor& b, const Extras& extras = {}) {
  const auto data_of = [](const Tensor& tensor) {
    return tensor.defined() ? raw::data(tensor) : nullptr;
  };
  Tensor output =
      raw::empty(joined(a.sizes().slice(0, a.dim() - 1), b.size(-1)), a.dtype(), a.device());
  Backend(a.device())
      ->gemm({.dtype = kernels::compute_type(a.dtype()),
              .storage = a.dtype(),
              .batches = a.dim() == 3 ? a.size(0) : 1,
              .m = a.size(-2),
              .n = b.size(-1),
              .k = a.size(-1),
              .a = describe(for_gemm(a)),
              .b = describe(for_gemm(b)),
              .output = raw::data(output),
              .bias = data_of(extras.bias),
              .rectifies = extras.rectifies,
              .gate = data_of(extras.gate),
              .row_sums = data_of(extras.row_sums)});
  return output;
}

Tensor dense_product(const Tensor& a, const Tensor& b);

/// Of two matrices, or of two equally long batches of them.
struct Matmul {
  static constexpr const char* name = "matmul";
  static constexpr ForwardRule forward_rule = ForwardRule::Multilinear;
  std::array<bool, 2> column_major;

  static Tensor forward(const Tensor& a, const Tensor& b) {
    const DimVector sizes = joined(a.sizes().slice(0, a.dim() - 1), b.size(-1));
    if (a.numel() == 0 || b.numel() == 0) return raw::full(sizes, 0, a.dtype(), a.device());
    if (a.size(-1) > 1) return run_gemm(a, b);
    // With nothing to sum, packing is all cost.
    Tensor output = raw::empty(sizes, a.dtype(), a.device());
    raw::map_into(output, Function::mul, kernels::compute_type(a.dtype()), {a, b});
    return output;
  }

  static Saves saves(size_t input) { return Saves::input(1 - input); }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    const Tensor grad = for_gemm(incoming);
    for (const size_t input : {0, 1}) {
      if (requests[input].wanted) requests[input].gradient = gradient(saved, grad, input);
    }
  }

  /// A gradient comes out laid out like its input, so that a transposed weight's needs no copy.
  Tensor gradient(const Saved& saved, const Tensor& grad, size_t input) const {
    const Tensor& other = saved.input(1 - input);
    const auto flip = [](const Tensor& matrix) { return matrix.transpose(-2, -1); };
    if (column_major[input])
      return flip(input == 0 ? dense_product(other, flip(grad)) : dense_product(flip(grad), other));
    return input == 0 ? dense_product(grad, flip(other)) : dense_product(flip(other), grad);
  }
};

/// A product of matrices that are not empty, then an optional vector added to each row, and then
/// an optional ReLU.
struct Affine {
  static constexpr const char* name = "addmm";
  Matmul matmul;
  bool rectifies;

  Tensor forward(const Tensor& a, const Tensor& b, const Tensor& bias) const {
    const ScalarType wide = kernels::compute_type(a.dtype());
    return run_gemm(
        a, b,
        {.bias = bias.defined() ? raw::contiguous(bias, wide) : bias, .rectifies = rectifies});
  }

  Saves saves(size_t input) const {
    return (input == 2 ? Saves() : Matmul::saves(input)) | (rectifies ? Saves::output() : Saves());
  }

  void backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    requests[2].gradient = for_gemm(through_activation(saved, incoming));
    matmul.backward(saved, requests[2].gradient, requests);
  }

  /// In a linear layer, both products gate `grad` as they read it, and the weight's also sums it.
  void fused_backward(const Saved& saved, const Tensor& incoming, Requests requests) const {
    if (!table_of(incoming.device()).fuses_gemm || incoming.dtype() != kFloat32 ||
        !requests[1].wanted || !matmul.column_major[1] || matmul.column_major[0] ||
        kernels::is_thin(incoming.size(0), incoming.size(1)))
      return backward(saved, incoming, requests);
    const Tensor grad = raw::contiguous(incoming);
    const Tensor gate = rectifies ? saved.output() : Tensor();
    if (requests[0].wanted)
      requests[0].gradient = run_gemm(grad, saved.input(1).t(), {.gate = gate});
    if (requests[2].wanted)
      requests[2].gradient = raw::empty(grad.size(1), kFloat32, grad.device());
    requests[1].gradient =
        run_gemm(grad.t(), saved.input(0), {.gate = gate, .row_sums = requests[2].gradient}).t();
  }

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor& bias = tangents[2];
    const Tensor sum =
        dense_product(tangents[0], saved.input(1)) + dense_product(saved.input(0), tangents[1]);
    return through_activation(saved, bias.defined() ? sum + bias : sum);
  }

  Tensor through_activation(const Saved& saved, const Tensor& derivative) const {
    return rectifies ? where(saved.output() <= 0, 0, derivative) : derivative;
  }
};

/// Whether `affine` serves, for an `input` whose other dims are to be flattened into rows.
bool is_affine(const Tensor& input, const Tensor& matrix, const Tensor& bias) {
  return is_dense(input) && is_dense(matrix) && input.is_floating_point() && input.numel() > 0 &&
         matrix.numel() > 0 && input.size(-1) == matrix.size(0) &&
         (!bias.defined() || (is_dense(bias) && bias.sizes() == matrix.size(1)));
}

Tensor affine(const Tensor& a, const Tensor& b, const Tensor& bias, bool rectifies = false) {
  if (a.dim() != 2) {
    const IntArrayRef leading = a.sizes().slice(0, a.dim() - 1);
    return affine(a.reshape({-1, a.size(-1)}), b, bias, rectifies).view(joined(leading, b.size(1)));
  }
  const ScalarType dtype = gemm_type(a, b);
  const Tensor left = for_gemm(a.to(dtype));
  const Tensor right = for_gemm(b.to(dtype));
  return autograd::apply(Affine{{{is_column_major(left), is_column_major(right)}}, rectifies}, left,
                         right, bias.defined() ? bias.to(dtype) : bias)
      .to(a.dtype());
}

/// GEMM libraries have no wide integers. The inner dim is taken in pieces, to bound the memory.
Tensor integer_product(const Tensor& a, const Tensor& b) {
  constexpr int64_t kMostProducts = 1 << 20;
  Tensor total =
      raw::full(joined(a.sizes().slice(0, a.dim() - 1), b.size(-1)), 0, a.dtype(), a.device());
  const int64_t piece = std::max<int64_t>(1, kMostProducts / std::max<int64_t>(1, total.numel()));
  for (int64_t k = 0; k < a.size(-1); k += piece) {
    total.add_((a.slice(-1, k, k + piece).unsqueeze(-1) * b.slice(-2, k, k + piece).unsqueeze(-3))
                   .sum(-2));
  }
  return total;
}

Tensor dense_product(const Tensor& a, const Tensor& b) {
  if (!a.is_floating_point()) return integer_product(a, b);
  const ScalarType dtype = gemm_type(a, b);
  const Tensor left = for_gemm(a.to(dtype));
  const Tensor right = for_gemm(b.to(dtype));
  return autograd::apply(Matmul{{is_column_major(left), is_column_major(right)}}, left, right)
      .to(a.dtype());
}

void check_not_bool(const char* op, const Tensor& input) {
  LACUNA_REQUIRE_TYPE(input.dtype() != kBool, "{}: input is bool. Convert it with to(kFloat32).",
                      op);
}

void check_operands(const char* op, const Tensor& input, const Tensor& other) {
  check_defined(op, "input", input);
  check_defined(op, "other", other);
  check_not_bool(op, input);
  check_same_device(op, "input", input, "other", other);
  check_same_dtype(op, "input", input, "other", other);
}

void check_ranks(const char* op, const Tensor& input, int64_t input_rank, const Tensor& other,
                 int64_t other_rank) {
  check_operands(op, input, other);
  LACUNA_REQUIRE(
      input.dim() == input_rank && other.dim() == other_rank,
      "{}: the operands have sizes {} and {}, but must have {} and {} dims. Use matmul for others.",
      op, input.sizes(), other.sizes(), input_rank, other_rank);
}

/// Any product that `matmul` admits, with errors that name `op`.
Tensor multiply(const char* op, const Tensor& input, const Tensor& other) {
  LACUNA_REQUIRE(input.dim() > 0 && other.dim() > 0,
                 "{}: the operands have sizes {} and {}, but both need a dim. Use mul for numbers.",
                 op, input.sizes(), other.sizes());
  const int64_t inner = other.size(other.dim() == 1 ? 0 : -2);
  LACUNA_REQUIRE(input.size(-1) == inner,
                 "{}: cannot multiply sizes {} and {}: the inner sizes {} and {} must be equal.",
                 op, input.sizes(), other.sizes(), input.size(-1), inner);
  if (other.dim() == 1)
    return sparse::as_own_result(multiply(op, input, other.unsqueeze(1)).squeeze(-1));
  if (input.dim() == 1)
    return sparse::as_own_result(multiply(op, input.unsqueeze(0), other).squeeze(-2));

  const IntArrayRef leading = input.sizes().slice(0, input.dim() - 1);
  if (input.dim() > 2 && other.dim() == 2 && is_dense(input)) {
    return multiply(op, input.reshape({product(leading), inner}), other)
        .reshape(joined(leading, other.size(1)));
  }
  if (!is_dense(input) || !is_dense(other)) return sparse::multiply(op, input, other);
  if (input.dim() == 2 && other.dim() == 2) return dense_product(input, other);

  const DimVector batch = broadcast_sizes(op, input.sizes().slice(0, input.dim() - 2),
                                          other.sizes().slice(0, other.dim() - 2));
  const auto as_batch = [&](const Tensor& operand) {
    const IntArrayRef matrix = operand.sizes().slice(operand.dim() - 2);
    // Widened first, the gradient of an operand that is broadcast is summed before it is rounded.
    return (operand.dtype() == kFloat16 ? operand.to(kFloat32) : operand)
        .expand(joined(batch, matrix))
        .reshape(joined(product(batch), matrix));
  };
  return dense_product(as_batch(input), as_batch(other))
      .to(input.dtype())
      .view(joined(batch, {input.size(-2), other.size(-1)}));
}

Tensor add_product(const char* op, int64_t rank, Operands in, Scalar beta, Scalar alpha) {
  const Tensor& input = in[0].tensor();
  check_ranks(op, in[1].tensor(), rank, in[2].tensor(), rank);
  check_operands(op, input, in[1].tensor());
  if (rank == 2 && alpha.toDouble() == 1 && beta.toDouble() == 1 &&
      is_affine(in[1].tensor(), in[2].tensor(), input))
    return affine(in[1].tensor(), in[2].tensor(), input);
  // Narrow floats are rounded once, after the sum.
  const ScalarType wide = kernels::compute_type(input.dtype());
  // Of a dense factor, a sparse product widens only the rows that it reads.
  const auto factor = [&](const Tensor& own, const Tensor& other) {
    return is_dense(own) && !is_dense(other) ? own : own.to(wide);
  };
  const Tensor term =
      multiply(op, factor(in[1].tensor(), in[2].tensor()), factor(in[2].tensor(), in[1].tensor()));
  LACUNA_REQUIRE(broadcasts_to(input.sizes(), term.sizes()),
                 "{}: input has sizes {}, which do not broadcast to the product's {}.", op,
                 input.sizes(), term.sizes());
  LACUNA_REQUIRE_TYPE(
      input.is_floating_point() || !(alpha.isFloatingPoint() || beta.isFloatingPoint()),
      "{}: alpha or beta is floating, but the operands are {}. Pass integers.", op, input.dtype());
  return add(sparse::scaled_addend(input.to(wide), beta), term, alpha).to(input.dtype());
}

void check_linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {}) {
  check_defined("linear", "input", input);
  check_defined("linear", "weight", weight);
  check_not_bool("linear", input);
  check_same_device("linear", "input", input, "weight", weight);
  check_same_dtype("linear", "input", input, "weight", weight);
  LACUNA_REQUIRE(
      weight.dim() == 2 && input.dim() > 0 && input.size(-1) == weight.size(1),
      "linear: input has sizes {} and weight {}, but they must be [..., in] and [out, in].",
      input.sizes(), weight.sizes());
  if (!bias.defined()) return;
  check_dense("linear", "bias", bias);
  check_same_device("linear", "weight", weight, "bias", bias);
  check_same_dtype("linear", "weight", weight, "bias", bias);
}

}  // namespace

Tensor addmm(const Tensor& input, const Tensor& mat1, const Tensor& mat2, Scalar beta,
             Scalar alpha) {
  return add_product("addmm", 2, {input, mat1, mat2}, beta, alpha);
}

const Tensor& Tensor::addmm_(const Tensor& mat1, const Tensor& mat2, Scalar beta,
                             Scalar alpha) const {
  return write_in_place("addmm_", *this, {*this, mat1, mat2}, [=](Call call, Operands in) {
    return add_product(call.op, 2, in, beta, alpha);
  });
}

Tensor baddbmm(const Tensor& input, const Tensor& batch1, const Tensor& batch2, Scalar beta,
               Scalar alpha) {
  return add_product("baddbmm", 3, {input, batch1, batch2}, beta, alpha);
}

Tensor dot(const Tensor& input, const Tensor& other) {
  check_ranks("dot", input, 1, other, 1);
  LACUNA_REQUIRE(input.sizes() == other.sizes(),
                 "dot: the vectors have sizes {} and {}. Give them the same.", input.sizes(),
                 other.sizes());
  const ScalarType wide = kernels::compute_type(input.dtype());
  return sum_of_products(input.to(wide), other.to(wide)).to(input.dtype());
}

Tensor outer(const Tensor& input, const Tensor& other) {
  check_dense("outer", "input", input);
  check_dense("outer", "other", other);
  check_same_device("outer", "input", input, "other", other);
  LACUNA_REQUIRE(input.dim() == 1 && other.dim() == 1,
                 "outer: the operands have sizes {} and {}, but must be vectors.", input.sizes(),
                 other.sizes());
  return input.unsqueeze(1) * other;
}

const Tensor& mm_out(const Tensor& out, const Tensor& input, const Tensor& other) {
  return write_out("mm_out", out, {input, other},
                   [](Call, Operands in) { return mm(in[0].tensor(), in[1].tensor()); });
}

const Tensor& matmul_out(const Tensor& out, const Tensor& input, const Tensor& other) {
  return write_out("matmul_out", out, {input, other},
                   [](Call, Operands in) { return matmul(in[0].tensor(), in[1].tensor()); });
}

Tensor matmul(const Tensor& input, const Tensor& other) {
  check_operands("matmul", input, other);
  return multiply("matmul", input, other);
}

Tensor mm(const Tensor& input, const Tensor& other) {
  check_ranks("mm", input, 2, other, 2);
  return multiply("mm", input, other);
}

Tensor mv(const Tensor& input, const Tensor& vector) {
  check_ranks("mv", input, 2, vector, 1);
  return multiply("mv", input, vector);
}

Tensor bmm(const Tensor& input, const Tensor& other) {
  check_ranks("bmm", input, 3, other, 3);
  LACUNA_REQUIRE(input.size(0) == other.size(0),
                 "bmm: the operands have sizes {} and {}, but their batches must be equally long. "
                 "Use matmul to broadcast.",
                 input.sizes(), other.sizes());
  return multiply("bmm", input, other);
}

Tensor linear(const Tensor& input, const Tensor& weight) {
  check_linear(input, weight);
  if (is_dense(weight)) return multiply("linear", input, weight.t());
  if (input.dim() == 2) return sparse::multiply("linear", input, weight, true);
  const IntArrayRef leading = input.sizes().slice(0, input.dim() - 1);
  const Tensor rows = linear(input.reshape({product(leading), input.size(-1)}), weight);
  return sparse::as_own_result(rows.reshape(joined(leading, weight.size(0))));
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias) {
  if (!bias.defined()) return linear(input, weight);
  check_linear(input, weight, bias);
  if (is_dense(weight)) {
    if (const Tensor matrix = weight.t(); is_affine(input, matrix, bias))
      return affine(input, matrix, bias);
  }
  // A sparse batch widens only the weights that it reads.
  const Tensor output = !is_dense(input) && is_dense(weight)
                            ? multiply("linear", with_wide_floats(input), weight.t())
                            : linear(with_wide_floats(input), with_wide_floats(weight));
  LACUNA_REQUIRE(broadcasts_to(bias.sizes(), output.sizes()),
                 "linear: bias has sizes {}, but weight has {} outputs.", bias.sizes(),
                 weight.size(0));
  return (output + bias).to(input.dtype());
}

Tensor linear(const Tensor& input, const Tensor& weight, const Tensor& bias,
              Activation activation) {
  if (activation == Activation::None) return linear(input, weight, bias);
  check_linear(input, weight, bias);
  if (is_dense(weight) && table_of(weight.device()).fuses_gemm) {
    if (const Tensor matrix = weight.t(); is_affine(input, matrix, bias))
      return affine(input, matrix, bias, true);
  }
  return linear(input, weight, bias).relu();
}

}  // namespace lacuna
