#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "io/archive.h"
#include "io/npy.h"
#include "lacuna/core/ordered_dict.h"

// A `.npz` file is a zip archive of `.npy` files. An array's name is its member's, less ".npy".

namespace lacuna::io {

class NpzReader {
 public:
  explicit NpzReader(std::string_view bytes);

  std::vector<std::string> names() const { return members_.keys(); }
  bool contains(const std::string& name) const { return members_.contains(name); }
  /// Unpacks several arrays at once on several threads.
  std::vector<Tensor> arrays(const std::vector<std::string>& names) const;
  Tensor array(const std::string& name) const { return arrays({name})[0]; }
  /// An array that holds one short word in ASCII, as bytes or as a string.
  std::string word(const std::string& name) const;

 private:
  void read(const ZipReader& archive, const std::string& name,
            FunctionRef<void(ByteStream)> use) const;

  std::string_view bytes_;
  ZipReader archive_;
  OrderedDict<std::string, size_t> members_;
};

using NpyImages = std::vector<std::pair<std::string, NpyImage>>;
void write_npz_images(const NpyImages& images, const std::filesystem::path& path, bool compress);

}  // namespace lacuna::io
