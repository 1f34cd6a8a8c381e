#pragma once

#include "lacuna/core/tensor.h"

// Defined in <dlpack/dlpack.h>, which only a program that looks inside needs.
struct DLManagedTensor;
struct DLManagedTensorVersioned;

// Both directions share memory and cost O(1). Autograd does not see the other library's writes. On
// a GPU, the caller orders the two libraries' streams.
//
// In a bool tensor, any byte but 0 is true.

namespace lacuna {

/// Lends a dense tensor's elements, on any device and with any strides, until the consumer calls
/// the result's deleter. Lend a sparse tensor in parts, such as `values()` and `col_indices()`.
DLManagedTensorVersioned* toDLPackVersioned(const Tensor& tensor);

/// A tensor on `source`'s memory, which calls its deleter once the last alias is gone. After an
/// error, as for a negative stride or a dtype that lacuna lacks, `source` is still the caller's.
/// A read-only array is copied.
Tensor fromDLPackVersioned(DLManagedTensorVersioned* source);

// The same with the struct from before DLPack 1.0, which cannot say whether it may be written.
DLManagedTensor* toDLPack(const Tensor& tensor);
Tensor fromDLPack(DLManagedTensor* source);

}  // namespace lacuna
