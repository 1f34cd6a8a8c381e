// The steps of a program that compute, write and make aliases.

#include "programs/program.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "harness/shortage.h"
#include "programs/operands.h"
#include "tensor/pattern.h"

namespace lacuna::test::programs {
namespace {

using table::Domain;
using table::Input;
using table::Op;

constexpr std::string_view kOutOfMemory = "Out of memory";

/// Parts of the errors that a program may deserve. Any other is a fault.
constexpr std::array kGoodReasons = std::to_array<std::string_view>({
    "was written in place afterwards",
    "an earlier pass freed the tensors",
    "after the graph was recorded",
    "is stale",
    "a copy of a part of a sparse tensor",
    "a copy of a sparse tensor's indices",
    "cannot change a leaf that requires grad",
    "elements of self share memory",
    "base has elements that share memory",
    "a view made under NoGradGuard",
    "cannot follow this change under NoGradGuard",
    "of a result of data() or detach()",
    "whose base has since been given other storage",
    "the view has lost its history",
    "would pass by the hook",
    "a view reaches outside its base",
    "whose gradient would not fit a source",
    "its derivative could not follow",
    "but self has",
    "cannot hold. Use the out-of-place op",
    "cannot take a dense result",
    "the result is sparse, but out is dense",
    "self is a view, and shares its history",
    "so there is no element to choose",
    "no norm for a negative p",
    "more than one value in each channel",
    "is tracked, but has no derivative",
    "a is singular",
    "do not divide into blocks",
    kOutOfMemory,
});

constexpr std::array kFloats = {kFloat32, kFloat64};

double largest_of(const Numbers& numbers) {
  double largest = 1;
  for (const double value : numbers) {
    if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
  }
  return largest;
}

Input input_like(const Tensor& tensor) {
  const Shape sizes = tensor.sizes().vec();
  return tensor.layout() == kStrided ? table::dense(sizes)
                                     : table::sparse(sizes, tensor.dense_dim());
}

table::Arguments<Tensor> tensors_of(const std::vector<Variable*>& operands, const Shape& ints,
                                    ScalarType dtype) {
  table::Arguments<Tensor> arguments = {{}, ints, dtype};
  for (const Variable* operand : operands) arguments.inputs.push_back(operand->tensor);
  return arguments;
}

}  // namespace

Program::Program(uint64_t seed, int64_t elements, Device device, Tally& tally,
                 std::ostream* listing)
    : dice_(seed),
      elements_(elements),
      device_(device),
      tally_(tally),
      listing_(listing),
      dtype_(dice_.percent(4)                            ? kInt64
             : dice_.percent(elements > kTiny ? 50 : 20) ? kFloat32
                                                         : kFloat64),
      // Among many elements, one lies too near a kink for second differences.
      order_(elements <= 16 * kTiny && dice_.percent(35) ? 2 : 1),
      dual_(dice_.percent(20)),
      mixes_dtypes_(dtype_ != kInt64 && dice_.percent(10)),
      starves_(device.is_cpu() && dice_.percent(15)),
      narrowest_(mixes_dtypes_ ? kFloat32 : dtype_) {}

void Program::run() {
  using enum Kind;
  constexpr std::array kShares = {std::pair{Compute, 32},      std::pair{View, 22},
                                  std::pair{Write, 24},        std::pair{WriteOut, 4},
                                  std::pair{Detach, 5},        std::pair{SwitchTracking, 2},
                                  std::pair{SetData, 3},       std::pair{TakeGradient, 1},
                                  std::pair{Differentiate, 7}, std::pair{Watch, 3}};
  apply(elements_ > kTiny && dice_.percent(80) ? menu().kernels : menu().calls, Form::Plain);
  // Each program favours a few kinds of step, since rare faults need several rare steps together.
  std::vector<Kind> kinds;
  for (const auto& [kind, share] : kShares)
    kinds.insert(kinds.end(), dice_.percent(25) ? share + 25 : share, kind);
  for (int64_t left = elements_ > kTiny ? dice_.below(3) : dice_.between(2, 20); left > 0; --left)
    step(dice_.one_of(kinds));
  differentiate_some();
  variables_.require_unchanged();
}

void Program::step(Kind kind) {
  if (mixes_dtypes_) dtype_ = dice_.one_of(kFloats);
  const AutoGradMode mode(dual_ || dice_.percent(94));
  switch (kind) {
    case Kind::Compute:
      return apply(dice_.percent(50) ? menu().kernels : menu().calls, Form::Plain);
    case Kind::View:
      return apply(menu().views, Form::Plain);
    case Kind::Write:
      return apply(menu().in_place, Form::InPlace);
    case Kind::WriteOut:
      return apply(menu().into, Form::Into);
    case Kind::Detach:
      return detach();
    case Kind::SwitchTracking:
      return dice_.percent(70) ? start_tracking() : stop_tracking();
    case Kind::SetData:
      return set_data();
    case Kind::TakeGradient:
      return take_gradient();
    case Kind::Watch:
      return watch();
    case Kind::Differentiate:
      return differentiate_some();
  }
}

/// Prefers recent variables, so that chains grow long.
Variable* Program::pick(const std::function<bool(Variable&)>& wanted) {
  std::deque<Variable>& all = variables_.all();
  const int64_t count = std::ssize(all);
  const int64_t skipped = count == 0 || dice_.percent(50) ? 0 : dice_.below(count);
  for (int64_t i = 0; i < count; ++i) {
    Variable& variable = all[count - 1 - (skipped + i) % count];
    if (wanted(variable)) return &variable;
  }
  return nullptr;
}

Variable& Program::fresh(const Input& input, bool may_track, bool may_repeat) {
  auto [array, tensor] = draw_operand(input, dtype_, device_, dice_, may_repeat);
  const bool tracked = may_track && tensor.is_floating_point() && dice_.percent(80);
  Motion motion;
  if (tracked) {
    const AutoGradMode mode(true);
    const bool repeats =
        !array.is_sparse() && array.numel() > 0 && array.dim() > 0 && tensor.stride(0) == 0;
    leaves_.push_back(
        {tensor.requires_grad_(), repeats ? array.numel() / array.size(0) : INT64_MAX});
    const Array along = direction(leaves_.size() - 1, array);
    motion = Motion(array.numel());
    motion.first = along.values;
    if (dual_) tensor = autograd::forward_ad::make_dual(tensor, make_dense(along, dtype_, device_));
  }
  Variable& variable = variables_.add(tensor);
  variable.set_motion(motion);
  variable.history->of_leaf = tracked && !dual_;
  note(!tracked ? "constant" : dual_ ? "dual" : "leaf", {});
  show(variable);
  require(matches(variable.values(), array, kExact), "a constructor changed its values");
  return variable;
}

bool Program::takes(const Op& op) const {
  return op.traits.dtypes != (dtype_ == kInt64 ? table::Dtypes::Floating : table::Dtypes::Integral);
}

/// All but the sizes. An array cannot tell which entries of width 0 are stored.
bool Program::fits(const Variable& variable, const Input& input) const {
  return variable.memory->dtype == input.dtype.value_or(dtype_) && !input.index &&
         variable.blank.numel() <= 2 * elements_ &&
         (!variable.pattern || !variable.links.empty() || variable.tensor._nnz() == 0) &&
         (input.tracked || input.sparse_dim || variable.history->motion.first.empty()) &&
         lies_in(input.domain, variable.values());
}

Variable& Program::operand_for(const Input& input, bool is_target) {
  Variable* known = pick([&](const Variable& variable) {
    return variable.blank.sizes == input.sizes && variable.blank.sparse_dim == input.sparse_dim &&
           fits(variable, input);
  });
  return known != nullptr && dice_.percent(65) ? *known : fresh(input, input.tracked && !is_target);
}

void Program::apply(const std::vector<const Row*>& rows, Form form) {
  // Results make better targets than leaves, which take no tracked write.
  const bool skips_leaves = form == Form::InPlace && dice_.percent(70);
  Variable* given = pick([&](const Variable& variable) {
    return fits(variable, {}) && !(skips_leaves && variable.history->of_leaf);
  });
  for (int tries = 0; tries < 400; ++tries) {
    if (tries == 200) given = nullptr;
    const Row& row = *dice_.one_of(rows);
    if (!takes(row.op)) continue;
    std::optional<Drawn> drawn =
        draw_sample(row.op, given != nullptr ? &given->blank : nullptr, elements_, dice_);
    if (!drawn) continue;
    auto& [inputs, ints, refused] = drawn->sample;
    if (given != nullptr && !fits(*given, inputs[*drawn->given])) continue;
    // Most writes that cannot hold their result are left out.
    const bool outgrows = std::ranges::any_of(inputs, [&first = inputs[0]](const Input& input) {
      return input.sizes.size() > first.sizes.size();
    });
    if (form == Form::InPlace && (outgrows || row.op.traits.result(dtype_) > dtype_) &&
        dice_.percent(90))
      continue;
    Operands operands;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (mixes_dtypes_ && row.promotes && !inputs[i].dtype)
        inputs[i].dtype = dice_.one_of(kFloats);
      operands.push_back(
          i == drawn->given ? given : &operand_for(inputs[i], form == Form::InPlace && i == 0));
    }
    return form == Form::Plain ? compute(row, operands, ints) : write(row, operands, ints, form);
  }
}

