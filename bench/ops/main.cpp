// Times the dense ops, modules and optimisers. The same source builds against libtorch with -DPEER,
// and ratios.py runs both.
// usage: lacuna_bench_ops [--dtype float32|float64|float16|bfloat16] [--size N] [--no-avx512]
//                         [REGEX]
// N is even and at least 32. Prints TSV: workload, library, median milliseconds.

#ifdef PEER
#include <torch/torch.h>
namespace lib = torch;
constexpr const char* kLibrary = "libtorch";
#else
#include <hwy/targets.h>
#include <lacuna/lacuna.h>
namespace lib = lacuna;
constexpr const char* kLibrary = "lacuna";
#endif

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <exception>
#include <functional>
#include <map>
#include <regex>
#include <string>
#include <vector>

namespace {

namespace nn = lib::nn;
namespace fn = lib::nn::functional;
namespace optim = lib::optim;
using lib::Tensor;

/// Matrices are n by n, and vectors have n elements.
struct Inputs {
  int64_t n;
  lib::ScalarType dtype;
  /// Four heads share them.
  int64_t features = n / 32 * 4;
  Tensor x = lib::randn({n, n}, dtype);
  Tensor y = lib::randn({n, n}, dtype);
  /// Between 0 and 1.
  Tensor unit = (lib::rand({n, n}) * 0.98 + 0.01).to(dtype);
  Tensor row = lib::randn({n}, dtype);
  Tensor column = lib::randn({n, 1}, dtype);
  /// As many elements as a matrix, in rows of four.
  Tensor thin = lib::randn({n * n / 4, 4}, dtype);
  Tensor thin_row = lib::randn({4}, dtype);
  Tensor thin_column = lib::randn({n * n / 4, 1}, dtype);
  Tensor batch = lib::randn({n / 8, 64, features}, dtype);
  Tensor images = lib::randn({n / 32, 32, n / 64 + 16, n / 64 + 16}, dtype);
  Tensor logits = lib::randn({n * n / 40, 40}, dtype);
  Tensor labels = lib::randint(40, {n * n / 40}, lib::kInt64);
  Tensor mask = x > 0;
  Tensor other_mask = y > 0;
  Tensor signs = y.sign();
  Tensor ids = lib::randint(n, {n}, lib::kInt64);
  Tensor indices = lib::randint(n, {n, n}, lib::kInt64);
  Tensor bytes = indices.to(lib::kUInt8);
  Tensor half = x.to(lib::kFloat16);
  Tensor bfloat = x.to(lib::kBFloat16);
  Tensor wide = x.to(lib::kFloat64);
  Tensor target = lib::zeros({n, n}, dtype);
};

struct Op {
  const char* name;
  Tensor (*run)(const Inputs&);
};

#define OP(name, ...)                                                             \
  {                                                                               \
    name, []([[maybe_unused]] const Inputs& in) -> Tensor { return __VA_ARGS__; } \
  }
#define UNARY(name, input) OP(#name, lib::name(in.input))
#define BINARY(name, input, other) OP(#name, lib::name(in.input, in.other))

/// Ops without a gradient, or whose gradient is made of ops that are timed here.
const std::vector<Op> kForwardOps = {
    UNARY(neg, x),
    UNARY(abs, x),
    UNARY(sign, x),
    UNARY(square, x),
    UNARY(sqrt, unit),
    UNARY(rsqrt, unit),
    UNARY(reciprocal, x),
    UNARY(exp, x),
    UNARY(exp2, x),
    UNARY(expm1, x),
    UNARY(log, unit),
    UNARY(log2, unit),
    UNARY(log10, unit),
    UNARY(log1p, unit),
    UNARY(sin, x),
    UNARY(cos, x),
    UNARY(tan, x),
    UNARY(asin, unit),
    UNARY(acos, unit),
    UNARY(atan, x),
    UNARY(sinh, x),
    UNARY(cosh, x),
    UNARY(asinh, x),
    UNARY(atanh, unit),
    UNARY(erf, x),
    UNARY(floor, x),
    UNARY(round, x),
    UNARY(frac, x),
    UNARY(isnan, x),
    UNARY(isinf, x),
    UNARY(isfinite, x),
    UNARY(nan_to_num, x),
    UNARY(logical_not, mask),
    UNARY(bitwise_not, indices),
    BINARY(add, x, y),
    BINARY(atan2, x, y),
    BINARY(fmod, x, unit),
    BINARY(remainder, x, unit),
    BINARY(floor_divide, x, unit),
    BINARY(lt, x, y),
    BINARY(isclose, x, y),
    BINARY(logical_and, mask, other_mask),
    BINARY(bitwise_or, mask, other_mask),
    BINARY(bitwise_xor, indices, indices),
    OP("add number", in.x + 2),
    OP("gt number", in.x > 0),
    OP("eq int64", in.indices == 3),
    OP("add transposed", in.x + in.y.t()),
    OP("add uint8", in.bytes + in.bytes),
    OP("add int64", in.indices + in.indices),
    OP("add float16", in.half + in.half),
    OP("mul bfloat16", in.bfloat* in.bfloat),
    OP("mul mask", in.x* in.mask),
    OP("remainder int64", in.indices.remainder(7)),
    OP("add_", in.target.add_(in.x)),
    OP("fill_", in.target.fill_(1)),
    OP("exp float64", in.wide.exp()),
    OP("erf float64", in.wide.erf()),
    OP("pow float64", lib::pow(2.5, in.wide)),
    OP("clone", in.x.clone()),
    OP("contiguous", in.x.t().contiguous()),
    OP("expand short rows", in.thin_row.view({2, 2}).expand({in.n * in.n / 4, 2, 2}).contiguous()),
    OP("to float16", in.x.to(lib::kFloat16)),
    OP("from float16", in.half.to(lib::kFloat32)),
    OP("to bfloat16", in.x.to(lib::kBFloat16)),
    OP("from bfloat16", in.bfloat.to(lib::kFloat32)),
    OP("to float64", in.x.to(lib::kFloat64)),
    OP("to int64", in.x.to(lib::kInt64)),
    OP("from uint8", in.bytes.to(lib::kFloat32)),
    OP("sum bfloat16", in.bfloat.sum()),
    OP("sum bfloat16 dim=0", in.bfloat.sum(0)),
    OP("sum bool", in.mask.sum()),
    OP("sum short rows", in.thin.sum(1)),
    OP("sum short columns", in.thin.sum(0)),
    OP("argmax", in.x.argmax(1)),
    OP("argmax dim=0", in.x.argmax(0)),
    UNARY(all, mask),
    OP("any dim=1", in.mask.any(1)),
    UNARY(count_nonzero, x),
    UNARY(nonzero, mask),
    OP("argsort", in.x.argsort()),
    OP("sort flat", std::get<0>(in.x.flatten().sort())),
    OP("one_hot", lib::one_hot(in.ids, in.n)),
    OP("mm float64", in.wide.mm(in.wide)),
    OP("mm bfloat16", in.bfloat.mm(in.bfloat)),
    OP("zeros", lib::zeros({in.n, in.n}, in.dtype)),
    OP("eye", lib::eye(in.n, in.dtype)),
    OP("arange", lib::arange(in.n* in.n)),
    OP("linspace", lib::linspace(0, 1, in.n* in.n)),
    OP("rand", lib::rand({in.n, in.n}, in.dtype)),
    OP("randn", lib::randn({in.n, in.n}, in.dtype)),
    OP("randint", lib::randint(100, {in.n, in.n})),
    OP("randperm", lib::randperm(in.n* in.n)),
    UNARY(bernoulli, unit),
    OP("multinomial", lib::multinomial(in.unit, 4, true)),
};

/// These are timed alone and with their backward pass.
const std::vector<Op> kDifferentiableOps = {
    UNARY(relu, x),
    UNARY(relu6, x),
    UNARY(gelu, x),
    UNARY(silu, x),
    UNARY(mish, x),
    UNARY(elu, x),
    UNARY(selu, x),
    UNARY(leaky_relu, x),
    UNARY(softplus, x),
    UNARY(sigmoid, x),
    UNARY(tanh, x),
    UNARY(hardswish, x),
    UNARY(hardsigmoid, x),
    UNARY(log_sigmoid, x),
    UNARY(glu, x),
    BINARY(prelu, x, row),
    OP("gelu tanh", lib::gelu(in.x, "tanh")),
    OP("dropout", lib::dropout(in.x, 0.5, true)),
    BINARY(mul, x, y),
    BINARY(div, x, unit),
    BINARY(pow, unit, y),
    BINARY(maximum, x, y),
    OP("pow 3", in.x.pow(3)),
    OP("pow 1.7", in.unit.pow(1.7)),
    OP("clamp", in.x.clamp(-1, 1)),
    OP("add row", in.x + in.row),
    OP("mul column", in.x* in.column),
    OP("add short row", in.thin + in.thin_row),
    OP("mul short column", in.thin* in.thin_column),
    OP("where", lib::where(in.mask, in.x, in.y)),
    OP("masked_fill", in.x.masked_fill(in.mask, 0)),
    OP("lerp", lib::lerp(in.x, in.y, 0.3)),
    OP("addcmul", lib::addcmul(in.x, in.y, in.unit)),
    UNARY(sum, x),
    OP("sum dim=0", in.x.sum(0)),
    OP("mean dim=1", in.x.mean(1)),
    UNARY(max, x),
    OP("amax", in.x.amax(1)),
    OP("max dim=1", std::get<0>(in.x.max(1))),
    OP("prod", (in.x * 0.01 + 1).prod(1)),
    OP("var", in.x.var(1)),
    UNARY(std, x),
    UNARY(norm, x),
    OP("norm dim=1", in.x.norm(2, 1)),
    OP("logsumexp", in.x.logsumexp(1)),
    OP("cumsum", in.x.cumsum(1)),
    OP("cumsum dim=0", in.x.cumsum(0)),
    OP("softmax", in.x.softmax(1)),
    OP("softmax dim=0", in.x.softmax(0)),
    OP("softmax short rows", in.thin.softmax(1)),
    OP("log_softmax", in.x.log_softmax(1)),
    OP("sort", std::get<0>(in.x.sort())),
    OP("topk", std::get<0>(in.x.topk(5, 1))),
    OP("cat", lib::cat({in.x, in.y}, 1)),
    OP("stack", lib::stack({in.x, in.y}, 2)),
    OP("slice", in.x.slice(1, 1, -1)),
    OP("chunk", in.x.chunk(4, 1)[1]),
    OP("repeat", in.x.repeat({2, 2})),
    OP("repeat_interleave", in.x.repeat_interleave(2, 1)),
    OP("flip dim=0", in.x.flip(0)),
    OP("flip dim=1", in.x.flip(1)),
    OP("roll", in.x.roll(3, 1)),
    UNARY(tril, x),
    UNARY(diag, row),
    OP("pad", lib::pad(in.x, {1, 1, 1, 1})),
    OP("pad reflect", lib::pad(in.images, {1, 1, 1, 1}, "reflect")),
    OP("index_select", in.x.index_select(0, in.ids)),
    OP("index_select dim=1", in.x.index_select(1, in.ids)),
    OP("index", in.x.index({in.ids})),
    OP("index_add", in.x.index_add(0, in.ids, in.y)),
    OP("index_fill", in.x.index_fill(0, in.ids, 1)),
    OP("gather", in.x.gather(1, in.indices)),
    OP("gather dim=0", in.x.gather(0, in.indices)),
    OP("scatter", in.x.scatter(1, in.indices, in.y)),
    OP("scatter_add", in.x.scatter_add(1, in.indices, in.y)),
    OP("scatter_add rows", in.x.scatter_add(0, in.ids.unsqueeze(1).expand_as(in.y), in.y)),
    BINARY(masked_select, x, mask),
    BINARY(embedding, x, ids),
    BINARY(mm, x, y),
    BINARY(mv, x, row),
    BINARY(outer, row, row),
    OP("dot", in.x.flatten().dot(in.y.flatten())),
    OP("addmm", lib::addmm(in.row, in.x, in.y)),
    OP("bmm", in.batch.bmm(in.batch.transpose(1, 2))),
    OP("einsum", lib::einsum("bij,bik->bjk", {in.batch, in.batch})),
    OP("attention", lib::scaled_dot_product_attention(in.images, in.images, in.images)),
    OP("mse_loss", fn::mse_loss(in.x, in.target)),
    OP("l1_loss", fn::l1_loss(in.x, in.target)),
    OP("huber_loss", fn::huber_loss(in.x, in.target)),
    OP("cross_entropy", fn::cross_entropy(in.x, in.ids)),
    OP("cross_entropy short rows", fn::cross_entropy(in.logits, in.labels)),
    OP("nll_loss", fn::nll_loss(in.x, in.ids)),
    OP("bce", fn::binary_cross_entropy(in.unit, in.unit.detach())),
    OP("bce_with_logits", fn::binary_cross_entropy_with_logits(in.x, in.unit.detach())),
    OP("kl_div", fn::kl_div(in.x, in.unit.detach(), fn::KLDivFuncOptions().reduction(lib::kSum))),
    OP("soft_margin_loss", fn::soft_margin_loss(in.x, in.signs)),
    OP("margin_ranking_loss", fn::margin_ranking_loss(in.x, in.y, in.signs)),
    OP("triplet_margin_loss", fn::triplet_margin_loss(in.x, in.y, in.unit)),
    OP("cosine_similarity", fn::cosine_similarity(in.x, in.y)),
};

std::regex name_filter("");

double milliseconds_of(const std::function<void()>& step, int repeats) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < repeats; ++i) step();
  const std::chrono::duration<double, std::milli> taken = std::chrono::steady_clock::now() - start;
  return taken.count() / repeats;
}

