#include "io/node_ids.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <functional>
#include <unordered_map>

#include "lacuna/core/runtime.h"
#include "lacuna/ops/factories.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

constexpr int64_t kGrain = 1 << 15;

/// [2, edges], with `node_of(id)` for each of `pairs`.
template <class NodeOf>
Tensor edge_index_of(const Tensor& pairs, const NodeOf& node_of) {
  const int64_t edges = pairs.numel() / 2;
  Tensor edge_index = empty({2, edges}, kInt64);
  const int64_t* const ids = pairs.data_ptr<int64_t>();
  auto* const nodes = edge_index.data_ptr<int64_t>();
  parallel_for(0, edges, kGrain, [=](int64_t first, int64_t last) {
    for (int64_t edge = first; edge < last; ++edge) {
      nodes[edge] = node_of(ids[2 * edge]);
      nodes[edges + edge] = node_of(ids[2 * edge + 1]);
    }
  });
  return edge_index;
}

EdgeList without_weights(Tensor edge_index, int64_t nodes, Tensor ids = {}) {
  return {std::move(edge_index), {}, nodes, std::move(ids), {}};
}

/// For ids from `low` that lie within `span`, at a bit for each that could occur. A node's number
/// is how many bits come before its own, and so the tables stay in the cache.
EdgeList number_by_bits(const Tensor& pairs, int64_t low, int64_t span) {
  const int64_t* const ids = pairs.data_ptr<int64_t>();
  std::vector<uint64_t> occurs(span / 64 + 1);
  parallel_for(0, pairs.numel(), kGrain, [=, words = occurs.data()](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const auto place = static_cast<uint64_t>(ids[i] - low);
      const std::atomic_ref word(words[place / 64]);
      const uint64_t bit = uint64_t{1} << (place % 64);
      if ((word.load(std::memory_order_relaxed) & bit) == 0)
        word.fetch_or(bit, std::memory_order_relaxed);
    }
  });

  std::vector<int64_t> before(occurs.size());
  std::vector<int64_t> distinct;
  for (size_t word = 0; word < occurs.size(); ++word) {
    before[word] = std::ssize(distinct);
    for (uint64_t bits = occurs[word]; bits != 0; bits &= bits - 1)
      distinct.push_back(low + static_cast<int64_t>(64 * word + std::countr_zero(bits)));
  }
  const auto node_of = [low, words = occurs.data(), counts = before.data()](int64_t id) {
    const auto place = static_cast<uint64_t>(id - low);
    return counts[place / 64] + std::popcount(words[place / 64] & ~(~uint64_t{0} << (place % 64)));
  };
  return without_weights(edge_index_of(pairs, node_of), std::ssize(distinct),
                         from_blob(distinct.data(), std::ssize(distinct), kInt64).clone());
}

size_t words_for(size_t bytes) { return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t); }

/// Compares integers that have no plus sign and no leading zeros.
bool is_smaller_integer(std::string_view a, std::string_view b) {
  if (a.starts_with('-') != b.starts_with('-')) return a.starts_with('-');
  if (a.starts_with('-')) std::swap(a, b);
  return std::pair(a.size(), a) < std::pair(b.size(), b);
}

}  // namespace

EdgeList keep_integer_ids(const Tensor& pairs) {
  return without_weights(edge_index_of(pairs, std::identity()),
                         pairs.numel() == 0 ? 0 : pairs.max().item<int64_t>() + 1);
}

EdgeList number_integer_ids(const Tensor& pairs) {
  if (pairs.numel() > 0) {
    const auto low = pairs.min().item<int64_t>();
    const auto span = static_cast<uint64_t>(pairs.max().item<int64_t>()) - low;
    // The tables are then no larger than the ids themselves.
    if (span / 32 <= static_cast<uint64_t>(pairs.numel()))
      return number_by_bits(pairs, low, static_cast<int64_t>(span));
  }
  const auto [ids, nodes, counts] = unique(pairs, true, true);
  return without_weights(edge_index_of(nodes, std::identity()), ids.numel(), ids);
}

void push_text_id(std::string_view id, List& keys, List& letters) {
  keys.push(std::ssize(id));
  keys.push(static_cast<int64_t>(std::hash<std::string_view>()(id) >> 32U));
  const size_t start = letters.words.size();
  letters.words.resize(start + words_for(id.size()));
  std::memcpy(&letters.words[start], id.data(), id.size());
}

EdgeList number_text_ids(const Tensor& keys, const Tensor& letters, bool are_integers) {
  const int64_t count = keys.numel() / 2;
  const int64_t* const key = keys.data_ptr<int64_t>();
  const Tensor first_places = empty(count, kInt64);
  auto* const first_place = first_places.data_ptr<int64_t>();
  // Each thread looks after the ids with some of the hashes, and finds where each first occurs.
  std::vector<std::unordered_map<std::string_view, int64_t>> shards(get_num_threads());
  parallel_for(0, std::ssize(shards), 1, [&](int64_t shard, int64_t) {
    const int64_t* word = letters.data_ptr<int64_t>();
    for (int64_t i = 0; i < count; word += words_for(key[2 * i]), ++i) {
      if (key[2 * i + 1] * std::ssize(shards) >> 32 != shard) continue;
      const std::string_view id(reinterpret_cast<const char*>(word), key[2 * i]);
      first_place[i] = shards[shard].try_emplace(id, i).first->second;
    }
  });

  std::vector<std::pair<std::string_view, int64_t>> distinct;
  for (const auto& shard : shards) distinct.insert(distinct.end(), shard.begin(), shard.end());
  std::ranges::sort(distinct, [&](const auto& a, const auto& b) {
    return are_integers ? is_smaller_integer(a.first, b.first) : a.first < b.first;
  });
  std::vector<int64_t> node_at(count);
  std::vector<std::string> names;
  names.reserve(distinct.size());
  for (const auto& [id, place] : distinct) {
    node_at[place] = std::ssize(names);
    names.emplace_back(id);
  }
  return {edge_index_of(first_places, [&](int64_t place) { return node_at[place]; }),
          {},
          std::ssize(distinct),
          {},
          std::move(names)};
}

}  // namespace lacuna::io
