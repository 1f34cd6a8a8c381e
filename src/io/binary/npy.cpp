// The elements of a .npy file.

#include "io/binary/npy.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <limits>

#include "io/files/atomic_file.h"
#include "io/formats.h"
#include "lacuna/ops/factories.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

void check_length(const NpyHeader& header, size_t found) {
  auto needed = static_cast<int64_t>(elementSize(header.dtype));
  for (const int64_t size : header.sizes) {
    LACUNA_REQUIRE(size == 0 || needed <= std::numeric_limits<int64_t>::max() / size,
                   "the header declares sizes {}, which take more bytes than int64 can count.",
                   header.sizes);
    needed *= size;
  }
  LACUNA_REQUIRE(
      found == static_cast<size_t>(needed),
      "the header declares {} of sizes {}, which takes {} bytes, but {} follow. {}", header.dtype,
      header.sizes, needed, found,
      found < static_cast<size_t>(needed) ? "The file is truncated." : "Save one array per file.");
}

Tensor read_elements(ByteStream& bytes, const NpyHeader& header, IntArrayRef sizes) {
  Tensor result = empty(sizes, header.dtype);
  auto* const first = static_cast<char*>(result.data_ptr());
  char* const last = first + bytes.left;
  bytes.take(first, bytes.left);
  if (header.dtype == kBool) {
    // NumPy takes any nonzero byte for true, while a C++ bool must hold 0 or 1.
    std::transform(first, last, first, [](char byte) { return byte != 0; });
  } else if (header.byte_order != std::endian::native) {
    visit_dtype(header.dtype, [&](auto element) {
      for (char* at = first; at != last; at += sizeof(element))
        std::reverse(at, at + sizeof(element));
    });
  }
  return result;
}

Tensor read_array(ByteStream& bytes, const NpyHeader& header) {
  if (!header.is_fortran_order) return read_elements(bytes, header, header.sizes);
  // Fortran order is row-major order with the dims reversed.
  DimVector reversed_dims;
  DimVector reversed_sizes;
  for (size_t dim = header.sizes.size(); dim-- > 0;) {
    reversed_dims.push_back(static_cast<int64_t>(dim));
    reversed_sizes.push_back(header.sizes[dim]);
  }
  return read_elements(bytes, header, reversed_sizes).permute(reversed_dims).contiguous();
}

}  // namespace

Tensor widen_unsigned(const Tensor& bits) {
  if (bits.dtype() == kInt64) {
    LACUNA_REQUIRE((bits >= 0).all().item<bool>(),
                   "the uint64 array holds numbers beyond int64. Save its view as int64.");
    return bits;
  }
  const Tensor wide = bits.to(bits.dtype() == kInt16 ? kInt32 : kInt64);
  return where(wide < 0, wide + (int64_t{1} << (8 * bits.element_size())), wide);
}

Tensor read_npy_stream(ByteStream bytes) {
  const NpyHeader header = read_npy_header(bytes);
  check_length(header, bytes.left);
  const Tensor array = read_array(bytes, header);
  return header.is_wide_unsigned ? widen_unsigned(array) : array;
}

Tensor read_npy(const InputFile& file) {
  FileStream stream(file);
  return read_npy_stream({file.size(), [&](char* out, size_t count) { stream.read(out, count); }});
}

Tensor elements_to_save(const Tensor& tensor, ScalarType dtype) {
  const Tensor elements = tensor.detach().to(kCPU, dtype);
  // Memory from elsewhere may hold true as any byte but 0, which not every reader takes.
  return (dtype == kBool ? elements.to(kUInt8) : elements).contiguous();
}

NpyImage npy_image(const Tensor& tensor) {
  LACUNA_REQUIRE(tensor.layout() == kStrided,
                 "NumPy's arrays are dense. Save a sparse tensor as .npz or .mtx.");
  const ScalarType dtype = tensor.dtype() == kBFloat16 ? kFloat32 : tensor.dtype();
  return {write_npy_header(npy_code(dtype), tensor.sizes()), elements_to_save(tensor, dtype)};
}

void write_npy(const Tensor& tensor, const std::filesystem::path& path) {
  const NpyImage image = npy_image(tensor);
  AtomicFile file(path);
  file.write(image.header);
  file.write(image.body());
  file.commit();
}

}  // namespace lacuna::io
