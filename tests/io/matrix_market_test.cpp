#include <cstdint>
#include <limits>

#include "file_fixture.h"

namespace lacuna::io {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class MatrixMarket : public FileFixture {
 protected:
  /// `text` starts after the banner's marker.
  std::filesystem::path file(const std::string& text) const {
    return write("a.mtx", "%%MatrixMarket " + text);
  }
};

TEST_F(MatrixMarket, CoordinatesGiveACoalescedTensor) {
  const Tensor a = load(file("matrix coordinate real general\n2 3 3\n2 1 0.1\n1 3 -2\n1 2 3e2\n"));

  EXPECT_THAT(a.sizes(), ElementsAre(2, 3));
  ASSERT_TRUE(a.is_sparse() && a.is_coalesced());
  EXPECT_THAT(elements_of<int64_t>(a.indices()), ElementsAre(0, 0, 1, 1, 2, 0));
  EXPECT_THAT(elements_of(a.values()), ElementsAre(300, -2, 0.1));
}

TEST_F(MatrixMarket, KeepsDuplicatesAsEntries) {
  const Tensor a = load(file("matrix coordinate real general\n1 2 3\n1 2 3\n1 1 1\n1 2 4\n"));

  EXPECT_FALSE(a.is_coalesced());
  EXPECT_THAT(elements_of(a._values()), ElementsAre(3, 1, 4));
  EXPECT_THAT(elements_of(a), ElementsAre(1, 7));
}

TEST_F(MatrixMarket, KeepsExplicitZeros) {
  EXPECT_EQ(load(file("matrix coordinate real general\n2 2 2\n2 2 0\n1 1 0\n"))._nnz(), 2);
}

TEST_F(MatrixMarket, ReadsIntegersExactly) {
  // 2^53 + 1 is no double.
  const Tensor a =
      load(file("matrix coordinate integer general\n1 2 2\n1 2 9007199254740993\n1 1 +4\n"));

  EXPECT_THAT(elements_of<int64_t>(a), ElementsAre(4, 9007199254740993));
}

TEST_F(MatrixMarket, APatternHoldsOnes) {
  EXPECT_THAT(elements_of(load(file("matrix coordinate pattern general\n2 2 2\n1 2\n2 2"))),
              ElementsAre(0, 1, 0, 1));
  // SciPy too passes over values that it lists.
  EXPECT_THAT(elements_of(load(file("matrix coordinate pattern general\n1 2 2\n1 1 1.5\n1 2 0"))),
              ElementsAre(1, 1));
}

TEST_F(MatrixMarket, ReadsValuesAtAndBeyondTheLimitsOfDouble) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();

  const Tensor a = load(file("vector array real general\n6\n1e999\n-Inf\n1e-999\n5e-324\n.5\nNaN"));

  EXPECT_THAT(elements_of(a),
              ElementsAre(kInfinity, -kInfinity, 0, 5e-324, 0.5, ::testing::IsNan()));
}

TEST_F(MatrixMarket, MirrorsAllButTheDiagonal) {
  for (const std::string symmetry : {"symmetric", "hermitian"}) {
    const Tensor a = load(file("matrix coordinate real " + symmetry + "\n2 2 2\n2 1 5\n2 2 7\n"));

    EXPECT_EQ(a._nnz(), 3);
    EXPECT_THAT(elements_of(a), ElementsAre(0, 5, 5, 7));
  }
}

TEST_F(MatrixMarket, SkewSymmetryNegatesTheMirrorImage) {
  const Tensor a = load(file("matrix coordinate integer skew-symmetric\n2 2 1\n2 1 5\n"));

  EXPECT_THAT(elements_of<int64_t>(a), ElementsAre(0, -5, 5, 0));
}

TEST_F(MatrixMarket, AnArrayRunsDownColumns) {
  const Tensor a = load(file("matrix array real general\n2 3\n1\n2\n3\n4\n5\n6\n"));

  EXPECT_THAT(a.sizes(), ElementsAre(2, 3));
  EXPECT_TRUE(a.is_contiguous());
  EXPECT_THAT(elements_of(a), ElementsAre(1, 3, 5, 2, 4, 6));
}

TEST_F(MatrixMarket, AnArrayWithASymmetryListsTheLowerTriangle) {
  EXPECT_THAT(elements_of(load(file("matrix array real symmetric\n3 3\n1\n2\n3\n4\n5\n6\n"))),
              ElementsAre(1, 2, 3, 2, 4, 5, 3, 5, 6));
  EXPECT_THAT(elements_of(load(file("matrix array real skew-symmetric\n3 3\n1\n2\n3\n"))),
              ElementsAre(0, -1, -2, 1, 0, -3, 2, 3, 0));
}

