#include "lacuna/distributed/checkpoint.h"

#include <chrono>
#include <map>
#include <optional>
#include <set>
#include <sstream>
#include <string>

#include "distributed/channel.h"
#include "distributed/named_tensors.h"
#include "distributed/packed_sparse.h"
#include "lacuna/random.h"
#include "support/check.h"

namespace lacuna::distributed {
namespace {

constexpr const char* kSave = "distributed::save";
constexpr const char* kResume = "distributed::resume";

/// Shows whether the machines read the same file.
constexpr const char* kStampKey = "distributed.stamp";

std::string random_key(int rank) { return message("distributed.random.{}", rank); }
/// The part with a rank's tensors that are not rank 0's. As a prefix in the metadata, it marks
/// those of rank 0 that the rank lacks.
std::string own_part(int rank) { return message("distributed:{}", rank); }

/// A pair of checksums for each tensor: of its name, and of all the rest.
std::vector<int64_t> summarise(const io::NamedTensors& tensors) {
  std::vector<int64_t> sums;
  for (const auto& item : tensors) {
    LACUNA_REQUIRE(item->defined(), "{}: \"{}\" is undefined. Give it a value first.", kSave,
                   item.key());
    const std::vector<int64_t> parts = {checksum(describe(*item)), fingerprint(*item).hash,
                                        checksum(stored(*item).detach().cpu())};
    sums.insert(sums.end(), {checksum(item.key()), checksum(parts)});
  }
  return sums;
}

std::map<int64_t, int64_t> by_name(const std::vector<int64_t>& summary) {
  std::map<int64_t, int64_t> sums;
  for (size_t i = 0; i < summary.size(); i += 2) sums[summary[i]] = summary[i + 1];
  return sums;
}

/// Those of `tensors` that rank 0 lacks, or has other values for.
io::NamedTensors unlike_rank_0(const io::NamedTensors& tensors, const RankMetadata& summaries,
                               int rank) {
  const std::map<int64_t, int64_t> first = by_name(summaries.by_rank[0]);
  const std::vector<int64_t>& summary = summaries.by_rank[rank];
  io::NamedTensors own;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const auto found = first.find(summary[2 * i]);
    if (found == first.end() || found->second != summary[2 * i + 1])
      own.insert(tensors[i].key(), *tensors[i]);
  }
  return own;
}

/// What a file says of one rank, where that differs from rank 0.
struct Difference {
  Difference(const io::Safetensors& file, int rank) {
    const std::string prefix = own_part(rank) + ".";
    for (const auto& item : file.tensors) {
      if (item.key().starts_with(prefix)) tensors[item.key().substr(prefix.size())] = *item;
    }
    for (const auto& [key, value] : file.metadata) {
      if (key.starts_with(prefix)) tensors[key.substr(prefix.size())] = Tensor();
    }
  }

  void apply_to(io::NamedTensors& common) const {
    io::NamedTensors result;
    for (const auto& item : common) {
      if (!tensors.contains(item.key())) result.insert(item.key(), *item);
    }
    for (const auto& [name, tensor] : tensors) {
      if (tensor.defined()) result.insert(name, tensor);
    }
    common = std::move(result);
  }

  /// Undefined for one that the rank lacks.
  std::map<std::string, Tensor> tensors;
};

/// Another number of ranks can only share what all the former ones had in common.
void check_shareable(const io::Safetensors& file, const Checkpoint& checkpoint, int ranks) {
  int former = 0;
  while (file.metadata.contains(random_key(former))) ++former;
  if (former == ranks || former <= 1) return;
  const auto part_of = [](const std::string& name) { return name.substr(0, name.find('.')); };
  std::set<std::string> parts;
  for (const auto& item : checkpoint.tensors()) parts.insert(part_of(item.key()));
  for (int rank = 1; rank < former; ++rank) {
    for (const auto& [name, tensor] : Difference(file, rank).tensors) {
      LACUNA_REQUIRE(
          !parts.contains(part_of(name)),
          "\"{}\" differed among the {} ranks that saved it, but there are {} now. Resume "
          "on as many, leave that part out, or take rank 0's with Checkpoint::load.",
          name, former, ranks);
    }
  }
}

std::optional<RandomState> random_state_of(const io::Metadata& metadata, int rank) {
  const auto own = metadata.find(random_key(rank));
  if (own == metadata.end()) return std::nullopt;
  int64_t seed = 0;
  int64_t draws = 0;
  LACUNA_REQUIRE(std::istringstream(own->second) >> seed >> draws,
                 "the metadata {} must be two integers.", own->first);
  return RandomState{static_cast<uint64_t>(seed), static_cast<uint64_t>(draws)};
}

/// Tensors as a part of a checkpoint.
struct OwnTensors {
  io::NamedTensors state_dict() const { return tensors; }
  void load_state_dict(const io::NamedTensors& state) { tensors = state; }

  io::NamedTensors tensors;
};

}  // namespace

void save(const ProcessGroup& group, const Checkpoint& checkpoint,
          const std::filesystem::path& path) {
  group.together(kSave, [&] {
    const auto [seed, draws] = get_rng_state();
    const RankMetadata states = group.channel().run(
        {.op = kSave, .metadata = {static_cast<int64_t>(seed), static_cast<int64_t>(draws)}});
    io::NamedTensors tensors = checkpoint.tensors();
    const RankMetadata summaries =
        group.channel().run({.op = kSave, .metadata = summarise(tensors)});
    const std::vector<std::string> names = tensors.keys();
    tensors = unlike_rank_0(tensors, summaries, group.rank());
    const std::vector<io::NamedTensors> gathered = gather_on_rank_0(group, tensors);
    if (group.rank() != 0) return;

    Checkpoint whole = checkpoint;
    std::vector<OwnTensors> parts(group.size());
    io::Metadata metadata = {
        {kStampKey, std::to_string(std::chrono::system_clock::now().time_since_epoch().count())}};
    for (int rank = 0; rank < group.size(); ++rank) {
      metadata[random_key(rank)] =
          message("{} {}", states.by_rank[rank][0], states.by_rank[rank][1]);
      parts[rank].tensors = gathered[rank];
      if (!gathered[rank].is_empty()) whole.add(own_part(rank), parts[rank]);
      const std::map<int64_t, int64_t> present = by_name(summaries.by_rank[rank]);
      for (const std::string& name : names) {
        if (!present.contains(checksum(name))) metadata[own_part(rank) + "." + name] = "absent";
      }
    }
    whole.save(path, metadata);
  });
}

bool resume(const ProcessGroup& group, const Checkpoint& checkpoint,
            const std::filesystem::path& path) {
  const auto agree = [&](const std::string& terms) {
    group.channel().run({.op = kResume,
                         .terms = terms,
                         .remedy = "Keep the file where all machines see it, or copy it to each."});
  };
  return group.channel().reporting(kResume, [&] {
    const bool exists = std::filesystem::exists(path);
    agree(exists ? "from a file" : "without a file");
    if (!exists) return false;
    std::optional<RandomState> random;
    checkpoint.load(path, [&](io::Safetensors& file) {
      check_shareable(file, checkpoint, group.size());
      Difference(file, group.rank()).apply_to(file.tensors);
      random = random_state_of(file.metadata, group.rank());
      agree("from a file with the stamp " + file.metadata[kStampKey]);
    });
    if (random) set_rng_state(*random);
    agree("after loading");
    return true;
  });
}

}  // namespace lacuna::distributed
