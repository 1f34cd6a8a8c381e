// A model that is too large for one file comes as shards, and a JSON index of which holds what.

#include <map>
#include <nlohmann/json.hpp>

#include "io/formats.h"
#include "io/text/words.h"

namespace lacuna::io {
namespace {

using ShardOfTensor = std::map<std::string, std::string>;

ShardOfTensor read_weight_map(const InputFile& index) {
  try {
    return nlohmann::json::parse(index.text(0, index.size())).at("weight_map").get<ShardOfTensor>();
  } catch (const nlohmann::json::exception&) {
    fail("this is no index of shards, whose \"weight_map\" gives the file of each tensor.");
  }
}

template <class Body>
void naming_shard(const std::string& name, const Body& body) {
  try {
    body();
  } catch (const Error& error) {
    fail_again(error, "shard {}: {}", quote_name(name), error.what());
  }
}

Safetensors read_shards(const ShardOfTensor& shard_of, const std::filesystem::path& folder) {
  // All stay open from first to last, so that none changes unseen while another is read.
  std::map<std::string, Source> shards;
  for (const auto& item : shard_of) {
    const std::string& name = item.second;
    naming_shard(name, [&] {
      LACUNA_REQUIRE(name.find('/') == std::string::npos, "it must lie beside the index.");
      if (!shards.contains(name)) shards.try_emplace(name, folder / name);
    });
  }
  Safetensors whole;
  std::map<std::string, Tensor> tensors;
  for (const auto& shard : shards) {
    naming_shard(shard.first, [&] {
      const Source& source = shard.second;
      Safetensors part =
          source.file().unless_changed([&] { return source.with_contents(read_safetensors_file); });
      whole.metadata.merge(part.metadata);
      for (const auto& item : part.tensors) {
        const auto listed = shard_of.find(item.key());
        LACUNA_REQUIRE(listed != shard_of.end() && listed->second == shard.first,
                       "it holds {}, which the index does not place there. Get both anew.",
                       quote_name(item.key()));
        tensors.emplace(item.key(), *item);
      }
    });
  }
  for (const auto& shard : shards)
    naming_shard(shard.first, [&] { shard.second.file().check_unchanged(); });
  for (const auto& [name, shard] : shard_of) {
    LACUNA_REQUIRE(tensors.contains(name), "shard {} lacks {}. Get it and the index anew.",
                   quote_name(shard), quote_name(name));
    whole.tensors.insert(name, tensors.at(name));
  }
  return whole;
}

}  // namespace

Safetensors read_safetensors(const std::filesystem::path& path) {
  const Source source(path);
  return source.file().unless_changed([&] {
    if (!lower_case(path.string()).ends_with(".index.json"))
      return source.with_contents(read_safetensors_file);
    return read_shards(source.with_contents(read_weight_map), path.parent_path());
  });
}

}  // namespace lacuna::io
