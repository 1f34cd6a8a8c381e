#pragma once

#include <string>
#include <string_view>

#include "io/npy_header.h"
#include "lacuna/core/tensor.h"

// What `.npz` files share with `.npy`.

namespace lacuna::io {

Tensor read_npy_stream(ByteStream bytes);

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
