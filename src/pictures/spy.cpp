// A matrix's entries as SVG.

#include <algorithm>
#include <cmath>
#include <span>

#include "autograd/meta.h"
#include "lacuna/pictures.h"
#include "pictures/markup.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

constexpr int64_t kMostBins = 1024;
// In pixels.
constexpr int64_t kSide = 384;
constexpr int64_t kLargestCell = 32;
constexpr int64_t kMargin = 12;
constexpr int64_t kLine = 18;

struct Cell {
  bool is_stored = false;
  double sum = 0;
  double magnitude = 0;
};

/// One dim of a matrix, cut into bins of equal length.
struct Axis {
  Axis(int64_t size, int64_t most_bins)
      : length(size > 0 ? (size - 1) / most_bins + 1 : 1),
        bins(size > 0 ? (size - 1) / length + 1 : 1) {}

  int64_t length;
  int64_t bins;
};

std::vector<Cell> gather_cells(const CoalescedView& entries, Axis rows, Axis columns) {
  const Tensor indices = entries.pattern->indices().cpu();
  const Tensor values = raw::copy_of(entries.values, kFloat64, kCPU);
  const int64_t nnz = entries.pattern->nnz();
  const int64_t width = product(values.sizes().slice(1));
  const auto* const at = raw::data<int64_t>(indices);
  std::vector<Cell> cells(rows.bins * columns.bins);
  for (int64_t i = 0; i < nnz; ++i) {
    Cell& cell = cells[at[i] / rows.length * columns.bins + at[nnz + i] / columns.length];
    cell.is_stored = true;
    for (const double value : std::span(raw::data<double>(values) + i * width, width)) {
      cell.sum += value;
      cell.magnitude += std::abs(value);
    }
  }
  return cells;
}

std::string paint(const Cell& cell, double darkest) {
  if (!std::isfinite(cell.magnitude)) return R"(fill="#000")";
  if (cell.magnitude == 0) return R"(fill="#bbb")";
  // The root and the floor keep small entries visible beside large ones.
  return message(R"(fill="{}" opacity="{:.2f}")", cell.sum < 0 ? "#1657b0" : "#c2182b",
                 0.15 + 0.85 * std::sqrt(cell.magnitude / darkest));
}

}  // namespace

std::string spy(const Tensor& matrix, const SpyOptions& options) {
  check_defined("spy", "matrix", matrix);
  LACUNA_REQUIRE((is_dense(matrix) ? matrix.dim() : pattern_dim(matrix)) == 2,
                 "spy: matrix has sizes {}, but must have two dims, not counting a sparse tensor's "
                 "dense ones. Select one matrix of it.",
                 matrix.sizes());
  LACUNA_REQUIRE(options.bins >= 1 && options.bins <= kMostBins,
                 "spy: bins is {}, but must be from 1 to {}.", options.bins, kMostBins);
  const autograd::ModeGuard untracked({});
  const CoalescedView entries("spy", "matrix", is_dense(matrix) ? matrix.to_sparse() : matrix);
  const Axis rows(matrix.size(0), options.bins);
  const Axis columns(matrix.size(1), options.bins);
  const std::vector<Cell> cells = gather_cells(entries, rows, columns);
  double darkest = 0;
  for (const Cell& cell : cells) {
    if (std::isfinite(cell.magnitude)) darkest = std::max(darkest, cell.magnitude);
  }

  const int64_t pixels =
      std::clamp<int64_t>(kSide / std::max(rows.bins, columns.bins), 1, kLargestCell);
  const int64_t top = kMargin + (options.title.empty() ? 0 : kLine);
  const int64_t bottom = top + rows.bins * pixels;
  std::string svg = message(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="{0}" height="{1}" viewBox="0 0 {0} {1}" )"
      R"(font-family="sans-serif" font-size="11">)"
      "\n"
      R"(<rect width="{0}" height="{1}" fill="#fff"/>)"
      "\n",
      std::max(kSide, columns.bins * pixels) + 2 * kMargin, bottom + 2 * kLine + kMargin);
  const auto write = [&](int64_t y, const std::string& text) {
    svg += message("<text x=\"{}\" y=\"{}\">{}</text>\n", kMargin, y, text);
  };
  if (!options.title.empty())
    write(top - kMargin / 2,
          R"(<tspan font-size="14">)" + escape_markup(options.title) + "</tspan>");
  svg += message("<g transform=\"translate({} {}) scale({})\" shape-rendering=\"crispEdges\">\n",
                 kMargin, top, pixels);
  for (int64_t i = 0; i < std::ssize(cells); ++i) {
    if (cells[i].is_stored)
      svg += message("<rect x=\"{}\" y=\"{}\" width=\"1\" height=\"1\" {}/>\n", i % columns.bins,
                     i / columns.bins, paint(cells[i], darkest));
  }
  svg += message(
      "</g>\n"
      R"(<rect x="{}" y="{}" width="{}" height="{}" fill="none" stroke="#555"/>)"
      "\n",
      kMargin - 0.5, top - 0.5, columns.bins * pixels + 1, rows.bins * pixels + 1);
  const bool is_binned = rows.length > 1 || columns.length > 1;
  write(bottom + kLine,
        message("{} {}, nnz {}{}", matrix.layout(), matrix.sizes(), entries.pattern->nnz(),
                is_binned ? message(", cells of {} x {}", rows.length, columns.length) : ""));
  write(bottom + 2 * kLine,
        message("red +, blue -, grey 0, black not finite; darkest {:.3g}", darkest));
  return svg + "</svg>\n";
}

}  // namespace lacuna::sparse
