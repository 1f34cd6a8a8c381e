#include "io/text/column_names.h"

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "io/text/line_scanner.h"
#include "io/text/words.h"

namespace lacuna::io {
namespace {

using namespace std::string_view_literals;
using Words = std::span<const std::string_view>;

constexpr std::array kSourceWords = {"source"sv, "src"sv,    "from"sv,
                                     "origin"sv, "sender"sv, "start"sv};
constexpr std::array kTargetWords = {"target"sv, "tgt"sv, "trg"sv,      "destination"sv, "dest"sv,
                                     "dst"sv,    "to"sv,  "receiver"sv, "recipient"sv,   "end"sv};
/// These count only in this order.
constexpr std::array<std::array<std::string_view, 2>, 8> kOrderedPairs = {{{"u", "v"},
                                                                           {"i", "j"},
                                                                           {"1", "2"},
                                                                           {"row", "col"},
                                                                           {"row", "column"},
                                                                           {"user", "item"},
                                                                           {"user", "movie"},
                                                                           {"citing", "cited"}}};
/// One may stand on either side of such a word, as in "FromNodeId" and "id_1".
constexpr std::array kAffixes = {""sv,      "id"sv,   "nid"sv,    "idx"sv,
                                 "index"sv, "node"sv, "nodeid"sv, "vertex"sv};

constexpr std::array kWeightWords = {"weight"sv, "weights"sv, "edgeweight"sv,
                                     "w"sv,      "value"sv,   "rating"sv};
constexpr std::array kOtherWords = {"id"sv,   "edgeid"sv,    "key"sv,      "label"sv,
                                    "type"sv, "edgetype"sv,  "relation"sv, "date"sv,
                                    "time"sv, "timestamp"sv, "ts"sv,       "timeset"sv};
/// Before a number, these are the names that pandas, R, MATLAB, Spark and Excel make up.
constexpr std::array kPlaceholders = {""sv, "unnamed"sv, "v"sv, "x"sv, "var"sv, "c"sv, "column"sv};

bool contains(Words words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

/// Without spaces and punctuation.
std::string letters_of(std::string_view name) {
  std::string letters(name);
  std::erase_if(letters, [](unsigned char byte) {
    return byte < 0x80 && !is_digit(static_cast<char>(byte)) && (byte < 'a' || byte > 'z');
  });
  return letters;
}

bool names_ids(std::string_view name, Words words) {
  const std::string letters = letters_of(name);
  if (is_integer(letters)) return false;
  return std::ranges::any_of(kAffixes, [&](std::string_view prefix) {
    if (!letters.starts_with(prefix)) return false;
    const std::string_view rest = std::string_view(letters).substr(prefix.size());
    return std::ranges::any_of(words, [&](std::string_view word) {
      return rest.starts_with(word) && contains(kAffixes, rest.substr(word.size()));
    });
  });
}

/// As "target_gene" does.
bool mentions(std::string_view name, Words words) {
  return names_ids(name, words) || std::ranges::any_of(words, [&](std::string_view word) {
           return word != "to" && (name.starts_with(word) || name.ends_with(word));
         });
}

}  // namespace

std::optional<IdColumns> find_id_columns(const ColumnNames& names) {
  std::optional<IdColumns> found;
  int64_t pairs = 0;
  const auto look_for = [&](Words sources, Words targets, bool states_direction) {
    const auto is_source = [&](const std::string& name) { return names_ids(name, sources); };
    const auto is_target = [&](const std::string& name) { return names_ids(name, targets); };
    const auto source = std::ranges::find_if(names, is_source);
    if (source == names.end()) return;
    const auto target = std::ranges::find_if(names, is_target);
    if (target == names.end()) return;
    pairs += std::ranges::count_if(names, is_source) * std::ranges::count_if(names, is_target);
    if (!states_direction && target < source) return;
    found = {static_cast<size_t>(source - names.begin()),
             static_cast<size_t>(target - names.begin()), states_direction};
  };
  look_for(kSourceWords, kTargetWords, true);
  for (const Words pair : kOrderedPairs) look_for(pair.first(1), pair.last(1), false);
  return pairs == 1 ? found : std::nullopt;
}

bool are_reversed(std::string_view first, std::string_view second) {
  return names_ids(first, kTargetWords) && names_ids(second, kSourceWords);
}

bool may_be_reversed(std::string_view first, std::string_view second) {
  return mentions(first, kTargetWords) || mentions(second, kSourceWords) ||
         std::ranges::any_of(kOrderedPairs, [&](Words pair) {
           return names_ids(first, pair.last(1)) && names_ids(second, pair.first(1));
         });
}

bool names_weights(std::string_view name) { return contains(kWeightWords, letters_of(name)); }
bool names_no_weights(std::string_view name) { return contains(kOtherWords, letters_of(name)); }

bool is_placeholder(std::string_view name) {
  const std::string letters = letters_of(name);
  const size_t number = letters.find_last_not_of("0123456789") + 1;
  return letters.empty() ||
         (number < letters.size() && contains(kPlaceholders, letters.substr(0, number)));
}

ColumnNames words_of(std::string_view comment) {
  comment.remove_prefix(comment.rfind(':') + 1);
  ColumnNames words;
  while (!comment.empty()) {
    const std::string_view word = comment.substr(0, comment.find_first_of(" \t,;|"));
    if (std::string name = lower_case(word); !letters_of(name).empty())
      words.push_back(std::move(name));
    comment.remove_prefix(std::min(word.size() + 1, comment.size()));
  }
  return words;
}

}  // namespace lacuna::io
