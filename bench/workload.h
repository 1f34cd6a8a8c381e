#pragma once

// With -DPEER, workload.cpp, dense.cpp and layers.cpp build against libtorch.
#ifdef PEER
#include <torch/torch.h>
namespace lib = torch;
#else
#include <lacuna/lacuna.h>
namespace lib = lacuna;
#endif

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

namespace bench {

using lib::Tensor;
/// What is timed.
using Step = std::function<void()>;

/// Registers a workload. `prepare` makes its inputs, and runs only if the workload is selected.
/// Steps too short for the clock are timed `repeats` at a time.
void add(const std::string& name, std::function<Step()> prepare, int repeats = 1);

/// The device under test.
lib::Device device();
Tensor randn(lib::IntArrayRef sizes);
Tensor randint(int64_t high, lib::IntArrayRef sizes);

/// One forward pass and the gradients of all `inputs`, for a cotangent made once.
Step with_backward(const std::function<Tensor()>& forward, const std::vector<Tensor>& inputs);

/// One step of Adam on the cross-entropy of `forward()` against random labels.
Step training_step(const std::function<Tensor()>& forward, const std::vector<Tensor>& parameters);

/// `scale` multiplies the nodes and entries of the large graph.
void add_sparse_workloads(int64_t scale);
/// Writes the indices of those workloads' sparse inputs as NAME.npy, and their sizes as
/// NAME.sizes.npy, for the peers to read.
void save_sparse_inputs(const std::filesystem::path& folder, int64_t scale);
void add_dense_workloads();
void add_layer_workloads();

}  // namespace bench