Call Program::call_of(const Row& row, const Operands& operands, const Shape& ints) const {
  Call call = {&row.op, {{}, ints, dtype_}, {}};
  for (const Variable* operand : operands) {
    call.arguments.inputs.push_back(operand->values());
    call.motions.push_back(operand->motion());
  }
  const auto sparse = std::ranges::find_if(operands, &Array::is_sparse, &Variable::blank);
  if (sparse != operands.end()) call.arguments.block = block_of((*sparse)->tensor);
  return call;
}

Route Program::route_for(const Row& row) {
  if (dice_.percent(80)) return Route::Direct;
  const bool suits_custom =
      !dual_ && row.aliasing == Aliasing::Never && row.op.traits.differentiable;
  return suits_custom && dice_.percent(50) ? Route::Custom : Route::Recomputed;
}

void Program::compute(const Row& row, const Operands& operands, const Shape& ints) {
  const Route route = route_for(row);
  note(row.op.name + std::array{"", " in a checkpoint of",
                                " as a custom function of"}[static_cast<size_t>(route)],
       operands, ints);
  Tensor tensor;
  if (!attempt([&] { tensor = call_by(route, row.op, tensors_of(operands, ints, dtype_)); }))
    return;
  if (tensor.numel() > 4 * elements_) return;
  require((mixes_dtypes_ && row.promotes) || tensor.dtype() == row.op.traits.result(dtype_),
          "the result has the wrong dtype");
  Call call = call_of(row, operands, ints);
  call.result = row.op.reference(call.arguments);

  const Memory* memory = variables_.memory_of(tensor);
  const auto source = std::ranges::find(operands, memory, &Variable::memory);
  require(memory == nullptr || (source != operands.end() && row.aliasing != Aliasing::Never),
          "the result shares memory that it should not");
  require(memory != nullptr || row.aliasing != Aliasing::IfDense, "the result is no view");
  if (memory != nullptr && tensor.is_same((*source)->tensor)) {
    check_values(**source, call, call.result);
    return;
  }
  Variable& result = variables_.add(tensor);
  show(result);
  check_values(result, call, call.result);
  if (memory == nullptr) {
    pass_motion(std::move(call), operands, result);
    if (dice_.percent(10)) double_gradient(result);
    return;
  }
  // A view that is made outside the graph of its base stays outside.
  if (GradMode::is_enabled() || !(*source)->tensor.requires_grad())
    result.history = (*source)->history;
  result.views = (*source)->views;
  result.views.push_back(&row.op);
}

