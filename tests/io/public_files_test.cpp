// Files that other programs wrote. They are not part of the repository.

#include <cstdint>
#include <numeric>
#include <sstream>
#include <utility>

#include "file_fixture.h"

namespace lacuna::io {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

class PublicFiles : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::is_directory(data())) GTEST_SKIP() << "There is no folder " << data();
  }

  static std::filesystem::path data() { return LACUNA_DATA_DIR; }
};

/// A row of expected.tsv: how SciPy or NumPy reads one file.
struct Expected {
  std::string path, status, shape, entries, sum;
};

std::vector<Expected> read_expected(const std::filesystem::path& table) {
  std::vector<Expected> rows;
  std::ifstream lines(table);
  for (std::string line; std::getline(lines, line);) {
    Expected row;
    std::istringstream(line) >> row.path >> row.status >> row.shape >> row.entries >> row.sum;
    if (row.path != "path") rows.push_back(row);
  }
  return rows;
}

std::string shape_of(const Tensor& tensor) {
  std::string shape;
  for (const int64_t size : tensor.sizes()) shape += "x" + std::to_string(size);
  return shape.empty() ? "scalar" : shape.substr(1);
}

void expect_contents(const Tensor& tensor, const Expected& expected, double tolerance = 1e-9) {
  const std::vector<double> values =
      elements_of((tensor.layout() == kStrided ? tensor : tensor._values()).to(kFloat64));
  EXPECT_EQ(shape_of(tensor), expected.shape);
  EXPECT_EQ(values.size(), std::stoul(expected.entries));
  EXPECT_THAT(std::accumulate(values.begin(), values.end(), 0.0),
              ::testing::NanSensitiveDoubleNear(std::stod(expected.sum), tolerance));
}

TEST_F(PublicFiles, FormatSamplesReadAsInSciPyAndNumPy) {
  const std::vector<Expected> rows = read_expected(data() / "formats/expected.tsv");
  ASSERT_FALSE(rows.empty());

  for (const Expected& expected : rows) {
    SCOPED_TRACE(expected.path);
    const std::filesystem::path path = data() / "formats" / expected.path;
    // SciPy refuses vectors, well formed or not.
    const bool is_vector = expected.path.starts_with("mtx/vector_");
    if (expected.sum.ends_with('j') || expected.path.starts_with("mtx/vector_coordinate_complex")) {
      EXPECT_THAT(load_error(path), ::testing::ContainsRegex("complex .* not supported"));
    } else if (expected.path == "npz/dia.npz") {
      // The table counts the zeros that fill its diagonals.
      EXPECT_EQ(load(path)._nnz(), load(path.parent_path() / "csr_stored.npz")._nnz());
    } else if (expected.path.starts_with("libsvm/")) {
      // The table gives this sum to seven decimals.
      expect_contents(load_libsvm(path).features, expected, 1e-7);
    } else if (is_vector) {
      EXPECT_THAT(load(path).sizes(), ElementsAre(4));
    } else if (expected.status == "ok") {
      expect_contents(load(path), expected);
    } else {
      EXPECT_THAT(load_error(path),
                  HasSubstr(path.extension() == ".mtx" ? ": line " : "truncated"));
    }
  }
}

TEST_F(PublicFiles, OrderInTheFileChangesNoElement) {
  const std::vector<std::pair<std::string, std::string>> twins = {
      {"npz/bsr_stored.npz", "npz/coo_compressed.npz"},
      {"npz/csc_stored.npz", "npz/csr_compressed.npz"},
      {"npz/dia.npz", "npz/csr_stored.npz"},
      {"npy/f4_fortran.npy", "npy/f4.npy"},
      {"npy/f8_3d_fortran.npy", "npy/f8_3d.npy"},
      {"npy/f8_big_endian.npy", "npy/f8.npy"},
      {"npy/i4_big_endian.npy", "npy/i4.npy"},
      {"mtx/symmetry_array/array_symmetric.mtx", "mtx/symmetry_array/array_symmetric_general.mtx"},
      {"mtx/symmetry_array/array_skew-symmetric.mtx",
       "mtx/symmetry_array/array_skew-symmetric_general.mtx"},
  };
  for (const auto& [variant, plain] : twins) {
    EXPECT_TRUE(equal(load(data() / "formats" / variant).to_dense(),
                      load(data() / "formats" / plain).to_dense()))
        << variant;
  }
}

