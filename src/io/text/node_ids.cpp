#include "io/text/node_ids.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstring>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "lacuna/ops/factories.h"
#include "lacuna/parallel.h"

namespace lacuna::io {
namespace {

constexpr int64_t kGrain = 1 << 15;
constexpr int64_t kSmallTable = 1 << 12;
constexpr auto kRelaxed = std::memory_order_relaxed;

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

/// Without an instruction set of its own, `std::popcount` is a call that costs as much as the
/// lookup.
uint32_t count_bits(uint32_t bits) {
  bits -= bits >> 1U & 0x55555555U;
  bits = (bits & 0x33333333U) + (bits >> 2U & 0x33333333U);
  return ((bits + (bits >> 4U)) & 0x0F0F0F0FU) * 0x01010101U >> 24U;
}

/// Which of some consecutive ids occur, and how many smaller ones do. At two bits an id, a table of
/// these stays in the cache where one of nodes would not.
struct Occurrences {
  static constexpr uint64_t kIds = 32;

  static uint32_t bit_of(uint64_t place) { return uint32_t{1} << place % kIds; }
  int64_t node_at(uint64_t place) const {
    return int64_t{before} + count_bits(bits & (bit_of(place) - 1));
  }

  uint32_t bits = 0;
  uint32_t before = 0;
};

/// For ids among the `range` numbers from `low`.
EdgeList number_by_table(const Tensor& pairs, int64_t low, int64_t range) {
  constexpr uint64_t kIds = Occurrences::kIds;
  const int64_t* const ids = pairs.data_ptr<int64_t>();
  std::vector<Occurrences> table(range / kIds + 1);
  Occurrences* const words = table.data();
  parallel_for(0, pairs.numel(), kGrain, [=](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      const uint64_t place = ids[i] - low;
      // Reading first leaves the cache line shared among threads.
      const std::atomic_ref bits(words[place / kIds].bits);
      const uint32_t bit = Occurrences::bit_of(place);
      if ((bits.load(kRelaxed) & bit) == 0) bits.fetch_or(bit, kRelaxed);
    }
  });
  uint32_t nodes = 0;
  for (Occurrences& word : table) word.before = std::exchange(nodes, nodes + count_bits(word.bits));

  const Tensor distinct = empty(nodes, kInt64);
  auto* next = distinct.data_ptr<int64_t>();
  for (size_t word = 0; word < table.size(); ++word) {
    for (uint32_t bits = table[word].bits; bits != 0; bits &= bits - 1)
      *next++ = low + static_cast<int64_t>(word * kIds) + std::countr_zero(bits);
  }
  const auto node_of = [=](int64_t id) {
    return words[static_cast<uint64_t>(id - low) / kIds].node_at(id - low);
  };
  return without_weights(edge_index_of(pairs, node_of), nodes, distinct);
}

size_t words_for(size_t bytes) { return (bytes + sizeof(int64_t) - 1) / sizeof(int64_t); }

std::vector<std::string_view> unpack(const Tensor& keys, const Tensor& letters) {
  std::vector<std::string_view> ids(keys.numel() / 2);
  const int64_t* const key = keys.data_ptr<int64_t>();
  const int64_t* word = letters.data_ptr<int64_t>();
  for (size_t i = 0; i < ids.size(); word += words_for(key[2 * i]), ++i)
    ids[i] = {reinterpret_cast<const char*>(word), static_cast<size_t>(key[2 * i])};
  return ids;
}

/// The different `ids`. `groups` comes with one of `count` numbers for each hash, and leaves with
/// each id's place in the result.
std::vector<std::string_view> tell_apart(const std::vector<std::string_view>& ids, int64_t* groups,
                                         int64_t count) {
  constexpr int64_t kCollision = -1;
  std::vector<std::string_view> distinct(count);
  for (size_t i = 0; i < ids.size(); ++i) distinct[groups[i]] = ids[i];
  parallel_for(0, std::ssize(ids), kGrain, [&](int64_t first, int64_t last) {
    for (int64_t i = first; i < last; ++i) {
      if (ids[i] != distinct[groups[i]]) groups[i] = kCollision;
    }
  });
  std::map<std::string_view, int64_t> collided;
  for (size_t i = 0; i < ids.size(); ++i) {
    if (groups[i] != kCollision) continue;
    const auto [known, is_new] = collided.try_emplace(ids[i], distinct.size());
    if (is_new) distinct.push_back(ids[i]);
    groups[i] = known->second;
  }
  return distinct;
}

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
    // The table is then at most half as large as the ids themselves.
    if (span < std::min<uint64_t>(16 * pairs.numel() + kSmallTable, UINT32_MAX))
      return number_by_table(pairs, low, static_cast<int64_t>(span) + 1);
  }
  const auto [ids, nodes, counts] = unique(pairs, true, true);
  return without_weights(edge_index_of(nodes, std::identity()), ids.numel(), ids);
}

void push_text_id(std::string_view id, List& keys, List& letters) {
  keys.push(std::ssize(id));
  keys.push(static_cast<int64_t>(std::hash<std::string_view>()(id) >> 33U));
  const size_t start = letters.words.size();
  letters.words.resize(start + words_for(id.size()));
  std::memcpy(&letters.words[start], id.data(), id.size());
}

EdgeList number_text_ids(const Tensor& keys, const Tensor& letters, bool are_integers) {
  // Sorting hashes streams through memory, where a table of the ids would miss the cache for each.
  const auto [hashes, groups, counts] =
      unique(keys.slice(0, 1, std::nullopt, 2).to(kInt32), true, true);
  std::vector<std::pair<std::string, size_t>> sorted;
  for (const std::string_view id :
       tell_apart(unpack(keys, letters), groups.data_ptr<int64_t>(), hashes.numel()))
    sorted.emplace_back(id, sorted.size());
  std::ranges::sort(sorted, [&](const auto& a, const auto& b) {
    return are_integers ? is_smaller_integer(a.first, b.first) : a.first < b.first;
  });

  std::vector<int64_t> node_of(sorted.size());
  std::vector<std::string> names;
  names.reserve(sorted.size());
  for (auto& [id, group] : sorted) {
    node_of[group] = std::ssize(names);
    names.push_back(std::move(id));
  }
  EdgeList edges = without_weights(
      edge_index_of(groups, [&](int64_t group) { return node_of[group]; }), std::ssize(names));
  edges.names = std::move(names);
  return edges;
}

}  // namespace lacuna::io
