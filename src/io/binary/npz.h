#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "io/binary/npy.h"
#include "io/files/archive.h"
#include "lacuna/core/ordered_dict.h"

// A `.npz` file is a zip archive of `.npy` files. An array's name is its member's, less ".npy".

namespace lacuna::io {

class NpzReader {
 public:
  explicit NpzReader(const InputFile& file);

  std::vector<std::string> names() const { return members_.keys(); }
  bool contains(const std::string& name) const { return members_.contains(name); }
  /// Unpacks several different arrays at once, on several threads.
  std::vector<Tensor> arrays(const std::vector<std::string>& names) const;
  Tensor array(const std::string& name) const { return arrays({name})[0]; }
  /// An array that holds one short word in ASCII, as bytes or as a string.
  std::string word(const std::string& name) const;

 private:
  struct Member {
    /// Among all the files of the archive.
    size_t position;
    size_t size;
    /// Small arrays are unpacked as they are listed, since finding them again would cost more.
    std::optional<std::string> bytes;
  };

  /// Calls `use(i, bytes)` for each of `names`, which must take all the bytes. Their number is safe
  /// to allocate: it is near what the file takes, or else has been counted.
  void read(const std::vector<std::string>& names, FunctionRef<void(size_t, ByteStream)> use) const;
  void unpack(const std::vector<std::string>& names,
              FunctionRef<void(size_t, ByteStream)> use) const;

  const InputFile& file_;
  OrderedDict<std::string, Member> members_;
  size_t claimed_bytes_ = 0;
};

using NpyImages = std::vector<std::pair<std::string, NpyImage>>;
void write_npz_images(const NpyImages& images, const std::filesystem::path& path, bool compress);

}  // namespace lacuna::io