/// Mostly one that has the result's sizes.
Variable* Program::out_for(const Op& op, table::In arguments) {
  Tensor plain;
  if (!attempt([&] { plain = op.call(arguments); }) || plain.numel() > 4 * elements_)
    return nullptr;
  if (dice_.percent(85)) return &operand_for(input_like(plain), true);
  return pick([&](const Variable& variable) {
    return variable.memory->dtype == dtype_ && variable.tensor.layout() == plain.layout();
  });
}

void Program::write(const Row& row, const Operands& operands, const Shape& ints, Form form) {
  const table::Arguments<Tensor> arguments = tensors_of(operands, ints, dtype_);
  note(row.op.name + (form == Form::Into ? " (to find the sizes)" : " in place"), operands, ints);
  Variable* target = form == Form::Into ? out_for(row.op, arguments) : operands[0];
  if (target == nullptr) return;
  // A subscript may pick distinct elements of a target that repeats them, and so write them all.
  if (row.op.name.starts_with("index_put") && target->geometry.repeats_elements()) return;
  // Between equal lists of entries, duplicates are copied one by one, but a call sees their sums.
  if (row.op.name == "sparse_copy_" && target->pattern->has_repeats() &&
      target->pattern->same_entries(*operands[1]->pattern))
    return;
  const bool of_leaf = target->history->of_leaf;
  const bool reshapes = row.aliasing != Aliasing::Never;
  // The direction of an expanded leaf repeats along its first dim, which must stay so.
  if (of_leaf && reshapes && target->geometry.repeats_elements()) return;
  const AutoGradMode mode(GradMode::is_enabled() && !(of_leaf && dice_.percent(90)));
  note(form == Form::Into ? row.op.name + " into" : "writes", {target});
  Call call = call_of(row, operands, ints);
  const Tensor& tensor = target->tensor;
  if (!attempt([&] {
        form == Form::Into ? row.op.into(tensor, arguments) : row.op.in_place(arguments);
      }))
    return;
  call.result = row.op.reference(call.arguments);

  const bool moved = !target->is_where_it_was();
  const bool keeps_memory = target->shows(*target->memory);
  const Array before = target->blank;
  require(!moved || !target->guarded, "the metadata guard let a change pass");
  require(!of_leaf || moved || reshapes || !GradMode::is_enabled(), "a leaf took a tracked write");
  require(keeps_memory || variables_.memory_of(tensor) == nullptr, "it became an alias");
  if (moved) variables_.locate(*target);
  require(keeps_memory || reshapes || before.sizes != target->blank.sizes ||
              before.stored != target->blank.stored ||
              before.sparse_dim != target->blank.sparse_dim || call.result.numel() == 0 ||
              row.op.name == "sparse_zero_",
          "the write kept the entries, but missed their aliases");
  variables_.accept_write(*target);
  show(*target);
  check_values(
      *target, call,
      before.is_sparse() ? in_whole_blocks(call.result, block_of(tensor)) : call.result.as_dense());
  variables_.require_unchanged();

  const bool is_leaf =
      std::ranges::any_of(leaves_, [&](const Leaf& leaf) { return leaf.tensor.is_same(tensor); });
  if (moved && (!keeps_memory || is_leaf)) start_history(*target, Motion());
  if (GradMode::is_enabled() && !(reshapes && keeps_memory))
    pass_motion(std::move(call), operands, *target);
}

