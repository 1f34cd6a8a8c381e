#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "io/files/input_file.h"
#include "lacuna/io.h"

namespace lacuna::io {

struct SafetensorsHeader {
  struct Entry {
    std::string name;
    ScalarType dtype;
    std::vector<int64_t> sizes;
    /// The range of its bytes, counted from the end of the header.
    uint64_t begin;
    uint64_t end;
    /// Then `dtype` is the signed one of the same width.
    bool is_wide_unsigned = false;
  };

  std::vector<Entry> entries;
  Metadata metadata;
  /// Where it ends in a file that was read.
  size_t end = 0;
};

/// Raises unless the entries tile the rest of the file.
SafetensorsHeader read_safetensors_header(const InputFile& file);
std::string write_safetensors_header(const SafetensorsHeader& header);

}  // namespace lacuna::io