TEST_F(PublicFiles, MatricesHaveTheirPublishedEntries) {
  const std::vector<std::pair<std::string, int64_t>> matrices = {
      {"olm1000", 3996},        {"cryg2500", 12349},    {"bcsstk13", 83883},
      {"bcsstk33", 591904},     {"zenios", 27191},      {"bayer10", 94926},
      {"adder_dcop_05", 11097}, {"rajat01", 43250},     {"bcspwr10", 21842},
      {"luxembourg", 239332},   {"lp_e226", 2768},      {"Franz6_id1959_aug", 48472},
      {"ca-CondMat", 182572},   {"tech-WHOIS", 113886},
  };
  for (const auto& [name, entries] : matrices) {
    const Tensor matrix = load(data() / "matrices" / (name + ".mtx"));

    EXPECT_EQ(matrix._nnz(), entries) << name;
    EXPECT_TRUE(matrix.is_coalesced()) << name;
  }
}

TEST_F(PublicFiles, EdgeListsHaveTheirPublishedSizes) {
  struct Graph {
    std::string name;
    int64_t edges, nodes, first_id, last_id;
    bool is_weighted;
  };
  const std::vector<Graph> graphs = {{"ca-GrQc.txt", 28980, 5242, 13, 26196, false},
                                     {"as19990309.txt", 18724, 4759, 1, 65520, false},
                                     {"soc-sign-bitcoinotc.csv.gz", 35592, 5881, 1, 6005, true},
                                     {"git_edges.csv", 289003, 37700, 0, 37699, false}};
  for (const Graph& graph : graphs) {
    auto options = EdgeListOptions().renumber(true);
    if (graph.is_weighted) options.weight(2);
    const EdgeList list = load_edge_list(data() / "edgelists" / graph.name, options);

    EXPECT_THAT(list.edge_index.sizes(), ElementsAre(2, graph.edges));
    EXPECT_EQ(list.nodes, graph.nodes);
    EXPECT_EQ(list.ids[0].item<int64_t>(), graph.first_id);
    EXPECT_EQ(list.ids[-1].item<int64_t>(), graph.last_id);
    EXPECT_EQ(list.weights.defined(), graph.is_weighted);
  }
  const EdgeList ratings = load_edge_list(data() / "ratings/movietweetings_100k.dat",
                                          EdgeListOptions().separator("::").weight(2));
  EXPECT_EQ(unique(ratings.edge_index[0]).numel(), 16554);
  EXPECT_EQ(unique(ratings.edge_index[1]).numel(), 10506);
}

TEST_F(PublicFiles, PrunedWeightsHaveTheEntriesThatTheyDeclare) {
  int files = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(data() / "dlmc")) {
    if (!file.is_regular_file()) continue;
    const Tensor pattern = load(file);
    std::string sizes;
    std::getline(std::ifstream(file.path()), sizes);

    EXPECT_EQ(std::to_string(pattern.size(0)) + ", " + std::to_string(pattern.size(1)) + ", " +
                  std::to_string(pattern._nnz()),
              sizes);
    ++files;
  }
  EXPECT_EQ(files, 8);
}

TEST_F(PublicFiles, GraphsHaveTheirPublishedSizes) {
  struct Graph {
    std::string name;
    int64_t nodes, edges, training_nodes;
  };
  const std::vector<Graph> graphs = {
      {"cora", 2708, 5278, 140}, {"citeseer", 3327, 4552, 120}, {"pubmed", 19717, 44324, 60}};
  for (const auto& [name, nodes, edges, training_nodes] : graphs) {
    const std::filesystem::path folder = data() / "graphs" / name;

    EXPECT_EQ(load(folder / "adjacency.mtx")._nnz(), 2 * edges);
    EXPECT_THAT(load(folder / "labels.npy").sizes(), ElementsAre(nodes));
    EXPECT_THAT(load(folder / "train.npy").sizes(), ElementsAre(training_nodes));
    EXPECT_THAT(load(folder / "val.npy").sizes(), ElementsAre(500));
    EXPECT_THAT(load(folder / "test.npy").sizes(), ElementsAre(1000));
  }
  EXPECT_THAT(load(data() / "graphs/cora/features.mtx").sizes(), ElementsAre(2708, 1433));
  EXPECT_THAT(load(data() / "graphs/citeseer/features.mtx").sizes(), ElementsAre(3327, 3703));
}

}  // namespace
}  // namespace lacuna::io