void report(const std::string& name, const std::function<void()>& step) {
  constexpr double kBudget = 15;
  constexpr double kShortestSample = 0.2;
  if (!std::regex_search(name, name_filter)) return;

  try {
    step();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s cannot run %s: %.100s\n", kLibrary, name.c_str(), error.what());
    return;
  }
  std::vector<double> times = {milliseconds_of(step, 1)};
  const int repeats = 1 + static_cast<int>(kShortestSample / times[0]);
  double spent = times[0];
  while (times.size() < 3 || spent < kBudget) {
    times.push_back(milliseconds_of(step, repeats));
    spent += times.back() * repeats;
  }
  std::ranges::sort(times);
  std::printf("%s\t%s\t%.4g\n", name.c_str(), kLibrary, times[times.size() / 2]);
}

void report_with_backward(const std::string& what, const std::vector<Tensor>& leaves,
                          const std::function<Tensor()>& forward) {
  Tensor grad;
  report(what + " fwd+bwd", [&] {
    const Tensor result = forward();
    if (!grad.defined()) grad = lib::randn_like(result);
    result.backward(grad);
    for (const Tensor& leaf : leaves) leaf.mutable_grad() = Tensor();
  });
}

void time_ops(const Inputs& in) {
  for (const auto* ops : {&kForwardOps, &kDifferentiableOps}) {
    for (const Op& op : *ops) report(op.name, [&] { op.run(in); });
  }
  const std::vector<Tensor> leaves = {in.x,      in.y,      in.unit,     in.row,
                                      in.column, in.thin,   in.thin_row, in.thin_column,
                                      in.batch,  in.images, in.logits};
  for (const Tensor& leaf : leaves) leaf.requires_grad_();
  for (const Op& op : kDifferentiableOps)
    report_with_backward(op.name, leaves, [&] { return op.run(in); });
}

