// mpirun -n RANKS lacuna_bench_distributed speed|bytes
//
// `speed` times steps of a fixed total size, on one thread for each rank. Without mpirun it times
// the same steps with nothing distributed. `bytes` counts what rank 0 receives.

#include <fmt/format.h>
#include <lacuna/distributed.h>
#include <lacuna/lacuna.h>

#include <algorithm>
#include <chrono>
#include <functional>
#include <string_view>
#include <vector>

namespace {

using namespace lacuna;
namespace dist = lacuna::distributed;

using Step = std::function<void()>;

/// This rank's run of rows.
Tensor share(const dist::ProcessGroup& group, const Tensor& whole) {
  return whole.chunk(group.size())[group.rank()].clone();
}

/// A step of Adam on the cross-entropy of `forward`. One rank trains the bare module.
Step training(const dist::ProcessGroup& group, const std::shared_ptr<nn::Module>& model,
              const std::function<Tensor()>& forward, const Tensor& labels) {
  std::optional<dist::DistributedDataParallel<nn::Module>> parallel;
  if (group.size() > 1) parallel.emplace(model, group);
  const auto optimizer = std::make_shared<optim::Adam>(model->parameters());
  return [parallel, optimizer, forward, labels] {
    optimizer->zero_grad();
    nn::functional::cross_entropy(forward(), labels).backward();
    optimizer->step();
  };
}

template <class Layer, class... Options>
Step perceptron(const dist::ProcessGroup& group, int64_t width, Options... options) {
  constexpr int64_t kBatch = 4096;
  nn::Sequential model(Layer(width, width, options...), nn::ReLU(), Layer(width, width, options...),
                       nn::ReLU(), nn::Linear(width, 10));
  const Tensor x = share(group, randn({kBatch, width}));
  return training(
      group, model.ptr(), [=] { return model->forward(x); }, share(group, randint(10, {kBatch})));
}

/// 16 edges to each node, from within 1,000 places of it but for a fraction `far` from anywhere.
Tensor clustered_graph(int64_t nodes, double far) {
  const Tensor targets = arange(nodes).repeat_interleave(16);
  const Tensor near = (targets + randint(-1000, 1000, targets.sizes())).clamp(0, nodes - 1);
  const Tensor sources = where(rand(targets.sizes()) < far, randint(nodes, targets.sizes()), near);
  return graph::normalize_rows(graph::from_edge_index(stack({sources, targets}), nodes));
}

Step gcn(const dist::ProcessGroup& group, double far) {
  constexpr int64_t kNodes = 100'000;
  const Tensor whole = clustered_graph(kNodes, far);
  const dist::PartitionedMatrix part(group, share(group, whole));
  const nn::Linear first(128, 128);
  const nn::Linear second(128, 32);
  const Tensor x = share(group, randn({kNodes, 128}));
  const auto mix = [=](const Tensor& rows) {
    return group.size() > 1 ? part.mm(rows) : sparse::mm(whole, rows);
  };
  return training(
      group, nn::ModuleList(first, second).ptr(), [=] { return mix(second(mix(first(x)).relu())); },
      share(group, randint(32, {kNodes})));
}

/// Prints the median time from one barrier to the next.
void time_steps(const dist::ProcessGroup& group, std::string_view name, const Step& step) {
  constexpr int kWarmUps = 3;
  constexpr int kRuns = 9;
  std::vector<double> times;
  for (int i = -kWarmUps; i < kRuns; ++i) {
    group.barrier();
    const auto start = std::chrono::steady_clock::now();
    step();
    group.barrier();
    const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
    if (i >= 0) times.push_back(took.count());
  }
  std::ranges::sort(times);
  if (group.rank() == 0) fmt::print("{:<44}{:9.2f} ms\n", name, times[kRuns / 2]);
}

void speed(const dist::ProcessGroup& group) {
  set_num_threads(1);
  time_steps(group, "dense perceptron", perceptron<nn::Linear>(group, 512));
  time_steps(group, "sparse perceptron", perceptron<nn::SparseLinear>(group, 2048, 0.02));
  time_steps(group, "GCN, 1% far edges", gcn(group, 0.01));
  time_steps(group, "GCN, all edges far", gcn(group, 1));
}

void count_bytes(const dist::ProcessGroup& group, const std::string& name, int64_t count,
                 const char* unit, const Step& step) {
  const int64_t before = group.bytes_received();
  step();
  const int64_t bytes = group.bytes_received() - before;
  if (group.rank() != 0) return;
  fmt::print("{:<44}{:9} {:<8}{:11} bytes{:8.1f} each\n", name, count, unit, bytes,
             static_cast<double>(bytes) / static_cast<double>(count));
}

void bytes(const dist::ProcessGroup& group) {
  for (const int64_t n : {100'000, 100'000'000}) {
    for (const int64_t entries : {10'000, 1'000'000}) {
      for (const bool is_shared : {true, false}) {
        manual_seed(is_shared ? 0 : group.rank());
        const Tensor matrix =
            sparse_coo_tensor(randint(n, {2, entries}), randn({entries}), {n, n}).coalesce();
        count_bytes(group,
                    fmt::format("sum of [{0:.0e}, {0:.0e}], {1}", static_cast<double>(n),
                                is_shared ? "one pattern" : "own patterns"),
                    entries, "entries", [&] { group.all_reduce(matrix); });
      }
    }
  }
  for (const int64_t rows : {100'000, 1'000'000}) {
    const dist::DistributedDataParallel table(
        nn::Embedding(nn::EmbeddingOptions(rows, 16).sparse(true)), group);
    for (const int64_t read : {1000, 10'000}) {
      table->zero_grad();
      count_bytes(group, fmt::format("backward to a table [{}, 16]", rows), read, "rows",
                  [&] { table(randperm(rows).slice(0, 0, read)).sum().backward(); });
    }
  }
  manual_seed(0);
  for (const double far : {0.0, 0.01, 1.0}) {
    const auto graph = dist::PartitionedMatrix::split(group, clustered_graph(100'000, far));
    count_bytes(group, fmt::format("product at width 32, {}% far edges", 100 * far),
                graph.halo_size(), "rows", [&] {
                  graph.mm(ones({graph.rows().size(0), 32}));
                });
  }
}

}  // namespace

int main(int argc, char** argv) {
  const std::string_view part = argc == 2 ? argv[1] : "";
  if (part != "speed" && part != "bytes") {
    fmt::print(stderr, "usage: mpirun -n RANKS lacuna_bench_distributed speed|bytes\n");
    return 2;
  }
  (part == "speed" ? speed : bytes)(dist::ProcessGroup());
}
