#include <unistd.h>

#include <iterator>

#include "harness/fixture.h"
#include "io/file_fixture.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;

class SafetensorsFile : public FileFixture {
 protected:
  fs::path path() const { return folder() / "a.safetensors"; }

  Safetensors load_bytes(const std::string& header, const std::string& data) const {
    const uint64_t length = header.size();
    return load_safetensors(
        write("b", std::string(reinterpret_cast<const char*>(&length), 8) + header + data));
  }
  ptrdiff_t files() const { return std::distance(fs::directory_iterator(folder()), {}); }
};

TEST_F(SafetensorsFile, ReadsUnalignedDataAndAnyTrueByte) {
  const Safetensors file = load_bytes(
      R"({"w":{"dtype":"F32","shape":[1,2],"data_offsets":[3,11]},"__metadata__":{"a":"b"},)"
      R"("m":{"dtype":"BOOL","shape":[3],"data_offsets":[0,3]}})",
      "\0\1\7\0\0\x80\x3f\0\0\0\xc0"s);

  EXPECT_TRUE(equal(file.tensors["w"], tensor({{1.0, -2.0}})));
  EXPECT_EQ(elements_of<uint8_t>(file.tensors["m"].to(kUInt8)), (std::vector<uint8_t>{0, 1, 1}));
  EXPECT_EQ(file.metadata, (Metadata{{"a", "b"}}));
}

TEST_F(SafetensorsFile, WidensUnsignedIntegers) {
  const auto read_as = [&](const std::string& dtype, int count, const std::string& bytes) {
    return load_bytes(R"({"a":{"dtype":")" + dtype + R"(","shape":[)" + std::to_string(count) +
                          R"(],"data_offsets":[0,8]}})",
                      bytes)
        .tensors["a"];
  };
  const std::string bytes = "\xFF\xFF\xFF\xFF\1\0\0\0"s;

  EXPECT_EQ(elements_of<int32_t>(read_as("U16", 4, bytes)), (std::vector{65535, 65535, 1, 0}));
  EXPECT_EQ(elements_of<int64_t>(read_as("U32", 2, bytes)), (std::vector<int64_t>{4294967295, 1}));
  EXPECT_EQ(read_as("U64", 1, bytes).item<int64_t>(), 8589934591);
  EXPECT_RAISES(read_as("U64", 1, std::string(8, '\xFF')), "\"a\"", "beyond int64");
}

TEST_F(SafetensorsFile, JoinsTheShardsOfAnIndex) {
  const nn::Linear layer(2, 1);
  save_safetensors({{"weight", tensor({{1.0, 2.0}})}}, folder() / "1.safetensors", {{"a", "b"}});
  save_safetensors({{"bias", tensor({3.0})}}, folder() / "2.safetensors");
  const auto index = [&](const std::string& more) {
    return write(
        "model.safetensors.index.json",
        R"({"metadata":{"total_size":12},"weight_map":{"weight":"1.safetensors",)" + more + "}}");
  };

  const Safetensors whole = load_safetensors(index(R"("bias":"2.safetensors")"));
  lacuna::load(layer, index(R"("bias":"2.safetensors")"));

  EXPECT_THAT(whole.tensors.keys(), ::testing::ElementsAre("bias", "weight"));
  EXPECT_EQ(whole.metadata, (Metadata{{"a", "b"}}));
  EXPECT_EQ(layer->forward(ones({1, 2})).item<float>(), 6);
  EXPECT_RAISES(load_safetensors(index(R"("bias":"1.safetensors")")), "lacks \"bias\"");
  EXPECT_RAISES(load_safetensors(index(R"("b":"2.safetensors")")), "holds \"bias\"");
  EXPECT_RAISES(load_safetensors(index(R"("bias":"3")")), "shard \"3\"", "No such file");
  EXPECT_RAISES(load_safetensors(index(R"("bias":"../2")")), "beside the index");
  EXPECT_RAISES(load_safetensors(index(R"("bias":2)")), "no index of shards");
}

