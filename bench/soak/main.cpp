// Trains on a new graph of another size at each step, and prints the memory held as it goes.

#include <fmt/core.h>
#include <lacuna/lacuna.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cmath>
#include <fstream>

namespace {

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

size_t resident_bytes() {
  size_t mapped_pages = 0;
  size_t resident_pages = 0;
  std::ifstream("/proc/self/statm") >> mapped_pages >> resident_pages;
  return resident_pages * getpagesize();
}

void train(int64_t steps, int64_t most_nodes) {
  using namespace lacuna;
  nn::GCNConv first(32, 64);
  nn::GATConv second(64, 8);
  optim::Adam optimizer({first->parameters(), second->parameters()});
  size_t most_resident = 0;
  fmt::print("step\tmost resident since, MiB\ttensors' peak\tcached\n");
  for (int64_t step = 1; step <= steps; ++step) {
    const auto nodes = static_cast<int64_t>(static_cast<double>(most_nodes) *
                                            std::pow(0.01, rand({}).item<double>())) +
                       1;
    const int64_t entries = nodes * randint(1, 16, {}).item<int64_t>();
    const Tensor graph =
        sparse_coo_tensor(randint(nodes, {2, entries}), ones({entries}), {nodes, nodes});
    const Tensor scores = second(first(rand({nodes, 32}), graph).relu(), graph);
    optimizer.zero_grad();
    nn::functional::cross_entropy(scores, randint(8, {nodes})).backward();
    optimizer.step();

    most_resident = std::max(most_resident, resident_bytes());
    if (step % (steps / 10) != 0) continue;
    fmt::print("{}\t{:.1f}\t{:.1f}\t{:.1f}\n", step, mebibytes(std::exchange(most_resident, 0)),
               mebibytes(memory_stats().peak), mebibytes(memory_stats().cached));
  }
}

}  // namespace

int main(int argc, char** argv) {
  int64_t steps = 100'000;
  int64_t nodes = 1000;
  CLI::App app("Shows whether memory stays flat while shapes and patterns change.");
  app.add_option("--steps", steps)->check(CLI::Range(int64_t{10}, INT64_MAX));
  app.add_option("--nodes", nodes, "Graphs have from a hundredth of this many nodes up to all")
      ->check(CLI::PositiveNumber);
  CLI11_PARSE(app, argc, argv);
  train(steps, nodes);
}
