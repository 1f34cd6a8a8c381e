// Times lacuna through its public API, allocation and autograd included.

#include <benchmark/benchmark.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <memory>

#include "research.h"
#include "scaling.h"
#include "sweep.h"
#include "workload.h"

namespace bench {
namespace {

lacuna::Device chosen_device = lacuna::kCPU;
bool replays = false;
/// For how many cores to estimate the time, or 0 to measure it.
int imagined_cores = 0;

double now() {
  if (chosen_device.is_cuda()) lacuna::cuda::synchronize(chosen_device.index());
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

/// `step` as a CUDA graph, or nothing if it waits for the GPU and so cannot be one.
Step as_replay(const Step& step) {
  step();
  const int64_t waits = lacuna::cuda::activity().synchronizations;
  step();
  if (lacuna::cuda::activity().synchronizations != waits) return nullptr;
  const lacuna::cuda::CUDAGuard guard(chosen_device);
  const auto graph = std::make_shared<lacuna::cuda::CUDAGraph>();
  graph->capture(step);
  // The graph needs the optimiser that the step owns.
  return [graph, step] { graph->replay(); };
}

/// Reports the median step beside Google Benchmark's mean, as the median is what peers report.
void measure(benchmark::State& state, const Step& step, int repeats) {
  step();
  lacuna::reset_peak_memory(chosen_device);
  std::vector<double> times;
  const auto time_once = [&] {
    const double start = now();
    for (int i = 0; i < repeats; ++i) step();
    times.push_back((now() - start) / repeats);
  };
  for ([[maybe_unused]] auto iteration : state) time_once();
  while (times.size() < 3) time_once();
  const auto middle = times.begin() + std::ssize(times) / 2;
  std::nth_element(times.begin(), middle, times.end());
  state.counters["median_ms"] = *middle * 1e3;
  state.counters["peak_mb"] =
      static_cast<double>(lacuna::memory_stats(chosen_device).peak) / (1 << 20);
}

/// Reports the step of the median estimate.
void estimate(benchmark::State& state, const Step& step) {
  step();
  std::vector<Scaling> steps;
  for ([[maybe_unused]] auto iteration : state) steps.push_back(scaling_of(step, imagined_cores));
  while (steps.size() < 3) steps.push_back(scaling_of(step, imagined_cores));
  const auto middle = steps.begin() + std::ssize(steps) / 2;
  std::ranges::nth_element(steps, middle, {}, &Scaling::estimate);
  state.SetLabel(
      fmt::format("{} loops\t{} tasks\t{:.3g} ms on one core\t{:.3g} ms serial\t"
                  "estimated {:.3g} ms on {} cores\t{:.1f}x",
                  middle->loops, middle->tasks, middle->total * 1e3, middle->serial * 1e3,
                  middle->estimate * 1e3, imagined_cores, middle->total / middle->estimate));
}

class TsvReporter : public benchmark::BenchmarkReporter {
 public:
  bool ReportContext(const Context& /*context*/) override { return true; }

  void ReportRuns(const std::vector<Run>& runs) override {
    for (const Run& run : runs) {
      if (run.run_type != Run::RT_Iteration) continue;
      const std::string& name = run.run_name.function_name;
      if (!run.report_label.empty()) fmt::print("{}\t{}\n", name, run.report_label);
      if (run.counters.contains("median_ms"))
        fmt::print("{}\tlacuna\t{:.4g}\n", name, run.counters.at("median_ms").value);
    }
    std::fflush(stdout);
  }
};

}  // namespace

void add(const std::string& name, std::function<Step()> prepare, int repeats) {
  const auto run = [name, repeats, prepare = std::move(prepare)](benchmark::State& state) {
    // A benchmark is called several times while its length is found. Only one keeps its inputs.
    static std::pair<std::string, Step> prepared;
    if (prepared.first != name) {
      prepared = {};
      lacuna::manual_seed(0);
      prepared = {name, prepare()};
      lacuna::empty_cache(chosen_device);
      if (replays) prepared.second = as_replay(prepared.second);
    }
    if (!prepared.second) return state.SkipWithError("it waits for the GPU");
    if (imagined_cores > 0) return estimate(state, prepared.second);
    measure(state, prepared.second, repeats);
  };
  benchmark::RegisterBenchmark(name.c_str(), run)->UseRealTime()->Unit(benchmark::kMillisecond);
}

lacuna::Device device() { return chosen_device; }

}  // namespace bench

int main(int argc, char** argv) {
  bool tsv = false;
  bool no_avx512 = false;
  std::string device = "cpu";
  int threads = lacuna::get_num_threads();
  std::string sweep;
  std::string research;
  std::string inputs;
  int64_t scale = 1;
  static CLI::App app("Times lacuna. It also takes Google Benchmark's flags, listed below.");
  app.add_flag("--tsv", tsv, "Prints each workload with its median in milliseconds");
  app.add_option("--device", device, "cpu, cuda or cuda:N");
  app.add_flag("--replay", bench::replays, "Replays each step from a CUDA graph");
  app.add_option("--threads", threads);
  app.add_option("--estimate-cores", bench::imagined_cores,
                 "Counts tasks, and from their times on one thread estimates that on so many cores")
      ->check(CLI::PositiveNumber);
  app.add_flag("--no-avx512", no_avx512, "Holds lacuna's own kernels to AVX2");
  app.add_option("--scale", scale, "Multiplies the size of the large graph")
      ->check(CLI::PositiveNumber);
  app.add_option("--sweep", sweep, "Times other shapes, and the Matrix Market files of a folder")
      ->check(CLI::ExistingDirectory);
  app.add_option("--research", research,
                 "Times sparse Jacobians, and solves on the matrices of a folder")
      ->check(CLI::ExistingDirectory);
  app.add_option("--save-inputs", inputs,
                 "Only writes the sparse inputs to a folder, for the peers")
      ->check(CLI::ExistingDirectory);
  benchmark::Initialize(&argc, argv, [] {
    fmt::print("{}", app.help());
    benchmark::PrintDefaultHelp();
  });
  CLI11_PARSE(app, argc, argv);
  if (no_avx512) hwy::DisableTargets(HWY_AVX3 | HWY_AVX3_DL);

  try {
    bench::chosen_device = lacuna::Device(device);
    lacuna::set_num_threads(threads);
    if (!inputs.empty()) {
      bench::save_sparse_inputs(inputs, scale);
      return 0;
    }
    if (!research.empty()) {
      bench::add_derivative_workloads();
      bench::add_solves(research);
    } else if (sweep.empty()) {
      bench::add_sparse_workloads(scale);
      bench::add_dense_workloads();
      bench::add_layer_workloads();
    } else {
      bench::add_sweep(sweep);
    }
    bench::TsvReporter reporter;
    benchmark::RunSpecifiedBenchmarks(tsv ? &reporter : nullptr);
  } catch (const lacuna::Error& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
