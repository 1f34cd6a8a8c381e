// The entries of a Matrix Market file.

#include <cstdint>
#include <limits>
#include <type_traits>
#include <utility>

#include "io/formats.h"
#include "io/sparse_parts.h"
#include "io/text/matrix_market_header.h"
#include "io/text/text_writer.h"
#include "lacuna/ops/factories.h"

namespace lacuna::io {
namespace {

using Field = MatrixMarketHeader::Field;
using Symmetry = MatrixMarketHeader::Symmetry;

/// A 1-based index in the file, made 0-based.
int64_t read_index(LineScanner& scanner, const char* name, int64_t size) {
  const auto index = scanner.number<int64_t>(name);
  if (index < 1 || index > size) {
    scanner.reject("the {} is {}, but must lie in 1 to {}.{}", name, index, size,
                   index == 0 ? " Matrix Market counts from 1: shift 0-based indices." : "");
  }
  return index - 1;
}

template <class T>
T read_value(LineScanner& scanner, Symmetry symmetry) {
  const T value = scanner.number<T>("value");
  if (std::is_integral_v<T> && symmetry == Symmetry::Skew &&
      value == std::numeric_limits<T>::min()) {
    scanner.reject("skew symmetry negates the value {}, which then does not fit in int64.", value);
  }
  return value;
}

/// The value across the diagonal from `value`.
template <class T>
T mirror(T value, Symmetry symmetry) {
  return symmetry == Symmetry::Skew ? -value : value;
}

template <class T>
Tensor read_coordinates(TextReader& text, const MatrixMarketHeader& header) {
  const int64_t dims = std::ssize(header.sizes);
  const int64_t rows = header.sizes[0];
  const int64_t columns = dims == 2 ? header.sizes[1] : 1;
  const Symmetry symmetry = header.symmetry;
  const bool is_pattern = header.field == Field::Pattern;
  const int64_t most = header.entries * (symmetry == Symmetry::General ? 1 : 2);

  std::vector<Tensor> parts = text.read_records(
      kMatrixMarketSyntax,
      {{index_dtype(std::max(rows, columns)), dims * most}, {kDtypeOf<T>, most}},
      Declared{header.entries, "entries"}, [=](LineScanner& scanner, Lists& lists) {
        const int64_t row = read_index(scanner, dims == 2 ? "row index" : "index", rows);
        const int64_t column = dims == 2 ? read_index(scanner, "column index", columns) : 0;
        const T value = is_pattern ? 1 : read_value<T>(scanner, symmetry);
        // Collections call a matrix a pattern and yet list values, which SciPy passes over too.
        if (is_pattern && !scanner.at_line_end()) scanner.number<double>("value");
        scanner.expect_line_end("value");
        lists[0].push(row);
        if (dims == 2) lists[0].push(column);
        lists[1].push(value);
        if (symmetry == Symmetry::General) return;
        if (row != column) {
          lists[0].push(column);
          lists[0].push(row);
          lists[1].push(mirror(value, symmetry));
        } else if (symmetry == Symmetry::Skew && value != 0) {
          scanner.reject("the diagonal holds {}, but in a skew-symmetric matrix it is zero.",
                         value);
        }
      });
  Tensor indices = std::exchange(parts[0], {}).view({parts[1].numel(), dims}).t();
  return from_listed(std::move(indices), parts[1], header.sizes);
}

/// `listed` runs down the columns of the lower triangle, without the diagonal if skew.
template <class T>
Tensor from_triangle(const T* listed, int64_t size, Symmetry symmetry) {
  Tensor matrix = zeros({size, size}, kDtypeOf<T>);
  T* const elements = matrix.data_ptr<T>();
  for (int64_t column = 0; column < size; ++column) {
    for (int64_t row = column + (symmetry == Symmetry::Skew ? 1 : 0); row < size; ++row) {
      elements[row * size + column] = *listed;
      elements[column * size + row] = mirror(*listed++, symmetry);
    }
  }
  return matrix;
}

template <class T>
Tensor read_array(TextReader& text, const MatrixMarketHeader& header) {
  Tensor listed = text.read_records(kMatrixMarketSyntax, {{kDtypeOf<T>, header.entries}},
                                    Declared{header.entries, "entries"},
                                    [&](LineScanner& scanner, Lists& lists) {
                                      lists[0].push(read_value<T>(scanner, header.symmetry));
                                      scanner.expect_line_end("value");
                                    })[0];
  if (header.sizes.size() == 1) return listed;
  if (header.symmetry != Symmetry::General)
    return from_triangle(listed.data_ptr<T>(), header.sizes[0], header.symmetry);
  // The file runs down one column after another.
  return listed.view({header.sizes[1], header.sizes[0]}).t().contiguous();
}

template <class T>
Tensor read_entries(TextReader& text, const MatrixMarketHeader& header) {
  return header.is_coordinate ? read_coordinates<T>(text, header) : read_array<T>(text, header);
}

template <class T>
void write_entries(const Tensor& matrix, TextWriter& text) {
  const bool is_dense = matrix.layout() == kStrided;
  const Tensor listed = is_dense || matrix.is_sparse() ? matrix : matrix.to_sparse();
  const Tensor values = (is_dense ? matrix.t() : listed._values()).to(kDtypeOf<T>).contiguous();
  const T* const value = values.data_ptr<T>();
  const int64_t count = values.numel();
  text.write(message("%%MatrixMarket matrix {} {} general\n{} {}{}\n",
                     is_dense ? "array" : "coordinate", std::is_integral_v<T> ? "integer" : "real",
                     matrix.size(0), matrix.size(1), is_dense ? "" : message(" {}", count)));
  if (is_dense)
    return text.write_records(count,
                              [=](char* out, int64_t i) { return put(out, value[i], '\n'); });

  const Tensor indices = listed._indices();
  const int64_t* const row = indices.data_ptr<int64_t>();
  const int64_t* const column = row + count;
  text.write_records(count, [=](char* out, int64_t i) {
    return put(put(put(out, row[i] + 1, ' '), column[i] + 1, ' '), value[i], '\n');
  });
}

}  // namespace

Tensor read_matrix_market(const Source& source) {
  TextReader text(source);
  const MatrixMarketHeader header = read_matrix_market_header(text);
  return header.field == Field::Integer ? read_entries<int64_t>(text, header)
                                        : read_entries<double>(text, header);
}

void write_matrix_market(const Tensor& tensor, const std::filesystem::path& path, bool compress) {
  // The format has vectors too, but SciPy and MATLAB do not read them.
  check_plain_matrix(tensor, "Matrix Market");
  TextWriter text(path, compress);
  if (tensor.is_floating_point()) {
    write_entries<double>(tensor, text);
  } else {
    write_entries<int64_t>(tensor, text);
  }
  text.commit();
}

}  // namespace lacuna::io
