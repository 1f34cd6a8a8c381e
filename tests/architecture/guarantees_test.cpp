#include <gtest/gtest.h>

#include <cctype>
#include <filesystem>
#include <fstream>
#include <string>

namespace lacuna::test {
namespace {

namespace fs = std::filesystem;

TEST(Guarantees, NameOnlyTestsThatExist) {
  const fs::path root = LACUNA_SOURCE_DIR;
  if (!fs::exists(root / "docs")) GTEST_SKIP() << "the sources are not at " << root;
  std::string tests;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(root / "tests")) {
    if (entry.path().extension() != ".cpp") continue;
    std::ifstream file(entry.path());
    for (std::string word; file >> word;) tests += word;
  }

  int named = 0;
  std::ifstream page(root / "docs/guarantees.md");
  for (std::string span; std::getline(page, span, '`');) {
    const size_t dot = span.find('.');
    if (dot == std::string::npos || std::isupper(span[0]) == 0 || std::isupper(span[dot + 1]) == 0)
      continue;
    EXPECT_NE(tests.find("(" + span.replace(dot, 1, ",") + ")"), std::string::npos) << span;
    ++named;
  }
  EXPECT_GT(named, 30);
}

}  // namespace
}  // namespace lacuna::test
