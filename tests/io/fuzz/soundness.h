#pragma once

// What must be true of all that a parser accepts. A breach aborts, which libFuzzer reports.

#include <algorithm>
#include <cstdlib>
#include <iostream>
#include <set>
#include <span>

#include "lacuna/lacuna.h"
#include "tensor/arguments.h"

namespace lacuna::io {

inline void require(bool holds, const char* what) {
  if (holds) return;
  std::cerr << "Not true: " << what << '\n';
  std::abort();
}

/// No `Error` from `check` can pass for a refusal of the input.
template <class Check>
void without_errors(const Check& check) {
  try {
    check();
  } catch (const Error& error) {
    require(false, error.what());
  }
}

/// Kernels trust indices, their order, and that a bool is 0 or 1.
inline void check_sound(const Tensor& tensor) {
  const Layout layout = tensor.layout();
  const Tensor values = (layout == kStrided ? tensor : tensor._values()).contiguous();
  if (values.dtype() == kBool) {
    const std::span bytes(static_cast<const uint8_t*>(values.data_ptr()), values.numel());
    require(std::ranges::all_of(bytes, [](uint8_t byte) { return byte <= 1; }), "bools are 0 or 1");
  }
  // The constructors check all the rest.
  without_errors([&] {
    if (layout == kSparse) {
      sparse_coo_tensor(tensor._indices(), values, tensor.sizes(), {}, tensor.is_coalesced());
    } else if (layout == kSparseCsc || layout == kSparseBsc) {
      sparse_compressed_tensor(tensor.ccol_indices(), tensor.row_indices(), values, tensor.sizes(),
                               layout);
    } else if (layout != kStrided) {
      sparse_compressed_tensor(tensor.crow_indices(), tensor.col_indices(), values, tensor.sizes(),
                               layout);
    }
  });
}

inline bool same(const Tensor& a, const Tensor& b) {
  if (a.sizes() != b.sizes() || is_dense(a) != is_dense(b)) return false;
  if (is_dense(a)) return ((a == b) | (a.isnan() & b.isnan())).all().item<bool>();
  const Tensor first = a.to_sparse().coalesce();
  const Tensor second = b.to_sparse().coalesce();
  return first.indices().equal(second.indices()) && same(first.values(), second.values());
}

/// `tensor` is sound, and comes back from a file at `path` as it went in.
inline void check_tensor(const Tensor& tensor, const std::filesystem::path& path) {
  check_sound(tensor);
  without_errors([&] {
    io::save(tensor, path);
    require(same(io::load(path), tensor), "what was read reads the same after it is written");
  });
}

inline void check_edges(const EdgeList& list) {
  const Tensor& index = list.edge_index;
  require(index.dim() == 2 && index.size(0) == 2, "an edge has two ends");
  require(((index >= 0) & (index < list.nodes)).all().item<bool>(), "each end is a node");
  require(!list.weights.defined() || list.weights.numel() == index.size(1), "a weight an edge");
  require(list.names.empty() || std::ssize(list.names) == list.nodes, "a name a node");
  require(std::set(list.names.begin(), list.names.end()).size() == list.names.size(),
          "names differ");
  if (!list.ids.defined()) return;
  require(list.ids.numel() == list.nodes, "an id a node");
  require((list.ids.slice(0, 1) > list.ids.slice(0, 0, -1)).all().item<bool>(), "ids ascend");
}

inline void check_samples(const Libsvm& samples) {
  check_sound(samples.features);
  check_sound(samples.labels);
  const int64_t count = samples.features.size(0);
  require(samples.labels.size(0) == count, "a label a sample");
  require(!samples.queries.defined() || samples.queries.numel() == count, "a query a sample");
}

}  // namespace lacuna::io
