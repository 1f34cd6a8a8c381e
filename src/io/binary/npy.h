#pragma once

#include <string>
#include <string_view>

#include "io/binary/npy_header.h"
#include "lacuna/core/tensor.h"

// What `.npz` and safetensors files share with `.npy`.

namespace lacuna::io {

Tensor read_npy_stream(ByteStream bytes);

/// The unsigned numbers that have the same `bits`, in a signed dtype that holds them.
Tensor widen_unsigned(const Tensor& bits);
/// The bytes of `tensor` as `dtype`: contiguous, and on the CPU.
Tensor elements_to_save(const Tensor& tensor, ScalarType dtype);

/// The bytes of a `.npy` file, in two parts so that the elements need no copy.
struct NpyImage {
  std::string header;
  /// Contiguous, and on the CPU.
  Tensor elements;

  std::string_view body() const {
    return {static_cast<const char*>(elements.data_ptr()),
            static_cast<size_t>(elements.numel() * elements.element_size())};
  }
};

NpyImage npy_image(const Tensor& tensor);

}  // namespace lacuna::io