TEST_F(MatrixMarket, AVectorHasOneDim) {
  const Tensor sparse = load(file("vector coordinate real general\n3 2\n3 5\n1 4\n"));
  const Tensor dense = load(file("vector array integer general\n2\n8\n9\n"));

  EXPECT_THAT(sparse.sizes(), ElementsAre(3));
  EXPECT_THAT(elements_of(sparse), ElementsAre(4, 0, 5));
  EXPECT_THAT(dense.sizes(), ElementsAre(2));
  EXPECT_THAT(elements_of<int64_t>(dense), ElementsAre(8, 9));
}

TEST_F(MatrixMarket, ReadsFilesWithoutEntries) {
  EXPECT_EQ(load(file("matrix coordinate real symmetric\n4 4 0"))._nnz(), 0);
  EXPECT_THAT(load(file("matrix array real general\n0 5\n")).sizes(), ElementsAre(0, 5));
  EXPECT_THAT(elements_of(load(file("matrix array real skew-symmetric\n1 1\n"))), ElementsAre(0));
}

TEST_F(MatrixMarket, CostFollowsEntriesNotSizes) {
  const Tensor a = load(
      file("matrix coordinate pattern general\n5000000000 1000000 2\n5000000000 1\n7 1000000\n"));

  EXPECT_THAT(elements_of<int64_t>(a.indices()), ElementsAre(6, 4999999999, 999999, 0));
}

TEST_F(MatrixMarket, SpellingChangesNothing) {
  const std::string banner = "%%MatrixMarket matrix coordinate real general";
  const std::vector<std::string> spellings = {
      banner + "\r\n1 2 2\r\n1 1 1500\r\n1 2 -2\r\n",
      banner + "\r1 2 2\r1 1 1500\r1 2 -2\r",
      banner + "\t\n\t1\t2\t2\t\n  1   1\t 1500 \n1\t2\t-2",
      banner + "\n% caf\xE9\n\n1 2 2 % sizes\n\n %\n1 1 1500 % first\n \n1 2 -2\n\n% end",
      banner + "\n+1 02 2\n+1 01 +1.5E3\n1 2 -2.\n",
      "\xEF\xBB\xBF" + banner + "\n1 2 2\n1 1 1500\n1 2 -2\n",
      "\n %%matrixmarket MATRIX Coordinate REAL General\n1 2 2\n1 1 1500\n1 2 -2\n",
      banner + "\n1\t2\t2\t\t\n\t\t\n1.0\t1.0e+00\t\"1500\"\t\t\n1\t2\t-2\t\t\n",
      "%MatrixMarket matrix coordinate double general\n1 2 2\n1 1 1500\n1 2 -2\n",
  };
  for (const std::string& text : spellings) {
    EXPECT_THAT(elements_of(load(write("a.mtx", text))), ElementsAre(1500, -2)) << text;
  }
}

TEST_F(MatrixMarket, AnErrorGivesFileLineAndCause) {
  const std::filesystem::path path =
      file("matrix coordinate real general\r\n% note\r\n\r\n2 2 1\r\n1 3 1.5\r\n");

  EXPECT_EQ(load_error(path), "io::load: " + path.string() +
                                  ": line 5: the column index is 3, but must lie in 1 to 2.");
}

TEST_F(MatrixMarket, RefusesAFileWithoutABanner) {
  EXPECT_THAT(load_error(write("a.mtx", "2 2 1\n1 1 1\n")),
              HasSubstr("line 1: found \"2\" in place of the banner"));
  EXPECT_THAT(load_error(write("a.mtx", {"\xFF\xFE%\0%\0M\0", 8})), HasSubstr("UTF-16"));
}

TEST_F(MatrixMarket, RefusesABadHeader) {
  const std::vector<Fault> faults = {
      {"matrix coordinate Complex general\n1 1 0\n", "line 1: complex values are not supported"},
      {"tensor coordinate real general\n", "line 1: the banner's object is \"tensor\""},
      {"matrix coordinate real\n1 1 0\n", "line 1: the banner's symmetry is missing"},
      {"matrix coordinate real general 1 1 0\n", "line 1: unexpected \"1\""},
      {"matrix array pattern general\n1 1\n", "line 1: an array lists values"},
      {"vector array real symmetric\n1\n1\n", "line 1: a vector has no symmetry"},
      {"matrix array real general\n% note\n", "line 2: the file ends before the number of rows"},
      {"matrix coordinate real general\n2 2\n1 1 1\n", "line 2: the line ends before the number"},
      {"matrix coordinate real general\n2 -2 0\n", "line 2: the number of columns is -2"},
      {"matrix coordinate real symmetric\n2 3 0\n", "line 2: the sizes are [2, 3]"},
      {"matrix array real general\n1 1 1\n1\n", "line 2: unexpected \"1\" after the array's sizes"},
  };
  for (const auto& [text, error] : faults) EXPECT_THAT(load_error(file(text)), HasSubstr(error));
}

