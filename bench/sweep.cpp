#include "sweep.h"

#include <fmt/format.h>

#include <set>

#include "graphs.h"

namespace bench {
namespace {

namespace sparse = lacuna::sparse;
using Maker = std::function<Tensor()>;

constexpr GraphSize kGraph = {"", 50'000, 500'000};

/// The dense operands of a product.
struct Operands {
  std::vector<int64_t> row = {64};
  /// Takes every other column of an array twice as wide.
  bool strided = false;

  Tensor make(const Tensor& a, int64_t dim) const {
    std::vector<int64_t> sizes = row;
    sizes.insert(sizes.begin(), a.size(dim));
    if (strided) sizes.back() *= 2;
    return randn(sizes).to(a.dtype()).slice(-1, 0, sizes.back(), strided ? 2 : 1).detach();
  }
};

/// Adds `op` of the tensors that `inputs` makes, forward alone and with all gradients.
void add_both_passes(const std::string& name, const std::function<std::vector<Tensor>()>& inputs,
                     const std::function<Tensor(const std::vector<Tensor>&)>& op) {
  add(name + " fwd", [=]() -> Step { return [op, x = inputs()] { op(x); }; });
  add(name + " fwd+bwd", [=] {
    const std::vector<Tensor> x = inputs();
    return with_backward([op, x] { return op(x); }, x);
  });
}

void add_products(const std::string& name, const Maker& matrix, const Operands& operands = {}) {
  add_both_passes(
      name + " spmm",
      [=] {
        const Tensor a = matrix();
        return std::vector{a, operands.make(a, 1)};
      },
      [](const auto& x) { return sparse::mm(x[0], x[1]); });
  const auto mask = std::make_shared<Tensor>();
  add_both_passes(
      name + " sddmm",
      [=] {
        *mask = matrix();
        return std::vector{operands.make(*mask, 0), operands.make(*mask, 1)};
      },
      [mask](const auto& x) { return sparse::sddmm(*mask, x[0], x[1]); });
}

void add_primitives(const std::string& name, const Maker& matrix) {
  const auto alone = [matrix] { return std::vector{matrix()}; };
  add_products(name, matrix);
  add_both_passes(name + " softmax", alone, [](const auto& x) { return sparse::softmax(x[0], 1); });
  add_both_passes(name + " sum", alone, [](const auto& x) { return sparse::sum(x[0], 1); });
}

void add_shapes() {
  const auto graph = [] { return kGraph.matrix(); };
  for (const int64_t width : {1, 3, 7, 40, 100, 300, 1024})
    add_products(fmt::format("width={}", width), graph, {{width}});
  add_products("heads=8x8",
               [] {
                 const Tensor a = kGraph.matrix();
                 return a.with_values(randn({a._nnz(), 8}));
               },
               {{8, 8}});
  add_products("strided", graph, {.strided = true});
  add_primitives("float64", [] { return kGraph.matrix().to(lacuna::kFloat64); });
  add_primitives("bfloat16", [] { return kGraph.matrix().to(lacuna::kBFloat16); });
  add_primitives("heavy-row", [] {
    constexpr GraphSize kWide = {"", 250'000, 500'000};
    const Tensor ends = kWide.indices();
    ends.slice(1, 0, kWide.nodes)
        .copy_(lacuna::stack({lacuna::full(kWide.nodes, 7, ends.options()),
                              lacuna::arange(kWide.nodes, ends.options())}));
    return kWide.matrix_at(ends);
  });
  add_primitives("empty-rows", [] { return GraphSize{"", 500'000, 50'000}.matrix(); });
  for (const int64_t side : {4, 16}) {
    add_products(fmt::format("bsr={}", side), [side] {
      const Tensor kept = lacuna::rand({4096 / side, 1, 4096 / side, 1}, device()) < 0.05;
      return (randn({4096 / side, side, 4096 / side, side}) * kept)
          .view({4096, 4096})
          .to_sparse_bsr({side, side});
    });
  }
}

/// Two matrices with different patterns, and what else their ops take.
struct Pair {
  explicit Pair(const GraphSize& graph)
      : a(graph.matrix()),
        b(graph.matrix()),
        csr(a.to_sparse_csr()),
        vector(randn(graph.nodes)),
        x(randn({graph.nodes, 16})),
        picks(randint(graph.nodes, graph.nodes / 10)),
        ids(randint(graph.nodes, graph.draws)),
        messages(randn({graph.draws, 16})),
        lower((a.tril(-1) * 0.01 + lacuna::eye(graph.nodes, a.options())).to_sparse_csr()) {}

