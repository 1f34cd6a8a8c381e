// The Deep Learning Matrix Collection's format: a line "rows, columns, entries", a line of CSR
// offsets and a line of column indices. It has no values.

#include <algorithm>

#include "io/formats.h"
#include "io/sparse_parts.h"
#include "io/text/text_reader.h"
#include "io/text/text_writer.h"
#include "lacuna/ops/factories.h"

namespace lacuna::io {
namespace {

constexpr Syntax kSizesSyntax = {.comments = "#%", .separator = ","};
constexpr Syntax kListSyntax = {.comments = "#%", .has_endless_lines = true};

void write_line(const Tensor& numbers, TextWriter& text) {
  const int64_t* const number = numbers.data_ptr<int64_t>();
  // As in the collection's files, a space follows the last number too.
  text.write_records(numbers.numel(),
                     [=](char* out, int64_t i) { return put(out, number[i], ' '); });
  text.write("\n");
}

}  // namespace

Tensor read_smtx(const Source& source) {
  TextReader text(source);
  LineScanner sizes = text.next_line(kSizesSyntax);
  if (sizes.whole_line().find(',') == std::string_view::npos)
    sizes.reject(R"(expected the sizes, as in "512, 2048, 104857".)");
  const int64_t rows = sizes.count("number of rows", INT32_MAX);
  const int64_t columns = sizes.count("number of columns", INT32_MAX);
  const int64_t entries = sizes.count("number of entries", kMaxEntries);
  sizes.expect_line_end("number of entries", " Start a new line.");

  const int64_t total = rows + 1 + entries;
  const int64_t largest = std::max(entries, columns - 1);
  const Tensor numbers =
      text.read_records(kListSyntax, {{kInt32, total}}, Declared{total, "offsets and indices"},
                        [=](LineScanner& scanner, Lists& lists) {
                          lists[0].push(scanner.count("offset or index", largest));
                        })[0];
  Tensor pattern = from_compressed(numbers.slice(0, 0, rows + 1), numbers.slice(0, rows + 1),
                                   ones(entries, kFloat64), {rows, columns}, kSparseCsr);
  LACUNA_REQUIRE(pattern._nnz() == entries, "a row lists a column twice. Remove the repeat.");
  return pattern;
}

void write_smtx(const Tensor& tensor, const std::filesystem::path& path, bool compress) {
  check_plain_matrix(tensor, ".smtx");
  const Tensor matrix = tensor.to_sparse_csr();
  LACUNA_REQUIRE((matrix._values() == 1).all().item<bool>(),
                 ".smtx holds a pattern, and would lose values other than 1. Save "
                 "a.with_values(ones_like(a._values())) of a coalesced tensor, or use .npz.");
  TextWriter text(path, compress);
  text.write(message("{}, {}, {}\n", matrix.size(0), matrix.size(1), matrix._nnz()));
  write_line(matrix.crow_indices(), text);
  write_line(matrix.col_indices(), text);
  text.commit();
}

}  // namespace lacuna::io
