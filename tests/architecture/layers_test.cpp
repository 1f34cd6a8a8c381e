// Holds every #include of the library to the table of layers in docs/architecture.md.

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <set>
#include <string>

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

/// What each folder of src/ may include besides itself, support/ and the public headers.
const std::map<std::string, std::set<std::string>> kLayers = {
    {"support", {}},
    {"runtime", {}},
    {"kernels", {"runtime"}},
    {"cpu", {"kernels", "runtime"}},
    {"cuda", {"kernels", "runtime"}},
    {"tensor", {"kernels", "runtime"}},
    {"autograd", {"tensor"}},
    {"sparse", {"tensor", "autograd", "kernels"}},
    {"ops", {"tensor", "autograd", "kernels", "runtime", "sparse"}},
    {"pictures", {"tensor", "autograd", "sparse"}},
    {"nn", {"ops"}},
    {"graph", {"tensor", "autograd", "kernels", "sparse"}},
    {"optim", {"ops"}},
    {"data", {}},
    {"io", {}},
    {"distributed", {}}};

/// The public headers that bring `Tensor`, or are of no use without it.
bool shows_tensor(const std::string& header) {
  return header.starts_with("lacuna/") &&
         (!header.starts_with("lacuna/core/") || header.starts_with("lacuna/core/tensor"));
}

/// `layer` is a folder of src/, or "lacuna" for the public headers.
bool may_include(const std::string& layer, const std::string& header) {
  const std::string folder = header.substr(0, header.find('/'));
  if (header.find("..") != std::string::npos) return false;
  // Only the standard library's headers have no extension.
  if (layer == "lacuna") return folder == layer || header.find_first_of("./") == std::string::npos;
  if (!kLayers.contains(layer)) return false;
  if (shows_tensor(header))
    return layer != "runtime" && layer != "kernels" && layer != "cpu" && layer != "cuda";
  if (!kLayers.contains(folder)) return true;
  return folder == layer || folder == "support" || kLayers.at(layer).contains(folder);
}

/// Checks the files under `root`, each in the layer of its top folder. Returns the includes seen.
int scan(const fs::path& root) {
  int seen = 0;
  for (const fs::directory_entry& file : fs::recursive_directory_iterator(root)) {
    if (!file.is_regular_file()) continue;
    const fs::path name = file.path().lexically_relative(root);
    std::ifstream text(file.path());
    for (std::string line; std::getline(text, line);) {
      const size_t open = line.find_first_of("\"<");
      if (!line.starts_with("#include") || open == std::string::npos) continue;
      const std::string header =
          line.substr(open + 1, line.find_first_of("\">", open + 1) - open - 1);
      EXPECT_TRUE(may_include(*name.begin(), header)) << name << " includes " << header;
      ++seen;
    }
  }
  return seen;
}

TEST(Layers, IncludeOnlyWhatTheyMay) {
  const fs::path root = LACUNA_SOURCE_DIR;
  if (!fs::exists(root / "src")) GTEST_SKIP() << "the sources are not at " << root;

  EXPECT_GT(scan(root / "include"), 0);
  EXPECT_GT(scan(root / "src"), 0);
}

TEST(Layers, ForbidUpwardSidewaysAndPrivateIncludes) {
  EXPECT_FALSE(may_include("tensor", "autograd/node.h"));
  EXPECT_FALSE(may_include("ops", "cpu/parallel.h"));
  EXPECT_FALSE(may_include("nn", "tensor/checks.h"));
  EXPECT_FALSE(may_include("nn", "../tensor/checks.h"));
  EXPECT_FALSE(may_include("cpu", "lacuna/core/tensor.h"));
  EXPECT_FALSE(may_include("lacuna", "fmt/core.h"));
  EXPECT_FALSE(may_include("lacuna", "support/check.h"));
  EXPECT_FALSE(may_include("unlisted", "vector"));
}

}  // namespace
}  // namespace lacuna::test
