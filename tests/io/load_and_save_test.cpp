#include <sys/resource.h>

#include <csignal>
#include <limits>

#include "harness/fixture.h"
#include "io/file_fixture.h"

namespace lacuna::io {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Load = FileFixture;
using Save = FileFixture;

constexpr std::string_view kOneValue = "%%MatrixMarket vector array real general\n1\n7\n";

TEST_F(Load, TakesTheExtensionInAnyCase) {
  EXPECT_THAT(elements_of(load(write("A.MTX", kOneValue))), ElementsAre(7));
  EXPECT_THAT(elements_of(load(write("two words.v2.Mtx", kOneValue))), ElementsAre(7));
}

TEST_F(Load, NamesAMissingFile) {
  const std::filesystem::path path = folder() / "absent.mtx";

  EXPECT_EQ(load_error(path),
            "io::load: " + path.string() + ": cannot read the file: No such file or directory.");
}

TEST_F(Load, RefusesAFolder) { EXPECT_THAT(load_error(folder()), HasSubstr("this is a folder")); }

TEST_F(Load, RefusesAnEmptyFile) {
  EXPECT_THAT(load_error(write("a.mtx", "")), HasSubstr("the file is empty"));
  EXPECT_THAT(load_error(write("a.npy", "")), HasSubstr("the file is empty"));
}

TEST_F(Load, ListsTheFormatsForAnUnknownExtension) {
  EXPECT_THAT(load_error(write("a.csv", kOneValue)),
              HasSubstr("\".csv\" names no supported format. Use .mtx (Matrix Market), .npy"));
  EXPECT_THAT(load_error(write("a", kOneValue)), HasSubstr("names no supported format"));
}

TEST_F(Save, WritesTrueAsOne) {
  std::string bytes = {'\xFF', 0, 2};

  for (const char* name : {"a.npy", "a.safetensors"}) {
    save(from_blob(bytes.data(), {3}, kBool), folder() / name);
    EXPECT_THAT(read(folder() / name), ::testing::EndsWith(std::string{1, 0, 1}));
  }
}

TEST_F(Save, KeepsEveryValueOfEveryDtype) {
  using Limits = std::numeric_limits<double>;
  const Tensor reals = tensor(
      {{0.1, -Limits::max(), Limits::denorm_min()}, {Limits::infinity(), 0.0, 1e23}}, kFloat64);
  const Tensor integers = tensor({{INT64_MIN, INT64_MAX}, {int64_t{0}, int64_t{-3}}});

  for (const char* name : {"a.mtx", "a.MTX.GZ", "a.npy", "a.npz", "a.safetensors"}) {
    for (int code = 0; code <= static_cast<int>(kFloat64); ++code) {
      const auto dtype = static_cast<ScalarType>(code);
      const Tensor saved = (isFloatingType(dtype) ? reals : integers).to(dtype).t();

      save(saved, folder() / name);
      const Tensor loaded = load(folder() / name);

      EXPECT_TRUE(equal(loaded, saved.to(loaded.dtype()))) << name << " " << dtype;
      EXPECT_EQ(promote_types(loaded.dtype(), dtype), loaded.dtype());
    }
  }
}

TEST_F(Save, KeepsTheEntriesOfEveryLayout) {
  const Tensor a = (arange(24.0, kFloat64) % 3).view({4, 6});
  const Tensor repeats =
      sparse_coo_tensor(tensor({{1, 0, 1}, {2, 0, 2}}), tensor({3.0, 0.0, 4.0}, kFloat64), {2, 3});

  for (const char* name : {"a.mtx", "a.npz", "a.safetensors"}) {
    for (const Tensor& saved :
         {a.to_sparse(), a.to_sparse_csr(), a.to_sparse_csc(), a.to_sparse_bsr({2, 3}),
          a.to_sparse_bsc({2, 3}), repeats, zeros({3, 0}, a.options().layout(kSparseCsr))}) {
      save(saved, folder() / name);
      const Tensor loaded = load(folder() / name);

      EXPECT_TRUE(equal(loaded.to_dense(), saved.to_dense())) << name << " " << saved.layout();
      EXPECT_EQ(loaded._values().numel(), saved._values().numel());
    }
  }
}

TEST_F(Save, RefusesWhatAFormatCannotHold) {
  const Tensor hybrid = ones({2, 2}).to_sparse(1);

  EXPECT_RAISES(save(ones(3), folder() / "a.mtx"), "io::save", "a.mtx", "holds a matrix");
  EXPECT_RAISES(save(hybrid, folder() / "a.mtx"), "dense dim", ".safetensors");
  EXPECT_RAISES(save(hybrid, folder() / "a.npz"), "dense dims", ".safetensors");
  EXPECT_RAISES(save(eye(2, kSparse), folder() / "a.npy"), "dense", ".npz");
  EXPECT_RAISES(save(2 * eye(2, kSparse), folder() / "a.smtx"), "would lose values");
  EXPECT_RAISES(save(eye(2), folder() / "a.mtx.bz2"), "only with gzip");
  EXPECT_RAISES(save(eye(2), folder() / "a.npy", SaveOptions().compress(true)), "compress");
  EXPECT_RAISES(save(Tensor(), folder() / "a.npy"), "undefined");
  EXPECT_TRUE(std::filesystem::is_empty(folder()));
}

TEST_F(Save, AFailedWriteLeavesTheOldFileAndNoOther) {
  const Tensor large = (rand({100, 100}) < 0.5).to(kFloat64);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {1000, usual.rlim_max};

  for (const char* name : {"a.mtx", "a.mtx.gz", "a.smtx", "a.npy", "a.npz", "a.safetensors"}) {
    const std::filesystem::path path = write(name, "old");
    const auto handler = std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &small);
    const auto refused = test::raises([&] { save(large, path); }, {name, "File too large"});
    setrlimit(RLIMIT_FSIZE, &usual);
    std::signal(SIGXFSZ, handler);

    EXPECT_TRUE(refused);
    EXPECT_EQ(read(path), "old");
    std::filesystem::remove(path);
    EXPECT_TRUE(std::filesystem::is_empty(folder()));
  }
}

}  // namespace
}  // namespace lacuna::io
