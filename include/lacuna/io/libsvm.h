#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "lacuna/core/option.h"
#include "lacuna/core/tensor.h"

namespace lacuna::io {

struct LibsvmOptions {
  /// By default the highest that occurs. Give a test set the number of its training set.
  LACUNA_OPTION(std::optional<int64_t>, features);
  /// LIBSVM counts features from 1, and scikit-learn's writer from 0. By default they count from
  /// 0 if scikit-learn's comment says so.
  LACUNA_OPTION(std::optional<bool>, zero_based);
  /// Each line starts with any number of classes from 0, such as `2,17`.
  LACUNA_OPTION(bool, multilabel) = false;
};

struct Libsvm {
  /// CSR float64 [samples, features].
  Tensor features;
  /// float64 [samples], or with `multilabel` COO float64 ones [samples, classes].
  Tensor labels;
  /// int64 [samples] from `qid:`; undefined if there are none.
  Tensor queries;
};

/// Reads lines of `label index:value index:value ...`, plain or compressed, on all threads. The
/// indices of a line must ascend.
Libsvm load_libsvm(const std::filesystem::path& path, const LibsvmOptions& options = {});

}  // namespace lacuna::io
