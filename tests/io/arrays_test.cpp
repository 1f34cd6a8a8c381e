// Arrays that other libraries hold: in .npz files, and in memory through DLPack.

#include <cstring>

#include "harness/fixture.h"
#include "io/binary/dlpack_versioned.h"
#include "io/binary/npz.h"
#include "io/file_fixture.h"
#include "lacuna/dlpack.h"

namespace lacuna::io {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

class Npz : public FileFixture {
 protected:
  std::filesystem::path path() const { return folder() / "a.npz"; }

  /// Writes `arrays` as SciPy would, with its `format` as an array of dtype `code`.
  Tensor load_scipy(const std::string& format, const NamedTensors& arrays,
                    const std::string& code = "|S3") const {
    NpyImages images = {{"format", {write_npy_header(code, {}) + format, empty(0)}}};
    for (const auto& item : arrays) images.emplace_back(item.key(), npy_image(*item));
    write_npz_images(images, path(), false);
    return load(path());
  }

  /// Overwrites a field in the archive's directory entry for its last member, or after another
  /// `mark`.
  void falsify(size_t offset, uint32_t value, const char* mark = "PK\1\2") const {
    std::string bytes = read(path());
    std::memcpy(&bytes[bytes.rfind(mark) + offset], &value, sizeof(value));
    write("a.npz", bytes);
  }
  static constexpr size_t kChecksum = 16, kSize = 24, kSizeInLocalHeader = 22;
};

TEST_F(Npz, KeepsNamesAndTheirOrder) {
  for (const bool compress : {false, true}) {
    save_npz({{"zé/x", zeros(99999)}, {"a", tensor(7)}}, path(), SaveOptions().compress(compress));
    const NamedTensors all = load_npz(path());

    EXPECT_THAT(all.keys(), ElementsAre("zé/x", "a"));
    EXPECT_TRUE(equal(all["zé/x"], zeros(99999)));
    EXPECT_EQ(std::filesystem::file_size(path()) < 99999, compress);
  }
  EXPECT_THAT(load_npz(path(), {"a", "zé/x", "a"}).keys(), ElementsAre("a", "zé/x"));
  for (const char* name : {"\xFF", "a\\b"})
    EXPECT_RAISES(save_npz({{name, ones(1)}}, path()), "UTF-8, without a backslash");
  EXPECT_RAISES(load_npz(path(), {"b"}), "no array \"b\"", "zé/x, a");
  EXPECT_RAISES(load(path()), "2 arrays", "io::load_npz");
}

TEST_F(Npz, KeepsSciPysLayouts) {
  const Tensor a = (arange(24.0) % 3).view({4, 6});

  for (const Tensor& saved :
       {a.to_sparse(), a.to_sparse_csr(), a.to_sparse_csc(), a.to_sparse_bsr({2, 3}),
        a[0].to_sparse(), a.view({2, 2, 6}).to_sparse()}) {
    save(saved, path());
    const Tensor loaded = load(path());

    EXPECT_EQ(loaded.layout(), saved.layout());
    EXPECT_TRUE(equal(loaded, saved));
  }
}

TEST_F(Npz, SortsLinesSumsDuplicatesAndDropsSpareRoom) {
  const NamedTensors lines = {{"shape", tensor({2, 2})},
                              {"indptr", tensor({0, 3, 3})},
                              {"indices", tensor({1, 0, 1, 9})},
                              {"data", tensor({1, 2, 4, 8})}};
  const NamedTensors blocks = {{"shape", tensor({1, 4})},
                               {"indptr", tensor({0, 2})},
                               {"indices", tensor({1, 0})},
                               {"data", tensor({1, 2, 3, 4}).view({2, 1, 2})}};

  EXPECT_THAT(elements_of<int64_t>(load_scipy("csr", lines)), ElementsAre(2, 5, 0, 0));
  EXPECT_THAT(elements_of<int64_t>(load_scipy("c\0\0\0s\0\0\0c\0\0\0"s, lines, "<U3")),
              ElementsAre(2, 0, 5, 0));
  EXPECT_THAT(elements_of<int64_t>(load_scipy("bsr", blocks)), ElementsAre(3, 4, 1, 2));
}

TEST_F(Npz, ReadsDiagonalsWithoutTheirPadding) {
  const Tensor a = load_scipy("dia", {{"shape", tensor({2, 3})},
                                      {"offsets", tensor({1, -1})},
                                      {"data", tensor({{1, 0, 3, 4}, {5, 6, 7, 8}})}});

  EXPECT_EQ(a._nnz(), 2);
  EXPECT_THAT(elements_of<int64_t>(a), ElementsAre(0, 0, 0, 5, 0, 3));
}

TEST_F(Npz, RefusesPartsThatDoNotFit) {
  const auto csr = [&](const Tensor& offsets, const Tensor& indices) {
    return load_scipy(
        "csr",
        {{"shape", tensor({2, 2})}, {"indptr", offsets}, {"indices", indices}, {"data", ones(2)}});
  };

  EXPECT_RAISES(csr(tensor({0, 9, 2}), tensor({1, 0})), "offsets must ascend");
  EXPECT_RAISES(csr(tensor({0, 1, 2}), tensor({0, 2})), "is 2");
  EXPECT_RAISES(csr(tensor({0, 1, 2}), ones(2)), "\"indices\"", "integers");
  EXPECT_RAISES(load_scipy("lil", {{"shape", tensor({2, 2})}}), "\"lil\"");
  EXPECT_RAISES(load_scipy("coo", {{"shape", tensor({2, 2})}}), "no array");
}

TEST_F(Npz, RefusesDamage) {
  save(arange(9), path());
  const std::string whole = read(path());

  falsify(kChecksum, 0);
  EXPECT_RAISES(load(path()), "\"arr_0\"", "CRC");
  for (size_t length = 1; length < whole.size(); ++length)
    EXPECT_RAISES(load(write("a.npz", whole.substr(0, length))), "truncated");
}

TEST_F(Npz, RefusesFalseSizesBeforeAllocating) {
  // The array's header and the archive's directory tell the same lie.
  const size_t bytes = test::peak_bytes(kCPU, [&] {
    for (const int64_t claim : {100'000, 2'000'000'000}) {
      const std::string header = write_npy_header("|u1", {claim});
      write_zip({{"a.npy", {header, ""}}}, path(), true);
      falsify(kSize, header.size() + claim);
      falsify(kSizeInLocalHeader, header.size() + claim, "PK\3\4");
      EXPECT_RAISES(load(path()), "\"a\"");
    }
  });

  EXPECT_EQ(bytes, 0U);
}

}  // namespace
}  // namespace lacuna::io

