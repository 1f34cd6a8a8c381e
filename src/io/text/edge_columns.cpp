#include "io/text/edge_columns.h"

#include <algorithm>
#include <utility>

#include "io/text/words.h"
#include "support/check.h"

namespace lacuna::io {
namespace {

class Casting {
 public:
  using enum ColumnRole;

  Casting(std::vector<ColumnRole> roles, const ColumnNames& names, const EdgeListOptions& options)
      : roles_(std::move(roles)), names_(names), options_(options), data_(free_columns()) {}

  std::vector<ColumnRole> run() && {
    give_chosen(Source, options_.source());
    give_chosen(Target, options_.target());
    if (!has(Attributes) || std::holds_alternative<int64_t>(options_.weight()))
      give_chosen(Weight, options_.weight());
    const bool is_weight_settled = !options_.weighted() || has_third_as_weight();
    give_named_ids();
    if (data_.size() > 2 && !has(Weight)) give_named_weight();
    give_remaining_ids(is_weight_settled);
    if (!options_.weighted()) {
      std::ranges::replace(roles_, Weight, Unused);
    } else if (!has(Weight)) {
      give_remaining_weight();
    }
    return std::move(roles_);
  }

 private:
  bool has(ColumnRole role) const { return std::ranges::count(roles_, role) > 0; }
  bool has_third_as_weight() const { return data_.size() > 2 && roles_[data_[2]] == Weight; }
  bool are_unnamed(const std::vector<size_t>& columns) const {
    return std::ranges::all_of(columns, [&](size_t at) { return is_placeholder(names_[at]); });
  }

  std::vector<size_t> free_columns() const {
    std::vector<size_t> columns;
    for (size_t column = 0; column < names_.size(); ++column) {
      if (roles_[column] == Unused) columns.push_back(column);
    }
    return columns;
  }

  void give_chosen(ColumnRole role, const EdgeListOptions::Column& column) {
    size_t position = 0;
    if (const auto* name = std::get_if<std::string>(&column)) {
      position = std::ranges::find(names_, lower_case(*name)) - names_.begin();
      LACUNA_REQUIRE(position < names_.size(), "no header here names a column {}.", quote(*name));
    } else if (const auto* number = std::get_if<int64_t>(&column)) {
      LACUNA_REQUIRE(*number >= 0 && *number < std::ssize(names_),
                     "there is no column {}, since they count from 0 to {}.", *number,
                     names_.size() - 1);
      position = *number;
    } else {
      return;
    }
    LACUNA_REQUIRE(roles_[position] != Source && roles_[position] != Target,
                   "column {} is chosen twice. Give source, target and weight one each.", position);
    roles_[position] = role;
  }

  void give_named_ids() {
    if (are_unnamed(data_)) return;
    const std::optional<IdColumns> ids = find_id_columns(names_);
    const auto may_take = [&](ColumnRole role, size_t column) {
      return roles_[column] == (has(role) ? role : Unused);
    };
    if (!ids || !may_take(Source, ids->source) || !may_take(Target, ids->target)) return;
    roles_[ids->source] = Source;
    roles_[ids->target] = Target;
  }

  void give_named_weight() {
    std::vector<size_t> columns = free_columns();
    std::erase_if(columns, [&](size_t column) { return !names_weights(names_[column]); });
    if (columns.size() > 1)
      std::erase_if(columns, [&](size_t column) { return names_[column] != "weight"; });
    if (columns.size() == 1) roles_[columns[0]] = Weight;
  }

  void give_remaining_ids(bool is_weight_settled) {
    const size_t missing = (has(Source) ? 0 : 1) + (has(Target) ? 0 : 1);
    if (missing == 0) return;
    const std::vector<size_t> free = free_columns();
    LACUNA_REQUIRE(free.size() >= missing,
                   "no columns are left for the ids. Set source(column) and target(column).");
    const bool first_two_serve =
        missing == 2 && are_unnamed(free) && (is_weight_settled || data_.size() == 3);
    LACUNA_REQUIRE(
        free.size() == missing || first_two_serve,
        "no usual names tell which of the {} columns hold the ids. Set source(column) and "
        "target(column), and weight(column) or weighted(false).",
        data_.size());
    LACUNA_REQUIRE(missing == 1 || !may_be_reversed(names_[free[0]], names_[free[1]]),
                   "edges may not run from column {} to {}. Set source(column) and target(column).",
                   quote(names_[free[0]]), quote(names_[free[1]]));
    if (!has(Source)) roles_[free[0]] = Source;
    if (!has(Target)) roles_[free[missing - 1]] = Target;
  }

  void give_remaining_weight() {
    for (const size_t column : free_columns()) {
      const std::string& name = names_[column];
      if (names_no_weights(name)) continue;
      LACUNA_REQUIRE(
          data_.size() == 3 && column == data_[2] && is_placeholder(name) && !has(Attributes),
          "column {0} may or may not hold weights. Set weight({0}) or weighted(false).",
          is_placeholder(name) ? std::to_string(column) : quote(name));
      roles_[column] = LikelyWeight;
    }
  }

  std::vector<ColumnRole> roles_;
  const ColumnNames& names_;
  const EdgeListOptions& options_;
  /// The columns that were free at first.
  std::vector<size_t> data_;
};

}  // namespace

std::vector<ColumnRole> assign_columns(std::vector<ColumnRole> roles, const ColumnNames& names,
                                       const EdgeListOptions& options) {
  return Casting(std::move(roles), names, options).run();
}

}  // namespace lacuna::io