template <class Module>
void time_module(const Inputs& in, const char* name, Module module, const Tensor& input) {
  module->to(in.dtype);
  std::vector<Tensor> leaves = module->parameters();
  if (input.requires_grad()) leaves.push_back(input);
  report_with_backward(name, leaves, [&] { return module->forward(input); });
}

/// The modules that do more than call one of the ops above.
void time_modules(const Inputs& in) {
  const Tensor lines = in.images.detach().flatten(2).requires_grad_();
  time_module(in, "Linear", nn::Linear(in.n, in.n), in.x);
  time_module(in, "Linear tall", nn::Linear(in.features, 40), in.batch);
  time_module(in, "Conv1d", nn::Conv1d(32, 32, 3), lines);
  time_module(in, "Conv2d", nn::Conv2d(32, 32, 3), in.images);
  time_module(in, "Conv2d 1x1", nn::Conv2d(32, 32, 1), in.images);
  time_module(in, "Conv2d depthwise", nn::Conv2d(nn::Conv2dOptions(32, 32, 3).groups(32)),
              in.images);
  time_module(in, "MaxPool1d", nn::MaxPool1d(2), lines);
  time_module(in, "MaxPool2d", nn::MaxPool2d(2), in.images);
  time_module(in, "AvgPool2d", nn::AvgPool2d(2), in.images);
  time_module(in, "AdaptiveAvgPool2d 1", nn::AdaptiveAvgPool2d(1), in.images);
  time_module(in, "AdaptiveAvgPool2d 7", nn::AdaptiveAvgPool2d(7), in.images);
  time_module(in, "BatchNorm1d", nn::BatchNorm1d(in.n), in.x);
  time_module(in, "BatchNorm2d", nn::BatchNorm2d(32), in.images);
  time_module(in, "LayerNorm", nn::LayerNorm(nn::LayerNormOptions({in.n})), in.x);
  time_module(in, "EmbeddingBag", nn::EmbeddingBag(in.n, 16), in.indices);

  nn::MultiheadAttention attention(in.features, 4);
  attention->to(in.dtype);
  std::vector<Tensor> leaves = attention->parameters();
  leaves.push_back(in.batch);
  report_with_backward("MultiheadAttention", leaves, [&] {
    return std::get<0>(attention->forward(in.batch, in.batch, in.batch));
  });
}

