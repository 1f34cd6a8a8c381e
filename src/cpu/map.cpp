// The strided iteration engine. It walks the index space in small two-dimensional tiles and stages
// each operand that is not already a contiguous row of the compute type. So strides, broadcasting
// and dtypes are handled here once, and a function needs only one tight loop per compute type.

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "cpu/parallel.h"
#include "cpu/row_functions.h"
#include "cpu/tile.h"
#include "kernels/elementwise.h"

namespace lacuna::cpu {
namespace {

using kernels::ceil_div;
using kernels::Function;
using kernels::kMaxInputs;
using kernels::Map;

/// Rows shorter than this are joined, since a call per row would cost more than staging them.
constexpr int64_t kShortRow = kRepeatedBytes;
/// A transposed operand is read a cache line or two at a time.
constexpr int64_t kTransposedRows = 16;
/// With fewer elements than this, finding a tile costs more than working on it.
constexpr int64_t kSmallTile = 128;

std::span<const Map::Array> inputs_of(const Map& args) {
  return {args.inputs.data(), static_cast<size_t>(args.input_count)};
}

/// The dtype of the rows that the function is given: bfloat16 if that loses nothing. A number
/// beside other inputs stays in float32.
ScalarType row_type(const Map& args) {
  if (args.compute != kFloat32 || args.output.dtype != kBFloat16) return args.compute;
  const bool fits = std::ranges::all_of(inputs_of(args), [&](const Map::Array& input) {
    return input.dtype == kBFloat16 || input.dtype == kBool ||
           (input.on_host && args.input_count > 1);
  });
  return fits ? kBFloat16 : kFloat32;
}

class TileWalk {
 public:
  explicit TileWalk(const Map& args)
      : args_(args),
        dtype_(row_type(args)),
        function_(args.function == Function::copy ? nullptr : row_function(args.function, dtype_)) {
    size_t widest = std::max(elementSize(dtype_), elementSize(args.output.dtype));
    bool transposed = false;
    for (int i = 0; i < args.input_count; ++i) {
      const Map::Array& input = args.inputs[i];
      // A single number is cast before it is spread, so its own width does not matter.
      if (!input.on_host) widest = std::max(widest, elementSize(input.dtype));
      for (int dim = 1; dim < args.rank && input.strides[0] > 1 && !transposed; ++dim) {
        transposed = input.strides[dim] == 1;
        if (transposed) row_dim_ = dim;
      }
    }
    if (!transposed && args.rank > 2 && args.sizes[0] * args.sizes[1] < kSmallTile &&
        args.sizes[2] > 4 * args.sizes[1])
      row_dim_ = 2;
    const bool long_rows = has_long_ready_rows();
    const int64_t capacity = long_rows ? kTaskElements / 2 : kTileBytes / widest;
    rows_ = args.rank > 1 ? args.sizes[row_dim_] : 1;
    tile_columns_ = std::min(args.sizes[0],
                             transposed ? capacity / std::min(rows_, kTransposedRows) : capacity);
    if (args.rank == 1) {
      tile_count_ = column_tiles_ =
          args.sizes[0] <= capacity ? 1 : ceil_div(args.sizes[0], capacity);
      return;
    }
    tile_rows_ = std::min(rows_, capacity / tile_columns_);
    if (long_rows) tile_rows_ = std::min(tile_rows_, kTileBytes / kRepeatedBytes);
    column_tiles_ = ceil_div(args.sizes[0], tile_columns_);
    row_tiles_ = ceil_div(rows_, tile_rows_);
    tile_count_ = column_tiles_ * row_tiles_;
    for (int dim = 1; dim < args.rank; ++dim) {
      if (dim != row_dim_) tile_count_ *= args.sizes[dim];
    }
  }

  void run() const {
    if (tile_count_ == 1) return run_tiles(0, 1);
    for_each_range(tile_count_, kTaskElements / (tile_rows_ * tile_columns_),
                   [this](int64_t begin, int64_t end) { run_tiles(begin, end); });
  }

 private:
  using Position = std::array<int64_t, kMaxDims>;

  /// An operand's contiguous copy, and what it was last filled from.
  struct Stage {
    alignas(64) std::array<char, kTileBytes> bytes;
    Tile source = {};
    ScalarType held_dtype = {};
    int64_t rows = 0;
    int64_t columns = 0;

