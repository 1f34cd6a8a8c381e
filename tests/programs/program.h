#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "programs/dice.h"
#include "programs/menu.h"
#include "programs/routes.h"
#include "programs/samples.h"
#include "programs/variables.h"

namespace lacuna::test::programs {

/// What a run of programs checked.
struct Tally {
  struct Reach {
    int64_t values = 0;
    /// The derivatives that went through the row and agreed.
    int64_t derivatives = 0;
  };

  int64_t steps = 0;
  int64_t derivatives = 0;
  /// Comparisons that say nothing, as at a kink, a pole or an overflow.
  int64_t void_values = 0;
  int64_t void_derivatives = 0;
  std::map<std::string_view, int64_t> raises;
  std::map<const table::Op*, Reach> rows;
};

/// A random program, run on the library and on the model in step. Each result is compared with the
/// reference's from the same inputs, and each derivative with the motion that the references
/// carried along. The model takes only strides and indices from the library.
class Program {
 public:
  /// Tensors have up to about `elements` elements. Each step is written to `listing`, if given.
  Program(uint64_t seed, int64_t elements, Device device, Tally& tally, std::ostream* listing);

  /// Throws a `Disagreement` if the two differ, or if the library raises without a good reason.
  void run();

 private:
  enum class Form : uint8_t { Plain, InPlace, Into };
  enum class Kind : uint8_t {
    Compute,
    View,
    Write,
    WriteOut,
    Detach,
    SwitchTracking,
    SetData,
    TakeGradient,
    Watch,
    Differentiate
  };
  using Operands = std::vector<Variable*>;

  struct Leaf {
    Tensor tensor;
    /// The direction repeats after this many elements, as an expanded leaf does.
    int64_t period = INT64_MAX;
  };
  struct Step {
    Call call;
    double speed;
    /// The rows of views that the operands went through.
    std::vector<const table::Op*> views = {};
  };
  /// One number made of the derivatives of some roots, and how far rounding may move it.
  struct Sum {
    double value = 0;
    double squares = 0;
    void add(const Numbers& a, const Numbers& b);
  };
  struct Roots {
    std::vector<Tensor> tensors;
    std::vector<Tensor> weights;
    std::array<Sum, 2> expected;
    double weight_squares = 0;
    uint64_t calls = 0;
    std::vector<const table::Op*> views;
    ScalarType narrowest = kFloat64;
  };

  // program.cpp
  void step(Kind kind);
  Variable* pick(const std::function<bool(Variable&)>& wanted);
  Variable& fresh(const table::Input& input, bool may_track, bool may_repeat = true);
  Variable& operand_for(const table::Input& input, bool is_target);
  bool takes(const table::Op& op) const;
  bool fits(const Variable& variable, const table::Input& input) const;
  void apply(const std::vector<const Row*>& rows, Form form);
  Route route_for(const Row& row);
  void compute(const Row& row, const Operands& operands, const Shape& ints);
  void write(const Row& row, const Operands& operands, const Shape& ints, Form form);
  Variable* out_for(const table::Op& op, table::In arguments);
  Call call_of(const Row& row, const Operands& operands, const Shape& ints) const;
  void check_values(const Variable& result, const Call& call, const Array& expected);
  void pass_motion(Call call, const Operands& operands, const Variable& result);
  void detach();
  void start_tracking();
  void stop_tracking();
  void set_data();
  void take_gradient();
  void watch();
  void double_gradient(const Variable& result);
  void start_history(Variable& variable, const Motion& motion);
  /// False if `action` raised, for a good reason and changing nothing.
  bool attempt(const std::function<void()>& action);
  /// Writes a line of the listing.
  void note(std::string_view what, const Operands& operands, const Shape& ints = {});
  void show(const Variable& variable);

  // derivatives.cpp
  Array direction(size_t leaf, Array blank) const;
  void differentiate_some();
  void add_root(Roots& roots, Variable& root);
  void accumulate(const Roots& roots);
  void take_gradients(const Roots& roots);
  void take_tangents(const Roots& roots);
  /// The product of the leaves' direction with a gradient for each.
  Sum along_direction(const std::vector<Tensor>& gradients) const;
  void compare(const char* what, const Sum& actual, const Roots& roots, int order);
  std::vector<Tensor> leaf_tensors() const;

  Dice dice_;
  int64_t elements_;
  Device device_;
  Tally& tally_;
  std::ostream* listing_;
  ScalarType dtype_;
  /// The highest order of derivatives that the model follows.
  int order_;
  /// Whether leaves carry their direction as a tangent.
  bool dual_;
  /// Whether each step chooses between float32 and float64.
  bool mixes_dtypes_;
  /// Whether memory runs out in some steps.
  bool starves_;
  ScalarType narrowest_;
  Variables variables_;
  std::vector<Leaf> leaves_;
  std::vector<Step> steps_;
};

}  // namespace lacuna::test::programs