void Program::check_values(const Variable& result, const Call& call, const Array& expected) {
  const ScalarType dtype = result.memory->dtype;
  const Array actual = result.values();
  require(actual.sparse_dim == expected.sparse_dim, "the result has the wrong sparse dims");
  // Rounding errors grow with the operands, and with the root of how many terms a sum has.
  double scale = 1;
  for (const Array& input : call.arguments.inputs) {
    const double terms = input.numel() / std::max<double>(expected.numel(), 1);
    scale = std::max(scale, std::min(largest_of(input.values), 32.0) * std::sqrt(1 + terms));
  }
  const double unit = dtype == kFloat32 || narrowest_ == kFloat32 ? 0x1p-23 : 0x1p-52;
  Tolerance tolerance = kExact;
  if (isFloatingType(dtype)) {
    tolerance = {std::max(64 * unit, tolerance_of(dtype).relative),
                 16 * unit * scale * std::min(largest_of(expected.values), 1e3) +
                     tolerance_of(dtype).absolute};
  }
  const testing::AssertionResult same = matches(actual, rounded(expected, dtype), tolerance);
  const double largest = largest_of(expected.values);
  if (same) {
    ++tally_.rows[call.op].values;
  } else if ((!isFloatingType(dtype) && largest > 0x1p53) ||
             (actual.sizes == expected.sizes && actual.stored == expected.stored &&
              is_ill_conditioned(call, 4 * unit,
                                 tolerance.absolute + tolerance.relative * largest))) {
    ++tally_.void_values;
  } else {
    throw Disagreement(call.op->name + ": " + same.message());
  }
}