    /// One row stands for any number of them.
    Tile hold(const Tile& tile, ScalarType dtype, int64_t tile_rows, int64_t tile_columns) {
      const Tile copy = {bytes.data(), dtype, tile_rows > 1 ? tile_columns : 0, 1};
      // A broadcast operand is the same in one tile after another.
      if (source != tile || held_dtype != dtype || rows < tile_rows || columns != tile_columns) {
        copy_tile(copy, tile, tile_rows, tile_columns);
        source = tile;
        held_dtype = dtype;
        rows = tile_rows;
        columns = tile_columns;
      }
      return copy;
    }
  };

  /// Whether nothing is staged but one number for each row, so that tiles may be larger.
  bool has_long_ready_rows() const {
    const ScalarType dtype = function_ != nullptr ? dtype_ : args_.output.dtype;
    const auto is_ready = [dtype](const Map::Array& array) {
      return array.dtype == dtype && array.strides[0] == 1;
    };
    return args_.sizes[0] >= kShortRow && is_ready(args_.output) &&
           std::ranges::all_of(inputs_of(args_), [&](const Map::Array& input) {
             return is_ready(input) || input.on_host ||
                    (input.dtype == dtype && input.strides[0] == 0);
           });
  }

  Position position_of(int64_t tile) const {
    Position position;
    std::fill_n(position.begin(), args_.rank, 0);
    for (int dim = 0; dim < args_.rank && tile != 0; ++dim) {
      const int64_t steps = dim == 0          ? column_tiles_
                            : dim == row_dim_ ? row_tiles_
                                              : args_.sizes[dim];
      position[dim] = tile % steps * step_of(dim);
      tile /= steps;
    }
    return position;
  }

  int64_t step_of(int dim) const {
    return dim == 0 ? tile_columns_ : dim == row_dim_ ? tile_rows_ : 1;
  }

  void advance(Position& position) const {
    for (int dim = 0; dim < args_.rank; ++dim) {
      position[dim] += step_of(dim);
      if (position[dim] < args_.sizes[dim]) return;
      position[dim] = 0;
    }
  }

  Tile tile_of(const Map::Array& array, const Position& position) const {
    const int64_t offset = std::inner_product(position.begin(), position.begin() + args_.rank,
                                              array.strides.begin(), int64_t{0});
    return {static_cast<char*>(array.data) + offset * elementSize(array.dtype), array.dtype,
            args_.rank > 1 ? array.strides[row_dim_] : 0, array.strides[0]};
  }

  void run_tiles(int64_t begin, int64_t end) const {
    std::array<Stage, kMaxInputs + 1> stages;
    Position position = position_of(begin);
    for (int64_t tile = begin; tile < end; ++tile, advance(position)) {
      const int64_t columns = std::min(tile_columns_, args_.sizes[0] - position[0]);
      const int64_t rows = args_.rank > 1 ? std::min(tile_rows_, rows_ - position[row_dim_]) : 1;
      if (function_ == nullptr) {
        copy_tile(tile_of(args_.output, position), tile_of(args_.inputs[0], position), rows,
                  columns);
      } else {
        compute_tile(position, rows, columns, stages);
      }
    }
  }

  void compute_tile(const Position& position, int64_t rows, int64_t columns,
                    std::array<Stage, kMaxInputs + 1>& stages) const {
    const bool joined = columns < kShortRow;
    const auto is_ready = [&](const Tile& tile) {
      return tile.dtype == dtype_ && tile.is_flat(joined ? rows : 1, columns);
    };

    std::array<RowInput, kMaxInputs> inputs;
    std::array<int64_t, kMaxInputs> row_bytes;
    for (int i = 0; i < args_.input_count; ++i) {
      Tile input = tile_of(args_.inputs[i], position);
      const bool repeats = input.column_stride == 0 && (!joined || input.row_stride == 0);
      if (!is_ready(input)) {
        const ScalarType dtype = repeats ? args_.compute : dtype_;
        const bool one_row_serves = input.row_stride == 0 && (repeats || !joined);
        input = stages[i].hold(input, dtype, one_row_serves ? 1 : rows,
                               repeats ? kRepeatedBytes / elementSize(dtype) : columns);
      }
      inputs[i] = {input.data, repeats};
      row_bytes[i] = input.row_stride * elementSize(input.dtype);
    }

    const Tile target = tile_of(args_.output, position);
    const Tile output =
        is_ready(target) ? target : Tile{stages.back().bytes.data(), dtype_, columns, 1};
    for (int64_t row = 0; row < (joined ? 1 : rows); ++row) {
      function_(output.data + row * output.row_stride * elementSize(dtype_), inputs.data(),
                joined ? rows * columns : columns);
      for (int i = 0; i < args_.input_count; ++i)
        inputs[i].data = static_cast<const char*>(inputs[i].data) + row_bytes[i];
    }
    if (output.data != target.data) copy_tile(target, output, rows, columns);
  }

