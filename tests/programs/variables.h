#pragma once

#include <cstdint>
#include <deque>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "programs/calculus.h"

// The model of aliases. A variable shows cells of a memory, and has a history that says how each
// cell moves. A view shares both with its base, and the result of `detach()` only the memory.

namespace lacuna::test::programs {

/// The library and the model differ.
struct Disagreement : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Disagreement(otherwise);
}

struct Memory {
  Storage storage;
  ScalarType dtype;
  Numbers cells;

  /// What the storage holds now, gaps included.
  Numbers actual() const;
};

struct History {
  /// Of each cell; empty if all stand still.
  Motion motion;
  /// A bit for each call of the program that the motion went through.
  uint64_t calls = 0;
  bool of_leaf = false;
};

struct Variable {
  Tensor tensor;
  std::string name;
  Memory* memory = nullptr;
  std::shared_ptr<History> history = std::make_shared<History>();
  bool guarded = false;
  /// The rows that made it from its base.
  std::vector<const table::Op*> views = {};
  /// Its sizes and entries, with zeros for values.
  Array blank = 0;

  Array values() const;
  /// Of each element; empty if all stand still.
  Motion motion() const;
  /// Of duplicates, the first takes all the motion and the others none.
  void set_motion(const Motion& motion) const;
  bool shows(const Memory& other) const { return tensor.impl().storage() == other.storage; }
  /// Whether the tensor has the storage, geometry and pattern that it had when it was located.
  bool is_where_it_was() const;

  /// Which cell adds to which element.
  struct Link {
    int64_t element;
    int64_t cell;
  };
  std::vector<Link> links = {};
  Geometry geometry = {};
  PatternPtr pattern = {};
  int64_t version = 0;
};

class Variables {
 public:
  Variable& add(const Tensor& tensor);
  /// Finds the cells that a tensor shows, from its strides and indices.
  void locate(Variable& variable);
  /// Null if no variable ever showed it.
  Memory* memory_of(const Tensor& tensor);

  /// Takes over the cells of `target` after their values were checked.
  void accept_write(const Variable& target);
  /// Takes over a whole memory.
  void accept_write(Memory& memory, Numbers cells);
  /// No cell, and no variable's sizes, strides or entries, changed but as accepted.
  void require_unchanged() const;

  std::deque<Variable>& all() { return variables_; }

 private:
  std::deque<Variable> variables_;
  std::deque<Memory> memories_;
};

}  // namespace lacuna::test::programs
