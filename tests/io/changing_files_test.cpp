// Files that another program writes while they are read.

#include <thread>

#include "harness/fixture.h"
#include "io/file_fixture.h"
#include "io/formats.h"

namespace lacuna::io {
namespace {

using ChangingFile = FileFixture;

TEST_F(ChangingFile, RaisesInEveryReaderOnceItIsTruncated) {
  const auto truncated = [&](const char* name, const auto& read_source) {
    const std::filesystem::path path = folder() / name;
    save(rand({200, 200}), path);
    const Source source(path);
    std::filesystem::resize_file(path, 5000);
    return test::raises([&] { read_source(source); }, {"changed while it was read"});
  };
  const auto binary = [](auto reader) {
    return [=](const Source& source) { source.with_contents(reader); };
  };

  EXPECT_TRUE(truncated("a.mtx", read_matrix_market));
  EXPECT_TRUE(truncated("a.mtx.gz", read_matrix_market));
  EXPECT_TRUE(truncated("a.npy", binary(read_npy)));
  EXPECT_TRUE(truncated("a.npz", binary(read_npz)));
  EXPECT_TRUE(truncated("a.safetensors", binary(read_safetensors_file)));
}

TEST_F(ChangingFile, IsSeenEvenAtTheSameSizeAndRightAfterTheLastWrite) {
  const std::filesystem::path path = write("a", std::string(100'000, 'a'));
  const InputFile file(path);

  std::fstream(path) << 'b';

  EXPECT_RAISES(file.unless_changed([] { return 0; }), "changed while it was read");
  EXPECT_RAISES(file.unless_changed([]() -> int { throw Error("other"); }), "changed");
}

TEST_F(ChangingFile, StaysWholeIfASaveReplacesIt) {
  const std::filesystem::path path = folder() / "a.npy";
  save(arange(20'000), path);
  const InputFile file(path);

  save(zeros(3), path);

  EXPECT_TRUE(equal(file.unless_changed([&] { return read_npy(file); }), arange(20'000)));
}

TEST_F(ChangingFile, NeverLoadsAsAMixOfTwo) {
  for (const char* name : {"a.npy", "a.safetensors", "a.mtx"}) {
    const std::filesystem::path path = folder() / name;
    save(ones({300, 300}), path);
    const std::string ones_file = read(path);
    save(zeros({300, 300}), path);
    const std::string zeros_file = read(path);
    const std::jthread writer([&](const std::stop_token& stop) {
      for (int turn = 0; !stop.stop_requested(); ++turn) {
        std::ofstream(path, std::ios::binary) << (turn % 2 == 0 ? ones_file : zeros_file);
        std::this_thread::sleep_for(std::chrono::milliseconds(turn % 20));
      }
    });

    for (int turn = 0; turn < 30; ++turn) {
      try {
        const Tensor loaded = load(path);
        EXPECT_TRUE(equal(loaded, loaded[0][0].expand({300, 300}))) << name;
      } catch (const Error&) {
        // The other right answer.
      }
    }
  }
}

}  // namespace
}  // namespace lacuna::io