void Program::pass_motion(Call call, const Operands& operands, const Variable& result) {
  const bool moves =
      GradMode::is_enabled() && call.op->traits.differentiable &&
      isFloatingType(call.op->traits.result(dtype_)) &&
      std::ranges::any_of(call.motions, [](const Motion& m) { return !m.first.empty(); });
  if (!moves) return result.set_motion(Motion());
  const Motion motion = differentiate(call, order_);
  result.set_motion(motion);
  result.history->calls |= uint64_t{1} << steps_.size();
  steps_.push_back({std::move(call), motion.speed()});
  for (const Variable* operand : operands) {
    result.history->calls |= operand->history->calls;
    if (operand->history->motion.first.empty()) continue;
    std::ranges::copy(operand->views, std::back_inserter(steps_.back().views));
  }
}

/// Parts a variable from its base and views. A leaf moves in its direction, whatever is given.
void Program::start_history(Variable& variable, const Motion& motion) {
  const uint64_t calls = variable.history->calls;
  variable.history = std::make_shared<History>();
  variable.history->calls = calls;
  variable.set_motion(motion);
  for (size_t i = 0; i < leaves_.size(); ++i) {
    if (!leaves_[i].tensor.is_same(variable.tensor)) continue;
    Motion line(variable.blank.numel());
    line.first = direction(i, variable.blank).values;
    variable.set_motion(line);
    variable.history->of_leaf = true;
  }
}

void Program::detach() {
  Variable* source = pick([](const Variable&) { return true; });
  if (source == nullptr) return;
  const Tensor& tensor = source->tensor;
  const int64_t choice = dice_.below(tensor.layout() == kStrided ? 2 : 3);
  note(std::array{"detach", "data", "_values"}[choice], {source});
  Tensor alias;
  attempt([&] {
    alias = choice == 0 ? tensor.detach() : choice == 1 ? tensor.data() : tensor._values();
  });
  Variable& result = variables_.add(alias);
  result.guarded = choice < 2;
  show(result);
  require(result.memory == source->memory && !alias.requires_grad(), "it is no untracked alias");
  require(choice == 2 || matches(result.values(), source->values(), kExact), "it has other values");
}

void Program::start_tracking() {
  if (dual_) return;
  Variable* variable = pick([&](const Variable& candidate) {
    return candidate.memory->dtype == dtype_ && dtype_ != kInt64 &&
           candidate.history->motion.first.empty() && !candidate.geometry.repeats_elements();
  });
  if (variable == nullptr) return;
  bool was_tracked = false;
  note("requires_grad_", {variable});
  const auto track = [&] {
    was_tracked = variable->tensor.requires_grad();
    variable->tensor.requires_grad_();
  };
  if (!attempt(track) || was_tracked) return;
  leaves_.push_back({variable->tensor});
  start_history(*variable, Motion());
  // Its views follow it from now on.
  for (Variable& other : variables_.all()) {
    const auto& link = other.tensor.impl().view_link();
    if (link.base == variable->tensor.getIntrusivePtr() && !link.untracked &&
        other.shows(*variable->memory))
      other.history = variable->history;
  }
}

/// The views of a base keep their history until it is next written, which the model leaves out.
void Program::stop_tracking() {
  Variable* variable = pick([](const Variable& candidate) {
    return candidate.history.use_count() == 1 && !candidate.history->of_leaf;
  });
  if (variable == nullptr) return;
  note("detach_", {variable});
  if (attempt([&] { variable->tensor.detach_(); })) start_history(*variable, Motion());
}