TEST_F(SafetensorsFile, KeepsEveryDtypeShapeAndName) {
  NamedTensors tensors = {
      {"", tensor(2.5)}, {"\"\\\n\0é"s, zeros({0, 3})}, {"007", ones(1).expand(4)}};
  for (const ScalarType dtype :
       {kBool, kUInt8, kInt8, kInt16, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64})
    tensors.insert(toString(dtype), arange(15).view({3, 5}).to(dtype).t());
  const Metadata metadata = {{"1", "{\"x\": null}"}};

  save_safetensors(tensors, path(), metadata);
  const Safetensors file = load_safetensors(path());

  EXPECT_EQ(file.tensors.size(), tensors.size());
  EXPECT_EQ(file.metadata, metadata);
  for (const auto& item : tensors) {
    EXPECT_EQ(file.tensors[item.key()].dtype(), item->dtype());
    EXPECT_TRUE(equal(file.tensors[item.key()], *item)) << item.key();
  }
}

TEST_F(SafetensorsFile, KeepsSparseTensorsAsTheyAreStored) {
  const Tensor batch = randn({2, 4, 6}) * (rand({2, 4, 6}) < 0.4);
  const std::vector<Tensor> all = {
      batch.to_sparse(),
      batch.to_sparse(2),
      batch[0].to_sparse().t(),
      batch.to_sparse_csr(),
      batch.to_sparse_csr(1),
      batch[0].to_sparse_csc(),
      batch.to_sparse_bsr({2, 3}),
      batch[0].to_sparse_bsc({2, 3}),
      zeros({2, 2}, kSparseCsr),
      sparse_coo_tensor(tensor({{5, 0, 5}}), tensor({1, 0, 3}), {int64_t{1} << 40})};

  for (const Tensor& saved : all) {
    save_safetensors({{"a", saved}}, path());
    const Tensor loaded = load(path());

    EXPECT_EQ(loaded.layout(), saved.layout());
    EXPECT_EQ(loaded.is_coalesced(), saved.is_coalesced());
    EXPECT_TRUE(equal(loaded._values(), saved._values()));
    EXPECT_TRUE(equal(loaded, saved));
  }
}