  /// `a` on a pattern that has cached nothing.
  Tensor fresh() const { return lacuna::sparse_coo_tensor(ends, a.values(), a.sizes(), {}, true); }

  Tensor a, b, csr, vector, x, picks, ids, messages, lower;
  Tensor ends = a.indices();
};

void add_other_ops(const GraphSize& graph) {
  const std::vector<std::pair<const char*, Tensor (*)(const Pair&)>> ops = {
      {"add", [](const Pair& p) { return p.a + p.b; }},
      {"add on one pattern", [](const Pair& p) { return p.a + p.a; }},
      {"mul", [](const Pair& p) { return p.a * p.b; }},
      {"mul by a row", [](const Pair& p) { return p.a * p.vector; }},
      {"mul by a number", [](const Pair& p) { return p.a * 2; }},
      {"tanh", [](const Pair& p) { return p.a.tanh(); }},
      {"sparse_mask", [](const Pair& p) { return p.a.sparse_mask(p.b); }},
      {"transpose", [](const Pair& p) { return p.fresh().t().coalesce(); }},
      {"to_sparse_csr", [](const Pair& p) { return p.fresh().to_sparse_csr(); }},
      {"to_sparse_csc", [](const Pair& p) { return p.fresh().to_sparse_csc(); }},
      {"to_sparse_bsr",
       [](const Pair& p) {
         return p.fresh().to_sparse_bsr({2, 2});
       }},
      {"index_select rows", [](const Pair& p) { return p.a.index_select(0, p.picks); }},
      {"index_select columns", [](const Pair& p) { return p.a.index_select(1, p.picks); }},
      {"narrow", [](const Pair& p) { return p.a.narrow(0, 100, 1000); }},
      {"select", [](const Pair& p) { return p.a.select(0, 100); }},
      {"cat",
       [](const Pair& p) {
         return lacuna::cat({p.a, p.b});
       }},
      {"norm", [](const Pair& p) { return p.a.norm(); }},
      {"mm mean", [](const Pair& p) { return sparse::mm(p.csr, p.x, "mean"); }},
      {"mm amax", [](const Pair& p) { return sparse::mm(p.csr, p.x, "amax"); }},
      {"dense by sparse", [](const Pair& p) { return p.x.t().mm(p.csr); }},
      {"addmm", [](const Pair& p) { return lacuna::addmm(p.x, p.csr, p.x); }},
      {"spgemm", [](const Pair& p) { return sparse::mm(p.fresh(), p.b); }},
      {"triangular_solve",
       [](const Pair& p) { return std::get<0>(lacuna::triangular_solve(p.x, p.lower, false)); }},
      {"segment_sum",
       [](const Pair& p) { return sparse::segment_sum(p.messages, p.ids, p.a.size(0)); }},
      {"segment_max",
       [](const Pair& p) { return sparse::segment_max(p.messages, p.ids, p.a.size(0)); }},
      {"segment_softmax",
       [](const Pair& p) { return sparse::segment_softmax(p.messages, p.ids, p.a.size(0)); }}};
  for (const auto& named : ops) {
    add(fmt::format("op {} {}", graph.name, named.first),
        [graph, op = named.second]() -> Step { return [op, pair = Pair(graph)] { op(pair); }; });
  }
}

/// What a mini-batch pays: construction, and the first product with the matrix and its transpose.
void add_new_patterns(const GraphSize& graph) {
  for (const bool sorted : {false, true}) {
    add(fmt::format("new-pattern {} {}", graph.name, sorted ? "sorted" : "shuffled"),
        [=]() -> Step {
          const Tensor ends = sorted ? graph.matrix().indices() : graph.indices();
          return [n = graph.nodes, ends, values = randn(ends.size(1)),
                  x = randn({graph.nodes, 16}).requires_grad_()] {
            const Tensor product = sparse::mm(lacuna::sparse_coo_tensor(ends, values, {n, n}), x);
            lacuna::autograd::grad({product}, {x}, {product.detach()});
          };
        });
  }
}

}  // namespace

void add_sweep(const std::filesystem::path& folder) {
  for (const std::filesystem::path& path :
       std::set<std::filesystem::path>(std::filesystem::directory_iterator(folder), {})) {
    add_primitives(path.stem(), [path] {
      const Tensor a = lacuna::io::load(path).to(device()).coalesce();
      return a.with_values(randn(a._nnz()));
    });
  }
  add_shapes();
  for (const GraphSize& graph :
       {GraphSize{"small", 5'000, 20'000}, GraphSize{"large", 50'000, 500'000}}) {
    add_new_patterns(graph);
    add_other_ops(graph);
  }
}

}  // namespace bench