template <class Optimizer, class Options>
void time_optimizer(const Inputs& in, const char* name, const Options& options) {
  const std::vector<Tensor> parameters = {in.x.detach().clone(), in.row.detach().clone()};
  for (const Tensor& parameter : parameters)
    parameter.requires_grad_().mutable_grad() = lib::randn_like(parameter);
  Optimizer optimizer(parameters, options);
  report(name, [&] { optimizer.step(); });
}

void time_optimizers(const Inputs& in) {
  time_optimizer<optim::SGD>(in, "SGD", optim::SGDOptions(1e-3));
  time_optimizer<optim::SGD>(in, "SGD momentum", optim::SGDOptions(1e-3).momentum(0.9));
  time_optimizer<optim::Adam>(in, "Adam", optim::AdamOptions(1e-3));
  time_optimizer<optim::AdamW>(in, "AdamW", optim::AdamWOptions(1e-3));
  time_optimizer<optim::Adagrad>(in, "Adagrad", optim::AdagradOptions(1e-3));
  time_optimizer<optim::RMSprop>(in, "RMSprop", optim::RMSpropOptions(1e-3));
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, lib::ScalarType> dtypes = {{"float32", lib::kFloat32},
                                                         {"float64", lib::kFloat64},
                                                         {"float16", lib::kFloat16},
                                                         {"bfloat16", lib::kBFloat16}};
  lib::ScalarType dtype = lib::kFloat32;
  int64_t size = 1024;
  for (int i = 1; i < argc; ++i) {
    const std::string argument = argv[i];
    if (argument == "--dtype" && i + 1 < argc) {
      dtype = dtypes.at(argv[++i]);
    } else if (argument == "--size" && i + 1 < argc) {
      size = std::stoll(argv[++i]);
    } else if (argument == "--no-avx512") {
#ifndef PEER  // libtorch takes this from the environment.
      hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);
#endif
    } else {
      name_filter = argument;
    }
  }
  const Inputs in = {size, dtype};
  time_ops(in);
  time_modules(in);
  time_optimizers(in);
}