TEST_F(SafetensorsFile, RefusesAFalseHeaderBeforeAllocating) {
  const auto entry = [](const std::string& name, const std::string& shape,
                        const std::string& range) {
    return '"' + name + R"(":{"dtype":"U8","shape":[)" + shape + R"(],"data_offsets":[)" + range +
           "]}";
  };
  const auto read = [&](const std::string& entries) { load_bytes("{" + entries + "}", "1234"); };

  const size_t bytes = test::peak_bytes(kCPU, [&] {
    EXPECT_RAISES(read(entry("a", "1000000000000", "0,1000000000000")), "\"a\"", "truncated");
    EXPECT_RAISES(read(entry("a", "1000000000000", "0,4")), "\"a\"", "is given 4");
    EXPECT_RAISES(read(entry("a", "4294967296,4294967296", "0,0")), "\"a\"", "int64");
    EXPECT_RAISES(read(entry("a", "-4", "0,4")), "\"a\"", "shape");
    EXPECT_RAISES(read(entry("a", "4", "0,4") + "," + entry("b", "3", "1,4")), "\"b\"",
                  "starts at");
    EXPECT_RAISES(read(entry("a", "3", "0,3")), "no tensor");
    EXPECT_RAISES(read(R"("a":{"dtype":"C64"})"), "C64");
    EXPECT_RAISES(read(R"("a":7)"), "\"a\"", "dtype");
    EXPECT_RAISES(read(R"("__metadata__":{"a":1})"), "metadata");
    EXPECT_RAISES(read("\"a"), "JSON");
    EXPECT_RAISES(read(R"("a":[[[]]])"), "JSON object of tensors");
    EXPECT_RAISES(read(R"("a":{"b":{}})"), "JSON object of tensors");
    EXPECT_RAISES(load_safetensors(write("c", "\0\0\0\0\0\0\0\1{}"s)), "claims");
    EXPECT_RAISES(load_safetensors(write("c", "PK\3\4 and so on")), "torch.save");
  });

  EXPECT_EQ(bytes, 0U);
}

TEST_F(SafetensorsFile, TheSizesOfEmptyPartsCostNoMemory) {
  constexpr int64_t kLarge = 40'000;
  // The key that gives the layout is reserved, so a stand-in is saved and then overwritten.
  const auto load_parts = [&](const std::string& layout, const NamedTensors& parts) {
    save_safetensors(parts, path(), {{"Xacuna.layout:w", layout}});
    std::string bytes = read(path());
    bytes[bytes.find("Xacuna")] = 'l';
    return load(write("b.safetensors", bytes));
  };
  const auto load_blocks = [&](IntArrayRef sizes, const Tensor& values) {
    return load_parts("bsr", {{"w:sizes", tensor(sizes)},
                              {"w:offsets", tensor({int64_t{0}, values.size(0)})},
                              {"w:indices", zeros(values.size(0), kInt64)},
                              {"w:values", values}});
  };
  const NamedTensors without_dims = {{"w:sizes", zeros(1, kInt64)},
                                     {"w:indices", empty({0, kLarge * kLarge}, kInt64)},
                                     {"w:values", empty({kLarge * kLarge, 0})}};

  const size_t bytes = test::peak_bytes(kCPU, [&] {
    EXPECT_EQ(load_blocks({kLarge, kLarge}, empty({0, kLarge, kLarge}))._nnz(), 0);
    EXPECT_RAISES(load_blocks({kLarge, kLarge, 0}, empty({1, kLarge, kLarge, 0})), "hold nothing");
    EXPECT_RAISES(load_parts("coo", without_dims), "claims 1600000000 entries");
  });

  EXPECT_LT(bytes, 10'000U);
}

TEST_F(SafetensorsFile, RefusesEveryTruncation) {
  save_safetensors({{"a", eye(2, kSparseCsr)}}, path());

  for (uintmax_t size = fs::file_size(path()); size-- > 0;) {
    fs::resize_file(path(), size);
    EXPECT_RAISES(load_safetensors(path()), "a.safetensors");
  }
}

TEST_F(SafetensorsFile, RefusesNamesThatItCannotKeep) {
  EXPECT_RAISES(save_safetensors({{"__metadata__", ones(1)}}, path()), "__metadata__");
  EXPECT_RAISES(save_safetensors({{"\xff", ones(1)}}, path()), "UTF-8");
  EXPECT_RAISES(save_safetensors({{"a", eye(2, kSparse)}, {"a:values", ones(1)}}, path()),
                "a:values");
  EXPECT_RAISES(save_safetensors({{"a", Tensor()}}, path()), "\"a\"", "undefined");
  EXPECT_RAISES(save_safetensors({}, folder()), "folder");
  EXPECT_RAISES(save_safetensors({}, folder() / "absent" / "a"), "absent", "No such file");
  EXPECT_EQ(files(), 0);
}

TEST_F(SafetensorsFile, ReplacingKeepsLinksAndPermissions) {
  save_safetensors({{"a", ones(2)}}, path());
  fs::permissions(path(), fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink(path(), folder() / "link");

  save_safetensors({{"a", zeros(3)}}, folder() / "link");

  EXPECT_TRUE(equal(load(path()), zeros(3)));
  EXPECT_EQ(fs::status(path()).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  EXPECT_EQ(files(), 2);
}

TEST_F(SafetensorsFile, ALinkIsFollowedToAFileThatIsNotThereYet) {
  fs::create_symlink(path().filename(), folder() / "link");
  fs::create_symlink("loop", folder() / "loop");

  save_safetensors({{"a", ones(2)}}, folder() / "link");

  EXPECT_TRUE(fs::is_symlink(folder() / "link"));
  EXPECT_TRUE(equal(load(path()), ones(2)));
  EXPECT_RAISES(save_safetensors({}, folder() / "loop"), "symbolic links");
}

TEST_F(SafetensorsFile, AWriteProtectedFileIsKept) {
  save_safetensors({{"a", ones(2)}}, path());
  fs::permissions(path(), fs::perms::owner_read);
  fs::permissions(folder(), fs::perms::all);
  // Root may write to any file.
  constexpr uid_t kNobody = 65534;
  const uid_t user = geteuid();
  if (user == 0 && seteuid(kNobody) != 0) GTEST_SKIP() << "there is no user but root";

  EXPECT_RAISES(save_safetensors({{"a", zeros(3)}}, path()), "Permission denied");

  ASSERT_EQ(seteuid(user), 0);
  EXPECT_TRUE(equal(load(path()), ones(2)));
}

}  // namespace
}  // namespace lacuna::io