  const Map& args_;
  ScalarType dtype_;
  RowFunction function_;
  /// The dim along a tile's rows: the one in which a transposed operand is contiguous, if any.
  int row_dim_ = 1;
  int64_t rows_;
  int64_t tile_rows_ = 1;
  int64_t tile_columns_;
  int64_t row_tiles_ = 1;
  int64_t column_tiles_;
  int64_t tile_count_;
};

/// Whether each operand is a single number, or one row that needs no staging.
bool is_flat(const Map& args) {
  const ScalarType dtype = row_type(args);
  const auto is_ready = [&](const Map::Array& array) {
    return array.strides[0] == 1 && (array.dtype == dtype || args.function == Function::copy);
  };
  return args.rank == 1 && is_ready(args.output) &&
         std::ranges::all_of(inputs_of(args), [&](const Map::Array& input) {
           return input.strides[0] == 0 || is_ready(input);
         });
}

Tile row_from(const Map::Array& array, int64_t begin) {
  return {static_cast<char*>(array.data) + begin * array.strides[0] * elementSize(array.dtype),
          array.dtype, 0, array.strides[0]};
}

void copy_flat(const Map& args) {
  for_each_range(args.sizes[0], kTaskElements, [&](int64_t begin, int64_t end) {
    copy_tile(row_from(args.output, begin), row_from(args.inputs[0], begin), 1, end - begin);
  });
}

void compute_flat(const Map& args) {
  const RowFunction function = row_function(args.function, row_type(args));
  alignas(kRepeatedBytes) std::array<std::array<char, kRepeatedBytes>, kMaxInputs> numbers;
  for (int i = 0; i < args.input_count; ++i) {
    if (args.inputs[i].strides[0] == 0)
      copy_tile({numbers[i].data(), args.compute, 0, 1}, row_from(args.inputs[i], 0), 1,
                kRepeatedBytes / elementSize(args.compute));
  }
  for_each_range(args.sizes[0], kTaskElements, [&](int64_t begin, int64_t end) {
    std::array<RowInput, kMaxInputs> inputs;
    for (int i = 0; i < args.input_count; ++i) {
      const bool repeats = args.inputs[i].strides[0] == 0;
      inputs[i] = {repeats ? numbers[i].data() : row_from(args.inputs[i], begin).data, repeats};
    }
    function(row_from(args.output, begin).data, inputs.data(), end - begin);
  });
}

void run(const Map& args) {
  if (!is_flat(args)) return TileWalk(args).run();
  return args.function == Function::copy ? copy_flat(args) : compute_flat(args);
}

/// Whether computing in uint8 gives what the compute type would, four times as many at once.
bool bytes_suffice(const Map& args) {
  if (elementSize(args.output.dtype) > 1 || args.compute != kInt32) return false;
  if (args.output.dtype != kBool) return is_modular(args.function);
  // A sum or difference of bools need not be 0 or 1.
  return takes_bytes(args.function) && args.function != Function::add &&
         args.function != Function::sub &&
         std::ranges::all_of(inputs_of(args),
                             [](const Map::Array& input) { return input.dtype == kBool; });
}

Map on_bytes(Map args) {
  args.compute = args.output.dtype = args.output.dtype == kBool ? kBool : kUInt8;
  for (int i = 0; i < args.input_count; ++i) {
    if (args.inputs[i].dtype == kInt8) args.inputs[i].dtype = kUInt8;
  }
  return args;
}

}  // namespace

void map(const Map& args) { return bytes_suffice(args) ? run(on_bytes(args)) : run(args); }

}  // namespace lacuna::cpu
