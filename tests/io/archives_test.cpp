// Files that are compressed, or lie in archives.

#include <archive.h>
#include <archive_entry.h>

#include <map>

#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "io/files/archive.h"
#include "io/files/gzip.h"

namespace lacuna::io {
namespace {

using ::testing::ElementsAre;

class Archives : public FileFixture {
 protected:
  using Members = std::map<std::string, std::string>;
  static constexpr const char* kMatrix = "%%MatrixMarket vector array real general\n2\n7\n8\n";

  /// `format` and `filter` are libarchive's names.
  std::filesystem::path pack(const std::string& name, const char* format, const char* filter,
                             const Members& members) const {
    const std::filesystem::path path = folder() / name;
    ::archive* const out = archive_write_new();
    archive_write_set_format_by_name(out, format);
    if (filter != nullptr) archive_write_add_filter_by_name(out, filter);
    EXPECT_EQ(archive_write_open_filename(out, path.c_str()), ARCHIVE_OK);
    for (const auto& [member, bytes] : members) {
      archive_entry* const entry = archive_entry_new();
      archive_entry_set_pathname(entry, member.c_str());
      archive_entry_set_mode(entry, (member.ends_with('/') ? AE_IFDIR : AE_IFREG) | 0755);
      archive_entry_set_size(entry, std::ssize(bytes));
      archive_write_header(out, entry);
      archive_write_data(out, bytes.data(), bytes.size());
      archive_entry_free(entry);
    }
    EXPECT_EQ(archive_write_free(out), ARCHIVE_OK);
    return path;
  }

  std::vector<std::filesystem::path> in_every_archive(const Members& members) const {
    return {pack("a.zip", "zip", nullptr, members),    pack("a.tar", "paxr", nullptr, members),
            pack("a.tgz", "paxr", "gzip", members),    pack("a.tar.gz", "gnutar", "gzip", members),
            pack("a.tar.xz", "paxr", "xz", members),   pack("a.TAR.BZ2", "paxr", "bzip2", members),
            pack("a.tar.zst", "paxr", "zstd", members)};
  }
};

TEST_F(Archives, EveryCompressionServesEveryFormatAndShowsTruncation) {
  save(arange(30'000).view({-1, 2}), folder() / "a.npy");
  save(arange(30'000).view({-1, 2}), folder() / "a.mtx");
  const std::map<std::string, const char*> filters = {
      {".gz", "gzip"}, {".bz2", "bzip2"}, {".xz", "xz"}, {".zst", "zstd"}};

  for (const auto& [extension, filter] : filters) {
    for (const std::string name : {"a.npy", "a.mtx"}) {
      const auto path = pack(name + extension, "raw", filter, {{"a", read(folder() / name)}});
      EXPECT_TRUE(equal(load(path), arange(30'000).view({-1, 2}))) << path;
    }
    const std::string whole = read(pack("b" + extension, "raw", filter, {{"b", "1 2\n3 4\n"}}));
    EXPECT_EQ(load_edge_list(folder() / ("b" + extension)).nodes, 5);
    for (size_t length = 1; length < whole.size(); ++length)
      EXPECT_RAISES(load_edge_list(write("b" + extension, whole.substr(0, length))), extension);
  }
}

TEST_F(Archives, StandForTheirOnlyDataOrTheMatrixOfTheirName) {
  for (const auto& path : in_every_archive({{"x/", ""},
                                            {"x/README.x", "1 1"},
                                            {"x/meta.x", "1 1"},
                                            {"__MACOSX/x/._out.x", "1 1"},
                                            {"x/out.x", "5 7\n"}}))
    EXPECT_THAT(elements_of<int64_t>(load_edge_list(path).edge_index), ElementsAre(5, 7)) << path;
  for (const auto& path : in_every_archive({{"a/a.mtx", kMatrix}, {"a/a_b.mtx", "other"}}))
    EXPECT_THAT(elements_of(load(path)), ElementsAre(7, 8)) << path;
}

TEST_F(Archives, TakeAPathThatGoesOnInside) {
  for (const auto& path : in_every_archive(
           {{"./a.csv", "1,1\n"}, {"./raw/edge.csv.gz", gzip("5,7\n")}, {"./m.mtx", kMatrix}})) {
    EXPECT_EQ(load_edge_list(path / "raw/edge.csv.gz").nodes, 8);
    EXPECT_THAT(elements_of(load(path / "m.mtx")), ElementsAre(7, 8));
    EXPECT_RAISES(load_edge_list(path), "no single file", "raw/edge.csv.gz", "m.mtx");
    EXPECT_RAISES(load(path / "absent.mtx"), "no single file");
  }
}

TEST_F(Archives, MayHoldPlainTextUnderTheirOwnName) {
  // So does the one that pandas writes.
  EXPECT_EQ(load_edge_list(pack("a.tar.gz", "paxr", "gzip", {{"a.tar.gz", "5,7\n"}})).nodes, 8);
}

TEST_F(Archives, AreNotMadeByANameAlone) {
  for (const char* name : {"model.pth.tar", "model.zip", "model.gz", "model.xz"}) {
    save_safetensors({{"a", ones(200)}}, folder() / name);
    EXPECT_TRUE(equal(load_safetensors(folder() / name).tensors["a"], ones(200))) << name;
    save_npz({{"a", ones(2)}, {"b", ones(3)}}, folder() / name);
    EXPECT_THAT(load_npz(folder() / name).keys(), ElementsAre("a", "b")) << name;
  }
}

TEST_F(Archives, HaveTheirChecksumsVerified) {
  std::string tar =
      read(pack("a.tgz", "paxr", "gzip", {{"a", "5 7\n"}, {"b", std::string(1 << 18, 'b')}}));
  tar[tar.size() - 5] ^= 1;
  write_zip({{"a", {"5 7\n", ""}}}, folder() / "a.zip", false);
  std::string zip = read(folder() / "a.zip");
  zip[zip.find("5 7")] = '6';

  EXPECT_RAISES(load_edge_list(write("a.tgz", tar) / "a"), "damaged");
  EXPECT_RAISES(load_edge_list(write("a.zip", zip)), "CRC");
}

}  // namespace
}  // namespace lacuna::io
