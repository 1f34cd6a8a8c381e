#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lacuna/core/tensor.h"
#include "structure.h"

namespace lacuna::python {

template <class Value>
using ByName = std::map<std::string, Value, std::less<>>;

/// All of a call but its tensors.
struct Settings {
  std::string mode;
  ByName<double> options;
  ByName<std::shared_ptr<Structure>> structures;
  /// Of the tensors, in their order.
  std::vector<std::string> names;
};

/// What a function is called with. Python leaves out the tensors and options that are `None`.
class Arguments {
 public:
  Arguments(const char* op, const Settings& settings, TensorList tensors)
      : op_(op), settings_(settings), tensors_(tensors) {}

  /// What the user called.
  const char* op() const { return op_; }
  /// The one setting that is a word, such as the kind of a reduction.
  const std::string& mode() const { return settings_.mode; }
  bool has_option(std::string_view name) const { return settings_.options.contains(name); }
  double option(const char* name) const { return settings_.options.at(name); }
  int64_t integer(const char* name) const { return static_cast<int64_t>(option(name)); }
  bool flag(const char* name) const { return has_option(name) && option(name) != 0; }

  /// Undefined if it was left out.
  Tensor operator[](std::string_view name) const;
  /// The same, after checking that it is floating and has the dtype of the first tensor.
  Tensor floating(const char* name) const;
  /// A floating tensor that must have a row for each of `count` `things`.
  Tensor rows(const char* name, int64_t count, const char* things) const;
  /// The tensor, or the sparse tensor whose values it is if a structure has the same name.
  Tensor operand(const char* name) const;

  const Structure& structure(const char* name) const { return *settings_.structures.at(name); }
  // Of the structure "graph".
  const Structure& graph() const { return structure("graph"); }
  int64_t edges() const { return graph().pattern()->nnz(); }
  int64_t targets() const { return graph().pattern()->sizes()[0]; }
  int64_t sources() const { return graph().pattern()->sizes()[1]; }

 private:
  const char* op_;
  const Settings& settings_;
  TensorList tensors_;
};

/// Something that Python can call and differentiate. Its result may be sparse.
struct Function {
  const char* name;
  Tensor (*compute)(const Arguments&);
};

// All that there are.
ArrayRef<Function> layer_functions();
ArrayRef<Function> pattern_functions();
ArrayRef<Function> sparse_functions();

}  // namespace lacuna::python
