// Times the dense workloads of lacuna's benchmark in libtorch, from the same sources.
// usage: bench/peers/run libtorch bench/peers/libtorch.cpp [START_OF_NAME...]
// Prints TSV: workload, library, median milliseconds.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <span>

#include "../workload.h"

// One unit, because libtorch's headers take most of the time to compile.
#include "../dense.cpp"
#include "../layers.cpp"
#include "../workload.cpp"

namespace bench {
namespace {

#ifdef PEER
constexpr const char* kLibrary = "libtorch " TORCH_VERSION;
#else
constexpr const char* kLibrary = "lacuna";
#endif

std::span<char*> prefixes;

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

lib::Device device() { return lib::kCPU; }

// NOLINTNEXTLINE(performance-unnecessary-value-param): main.cpp's `add` keeps `prepare`.
void add(const std::string& name, std::function<Step()> prepare, int repeats) {
  const auto matches = [&](const char* prefix) { return name.starts_with(prefix); };
  if (!prefixes.empty() && std::ranges::none_of(prefixes, matches)) return;
  lib::manual_seed(0);
  const Step step = prepare();
  step();
  std::vector<double> times;
  for (const double deadline = now() + 0.3; times.size() < 3 || now() < deadline;) {
    const double start = now();
    for (int i = 0; i < repeats; ++i) step();
    times.push_back((now() - start) / repeats);
  }
  std::ranges::sort(times);
  std::printf("%s\t%s\t%.4g\n", name.c_str(), kLibrary, times[times.size() / 2] * 1e3);
}

}  // namespace bench

int main(int argc, char** argv) {
  bench::prefixes = std::span(argv, argc).subspan(1);
  bench::add_dense_workloads();
  bench::add_layer_workloads();
}