TEST_F(MatrixMarket, RefusesABadEntry) {
  const std::vector<Fault> faults = {
      {"1 1 1,5\n", "line 4: the value \"1,5\" is not a number. Separate numbers by spaces"},
      {"1,1,1.5\n", "line 4: the row index \"1,1,1.5\" is not an integer"},
      {"1 1.5 2\n", "line 4: the column index \"1.5\" is not an integer"},
      {"1 1 1.5x\n", "line 4: the value \"1.5x\" is not a number"},
      {"1 1 50%\n", "line 4: the value \"50%\" is not a number"},
      {"1 1 1e\n", "line 4: the value \"1e\" is not a number"},
      {"1 1 +-1\n", "line 4: the value \"+-1\" is not a number"},
      {"1 1 1 500\n", "line 4: unexpected \"500\" after the value"},
      {"1 1\n1.5\n", "line 4: the line ends before the value"},
      {"0 1 1.5\n", "line 4: the row index is 0, but must lie in 1 to 2. Matrix Market counts"},
      {"3 1 1.5\n", "line 4: the row index is 3"},
      {"9223372036854775808 1 1\n", "line 4: the row index \"9223372036854775808\" does not fit"},
      {"1 1 1\n1 2 1\n", "line 5: more follows the 2 entries"},
      {"1 1", "line 4: the file ends before the value"},
      {"", "line 3: the file ends after 1 of 2 entries"},
  };
  for (const auto& [text, error] : faults) {
    EXPECT_THAT(load_error(file("matrix coordinate real general\n2 2 2\n2 2 0.123456\n" + text)),
                HasSubstr(error));
  }
}

TEST_F(MatrixMarket, RefusesValuesThatContradictTheBanner) {
  const std::vector<Fault> faults = {
      {"integer general\n2 2 1\n1 1 1.5\n", "line 3: the value \"1.5\" is not an integer"},
      {"pattern general\n2 2 1\n1 1 1.5 2\n", "line 3: unexpected \"2\" after the value"},
      {"real skew-symmetric\n2 2 1\n1 1 3\n", "line 3: the diagonal holds 3"},
      {"integer skew-symmetric\n2 2 1\n2 1 -9223372036854775808\n", "does not fit in int64"},
  };
  for (const auto& [text, error] : faults) {
    EXPECT_THAT(load_error(file("matrix coordinate " + text)), HasSubstr(error));
  }
}

TEST_F(MatrixMarket, RefusesAnInflatedHeaderBeforeAllocating) {
  const std::vector<Fault> faults = {
      {"coordinate real general\n9 9 100000000\n1 1 1\n", "after 1 of 100000000 entries"},
      {"coordinate real symmetric\n9 9 2147483648\n1 1 1\n", "must lie in 0 to 2147483647"},
      {"array real symmetric\n20000 20000\n1\n", "after 1 of 200010000 entries"},
      {"array real general\n4294967296 4294967296\n", "more elements than int64 can count"},
  };
  reset_peak_memory();

  for (const auto& [text, error] : faults) {
    EXPECT_THAT(load_error(file("matrix " + text)), HasSubstr(error));
  }

  EXPECT_LT(memory_stats().peak - memory_stats().allocated, 10'000U);
}

TEST_F(MatrixMarket, WritesCoordinatesFromOneAndArraysByColumns) {
  const Tensor a = tensor({{0, 7, 0}, {-8, 0, 9}});

  save(a.to_sparse_csr(), folder() / "a.mtx");
  save(a.to(kFloat64) / 4, folder() / "b.mtx");

  EXPECT_EQ(read(folder() / "a.mtx"),
            "%%MatrixMarket matrix coordinate integer general\n2 3 3\n1 2 7\n2 1 -8\n2 3 9\n");
  EXPECT_EQ(read(folder() / "b.mtx"),
            "%%MatrixMarket matrix array real general\n2 3\n0\n-2\n1.75\n0\n0\n2.25\n");
}

}  // namespace
}  // namespace lacuna::io