void Program::set_data() {
  Variable* target = pick([&](const Variable& variable) { return fits(variable, {}); });
  if (target == nullptr) return;
  Input like = input_like(target->tensor);
  if (!like.sizes.empty() && dice_.percent(15)) like.sizes[0] = dice_.between(1, 3);
  if (mixes_dtypes_) like.dtype = dice_.one_of(kFloats);
  Variable* source = &operand_for(like, false);
  if (like.sparse_dim && dice_.percent(60)) {
    note("the same pattern with thrice the values", {target});
    source = &variables_.add(target->tensor.detach().with_values(target->tensor._values() * 3));
    show(*source);
  }
  // One cell cannot move in two ways.
  if (source->geometry.repeats_elements()) return;
  // Nor has a result's history one meaning when the result moves about under its own views.
  if (source->memory == target->memory && target->history.use_count() > 1 &&
      !target->history->of_leaf)
    return;
  note("set_data", {target, source});
  const Motion motion = target->motion();
  const int64_t version = target->tensor._version();
  if (!attempt([&] { target->tensor.set_data(source->tensor); })) return;
  const bool same_sizes = target->blank.sizes == source->blank.sizes;
  variables_.locate(*target);
  target->version = target->tensor._version();
  require(target->version > version, "set_data kept the version");
  require(target->memory == source->memory && matches(target->values(), source->values(), kExact),
          "set_data made no alias");
  start_history(*target, same_sizes ? motion : Motion());
  variables_.require_unchanged();
}

/// A gradient that a later pass will add to. Those of duals carry tangents of their own.
void Program::take_gradient() {
  if (leaves_.empty() || dual_) return;
  const Tensor gradient = dice_.one_of(leaves_).tensor.grad();
  if (!gradient.defined()) return;
  note("a leaf's grad, detached", {});
  Variable& variable = variables_.add(gradient.detach());
  variable.guarded = true;
  show(variable);
}

/// A hook that leaves the gradient as it is, or `retain_grad`. Neither may change any derivative.
void Program::watch() {
  Variable* variable =
      pick([](const Variable& candidate) { return !candidate.history->motion.first.empty(); });
  if (variable == nullptr) return;
  const Tensor& tensor = variable->tensor;
  const int64_t choice = dice_.below(3);
  note(std::array{"retain_grad", "a hook that looks at", "a hook that copies"}[choice], {variable});
  attempt([&] {
    if (!tensor.requires_grad()) return;
    if (choice == 0) return tensor.retain_grad();
    tensor.register_hook(
        [choice](const Tensor& gradient) { return choice == 1 ? Tensor() : gradient.clone(); });
  });
}

/// To a first derivative in reverse mode, a hook that doubles is a result that moves twice as fast.
void Program::double_gradient(const Variable& result) {
  if (order_ > 1 || dual_ || !result.tensor.requires_grad()) return;
  if (listing_ != nullptr) *listing_ << "    with a hook that doubles\n";
  result.tensor.register_hook([](const Tensor& gradient) { gradient.mul_(2); });
  Motion motion = result.motion();
  for (double& speed : motion.first) speed *= 2;
  result.set_motion(motion);
}

bool Program::attempt(const std::function<void()>& action) {
  ++tally_.steps;
  const bool starves = starves_ && dice_.percent(40);
  try {
    if (starves) {
      run_short_of(Scarce::Elements, dice_.below(2 << dice_.below(5)), action);
    } else {
      action();
    }
    return true;
  } catch (const Error& error) {
    const std::string_view message = error.what();
    if (listing_ != nullptr) *listing_ << "    raises " << message << "\n";
    const auto* reason = std::ranges::find_if(
        kGoodReasons, [&](std::string_view part) { return message.find(part) != message.npos; });
    if (reason == kGoodReasons.end() || (*reason == kOutOfMemory && !starves)) throw;
    ++tally_.raises[*reason];
    variables_.require_unchanged();
    return false;
  }
}

void Program::note(std::string_view what, const Operands& operands, const Shape& ints) {
  if (listing_ == nullptr) return;
  *listing_ << (GradMode::is_enabled() ? "  " : "  under NoGradGuard, ") << what;
  for (const Variable* operand : operands) *listing_ << " " << operand->name;
  if (!ints.empty()) *listing_ << " " << IntArrayRef(ints);
  *listing_ << "\n";
}

void Program::show(const Variable& variable) {
  if (listing_ != nullptr)
    *listing_ << "    " << variable.name << " = " << describe(variable.tensor) << "\n";
}

}  // namespace lacuna::test::programs
