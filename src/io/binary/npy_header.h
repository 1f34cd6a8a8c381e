#pragma once

#include <bit>
#include <string>

#include "lacuna/core/dim_vector.h"
#include "lacuna/core/scalar_type.h"
#include "support/function_ref.h"

namespace lacuna::io {

/// Bytes that are read once, from the front: those of a file, or of a member of an archive.
struct ByteStream {
  size_t left;
  /// Takes so many bytes, which must be left, to the given place.
  FunctionRef<void(char*, size_t)> copy;

  void take(void* out, size_t count) {
    left -= count;
    copy(static_cast<char*>(out), count);
  }
};

/// What a `.npy` file says about its array.
struct NpyHeader {
  /// If `is_wide_unsigned`, the signed dtype of the same width.
  ScalarType dtype = kBool;
  bool is_wide_unsigned = false;
  std::endian byte_order = std::endian::native;
  bool is_fortran_order = false;
  DimVector sizes;
};

/// Leaves `bytes` at the elements.
NpyHeader read_npy_header(ByteStream& bytes);

/// NumPy's code, such as "<f4", for any dtype but bfloat16.
std::string npy_code(ScalarType dtype);
std::string write_npy_header(const std::string& code, IntArrayRef sizes);

}  // namespace lacuna::io