namespace lacuna::test {
namespace {

LACUNA_SUITE(DLPack, devices());

TEST_P(DLPack, LendsAViewForAsLongAsItIsNeeded) {
  const size_t before = memory_stats(device()).allocated;
  DLManagedTensor* const loan = toDLPack(leaf({{1, 2, 3}, {4, 5, 6}}).slice(1, 1).t());
  const DLTensor lent = loan->dl_tensor;

  EXPECT_EQ(lent.device.device_type, device().is_cuda() ? kDLCUDA : kDLCPU);
  EXPECT_EQ(std::tuple(lent.dtype.code, lent.dtype.bits), std::tuple(kDLFloat, 64));
  EXPECT_THAT(IntArrayRef(lent.strides, lent.ndim), testing::ElementsAre(1, 3));
  Tensor back = fromDLPack(loan);
  EXPECT_EQ(back.data_ptr(), lent.data);
  EXPECT_DENSE(back, {{2, 5}, {3, 6}});
  back.reset();
  EXPECT_EQ(memory_stats(device()).allocated, before);
}

TEST_P(DLPack, LendsAndBorrowsTheVersionedStruct) {
  const Tensor numbers = dense({1, 2});
  DLManagedTensorVersioned* const loan = toDLPackVersioned(numbers);

  EXPECT_EQ(loan->version.major, 1U);
  EXPECT_EQ(loan->flags, 0U);
  loan->version.major = 2;
  EXPECT_RAISES(fromDLPackVersioned(loan), "fromDLPackVersioned", "version 2");
  loan->version.major = 1;
  fromDLPackVersioned(loan).mul_(3);
  EXPECT_DENSE(numbers, {3, 6});
}

TEST(DLPackBorrowing, NeverWritesAReadOnlyArray) {
  std::array<int16_t, 2> numbers = {1, 2};
  int64_t size = 2;
  int deletions = 0;
  DLManagedTensorVersioned source = {
      {1, 3},
      &deletions,
      [](DLManagedTensorVersioned* self) { ++*static_cast<int*>(self->manager_ctx); },
      DLPACK_FLAG_BITMASK_READ_ONLY,
      {numbers.data(), {kDLCPU, 0}, 1, {kDLInt, 16, 1}, &size, nullptr, 0}};

  Tensor borrowed = fromDLPackVersioned(&source);
  EXPECT_EQ(borrowed.sum().item<int64_t>(), 3);
  borrowed.fill_(9);
  borrowed.reset();

  EXPECT_THAT(numbers, testing::ElementsAre(1, 2));
  EXPECT_EQ(deletions, 1);
}

TEST(DLPackBorrowing, CallsTheDeleterOnceAndNeverAfterAnError) {
  std::array<int16_t, 3> numbers = {1, 2, 3};
  int64_t size = 2;
  int64_t stride = -1;
  int deletions = 0;
  DLManagedTensor source = {
      {numbers.data(), {kDLCPU, 0}, 1, {kDLUInt, 16, 1}, &size, &stride, sizeof(int16_t)},
      &deletions,
      [](DLManagedTensor* self) { ++*static_cast<int*>(self->manager_ctx); }};

  EXPECT_RAISES(fromDLPack(&source), "fromDLPack", "16 bits");
  source.dl_tensor.dtype.code = kDLInt;
  EXPECT_RAISES(fromDLPack(&source), "negative");
  source.dl_tensor.strides = nullptr;
  Tensor alias = fromDLPack(&source)[1];
  alias.fill_(9);

  EXPECT_THAT(numbers, testing::ElementsAre(1, 2, 9));
  EXPECT_EQ(deletions, 0);
  alias.reset();
  EXPECT_EQ(deletions, 1);
  EXPECT_RAISES(toDLPack(eye(2, kSparse)), "toDLPack", "values()");
}

}  // namespace
}  // namespace lacuna::test
