#include "io/text/matrix_market_header.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <initializer_list>
#include <limits>
#include <string>
#include <string_view>

#include "io/formats.h"
#include "io/text/words.h"

namespace lacuna::io {
namespace {

using Field = MatrixMarketHeader::Field;
using Symmetry = MatrixMarketHeader::Symmetry;

void read_marker(LineScanner& scanner) {
  const std::string_view word = scanner.field();
  const std::string marker = lower_case(word);
  // The Network Repository writes a single percent sign.
  if (marker == "%%matrixmarket" || marker == "%matrixmarket") return;
  scanner.reject(
      "found {} in place of the banner. A Matrix Market file is ASCII or UTF-8 text that starts "
      "with a line such as \"%%MatrixMarket matrix coordinate real general\".",
      quote(word));
}

std::string read_choice(LineScanner& scanner, const char* name,
                        std::initializer_list<std::string_view> choices) {
  const std::string_view word = scanner.field();
  std::string choice = lower_case(word);
  if (choice == "complex") scanner.reject("complex values are not supported.");
  if (std::find(choices.begin(), choices.end(), choice) == choices.end()) {
    scanner.reject("the banner's {} is {}. Write one of: {}.", name,
                   word.empty() ? "missing" : quote(word),
                   fmt::format("{}", fmt::join(choices.begin(), choices.end(), ", ")));
  }
  return choice;
}

Field read_field(LineScanner& scanner) {
  const std::string field =
      read_choice(scanner, "field", {"real", "double", "integer", "unsigned-integer", "pattern"});
  if (field == "pattern") return Field::Pattern;
  return field.ends_with("integer") ? Field::Integer : Field::Real;
}

Symmetry read_symmetry(LineScanner& scanner) {
  const std::string symmetry =
      read_choice(scanner, "symmetry", {"general", "symmetric", "skew-symmetric", "hermitian"});
  if (symmetry == "general") return Symmetry::General;
  // Without complex values, hermitian means symmetric.
  return symmetry == "skew-symmetric" ? Symmetry::Skew : Symmetry::Symmetric;
}

int64_t count_array_entries(const LineScanner& scanner, const MatrixMarketHeader& header) {
  const int64_t rows = header.sizes[0];
  const int64_t columns = header.sizes.size() == 2 ? header.sizes[1] : 1;
  if (columns != 0 && rows > std::numeric_limits<int64_t>::max() / columns) {
    scanner.reject("an array of sizes {} has more elements than int64 can count.", header.sizes);
  }
  if (header.symmetry == Symmetry::General) return rows * columns;
  const int64_t below_diagonal = rows * (rows - 1) / 2;
  return header.symmetry == Symmetry::Skew ? below_diagonal : below_diagonal + rows;
}

}  // namespace

MatrixMarketHeader read_matrix_market_header(TextReader& text) {
  MatrixMarketHeader header;
  // The banner itself looks like a comment.
  LineScanner scanner = text.next_line({});
  read_marker(scanner);
  const bool is_vector = read_choice(scanner, "object", {"matrix", "vector"}) == "vector";
  header.is_coordinate = read_choice(scanner, "format", {"coordinate", "array"}) == "coordinate";
  header.field = read_field(scanner);
  header.symmetry = read_symmetry(scanner);
  if (!scanner.accept("%")) scanner.expect_line_end("banner's symmetry", " Start a new line.");
  const bool is_mirrored = header.symmetry != Symmetry::General;
  if (is_vector && is_mirrored) scanner.reject("a vector has no symmetry. Write general.");
  if (!header.is_coordinate && header.field == Field::Pattern) {
    scanner.reject("an array lists values, so its field cannot be pattern. Write real or integer.");
  }

  scanner = text.next_line(kMatrixMarketSyntax);
  header.sizes.push_back(scanner.count(is_vector ? "length" : "number of rows"));
  if (!is_vector) header.sizes.push_back(scanner.count("number of columns"));
  if (is_mirrored && header.sizes[0] != header.sizes[1]) {
    scanner.reject("the sizes are {}, but a matrix with a symmetry must be square.", header.sizes);
  }
  header.entries = header.is_coordinate ? scanner.count("number of entries", kMaxEntries)
                                        : count_array_entries(scanner, header);
  scanner.expect_line_end(header.is_coordinate ? "number of entries" : "array's sizes");
  return header;
}

}  // namespace lacuna::io
