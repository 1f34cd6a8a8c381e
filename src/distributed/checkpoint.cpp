#include "lacuna/distributed/checkpoint.h"

#include <chrono>
#include <sstream>
#include <string>

#include "distributed/channel.h"
#include "lacuna/random.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

/// Shows whether the machines read the same file.
constexpr const char* kStampKey = "distributed.stamp";

std::string random_key(int rank) { return message("distributed.random.{}", rank); }

}  // namespace

void save(const ProcessGroup& group, const Checkpoint& checkpoint,
          const std::filesystem::path& path) {
  constexpr const char* kOp = "distributed::save";
  group.together(kOp, [&] {
    const auto [seed, draws] = get_rng_state();
    const Facts states = group.channel().run(
        {.op = kOp, .facts = {static_cast<int64_t>(seed), static_cast<int64_t>(draws)}});
    if (group.rank() != 0) return;
    io::Metadata metadata = {
        {kStampKey, std::to_string(std::chrono::system_clock::now().time_since_epoch().count())}};
    for (int rank = 0; rank < group.size(); ++rank)
      metadata[random_key(rank)] =
          message("{} {}", states.by_rank[rank][0], states.by_rank[rank][1]);
    checkpoint.save(path, metadata);
  });
}

bool resume(const ProcessGroup& group, const Checkpoint& checkpoint,
            const std::filesystem::path& path) {
  constexpr const char* kOp = "distributed::resume";
  const auto agree = [&](const std::string& terms) {
    group.channel().run({.op = kOp,
                         .terms = terms,
                         .remedy = "Keep the file where all machines see it, or copy it to each."});
  };
  return group.channel().reporting(kOp, [&] {
    const bool exists = std::filesystem::exists(path);
    agree(exists ? "from a file" : "without a file");
    if (!exists) return false;
    io::Metadata metadata = checkpoint.load(path);
    if (const auto own = metadata.find(random_key(group.rank())); own != metadata.end()) {
      int64_t seed = 0;
      int64_t draws = 0;
      LACUNA_CHECK(std::istringstream(own->second) >> seed >> draws,
                   "{}: the metadata {} of {} must be two integers.", kOp, own->first,
                   path.string());
      set_rng_state({static_cast<uint64_t>(seed), static_cast<uint64_t>(draws)});
    }
    agree("from a file with the stamp " + metadata[kStampKey]);
    return true;
  });
}

}  // namespace lacuna::distributed
