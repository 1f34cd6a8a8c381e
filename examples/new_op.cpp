// Writes a sparse op outside the library, checks it, looks at it and profiles it, as
// docs/custom-ops.md and docs/debugging.md explain. Pictures and trace go to the current folder.

#include <lacuna/lacuna.h>

#include <fstream>
#include <iostream>

namespace {

namespace autograd = lacuna::autograd;
namespace sparse = lacuna::sparse;
using autograd::AutogradContext;
using autograd::variable_list;
using lacuna::Tensor;

Tensor row_sums(const Tensor& a) { return sparse::sum(a, 1, /*keepdim=*/true).to_dense(); }

/// Scales each row of a sparse matrix to length 1.
struct UnitRows : autograd::Function<UnitRows> {
  static Tensor forward(AutogradContext* ctx, const Tensor& a) {
    ctx->save_for_backward({a});
    return a / row_sums(a.square()).sqrt();
  }

  static variable_list backward(AutogradContext* ctx, const variable_list& grads) {
    const Tensor a = ctx->get_saved_variables()[0];
    const Tensor length = row_sums(a.square()).sqrt();
    const Tensor unit = a / length;
    return {(grads[0] - unit * row_sums(grads[0] * unit)) / length};
  }

  // The Jacobian is symmetric, so one rule serves both modes.
  static variable_list jvp(AutogradContext* ctx, const variable_list& tangents) {
    return backward(ctx, tangents);
  }
};

Tensor unit_rows(const variable_list& inputs) { return UnitRows::apply(inputs[0]); }

/// Random entries within `reach` of the diagonal, a few of them at the same place.
Tensor random_band(int64_t size, int64_t entries, int64_t reach) {
  const Tensor rows = lacuna::arange(entries) % size;
  const Tensor columns = (rows + lacuna::randint(-reach, reach + 1, {entries})) % size;
  return lacuna::sparse_coo_tensor(lacuna::stack({rows, columns}),
                                   lacuna::randn(entries, lacuna::kFloat64), {size, size});
}

bool show(const autograd::GradcheckResult& result) {
  std::cout << result << "\n\n";
  return result.passed;
}

bool check(const Tensor& a) {
  bool right = show(autograd::gradcheck(unit_rows, {a}, {.check_forward_ad = true}));
  right &= show(autograd::gradgradcheck(unit_rows, {a}));

  const Tensor large = random_band(100'000, 1'000'000, 1000).requires_grad_();
  right &= show(autograd::gradcheck(unit_rows, {large}, {.fast_mode = true}));

  const auto careless = [](const variable_list& in) {
    return in[0] / row_sums(in[0].square()).sqrt().detach();
  };
  const bool caught = !show(autograd::gradcheck(careless, {a}));
  return right && caught;
}

bool find_nan(const Tensor& a) {
  try {
    const autograd::DetectAnomalyGuard guard;
    UnitRows::apply(a * 0);
  } catch (const lacuna::Error& error) {
    std::cout << error.what() << "\n\n";
    return true;
  }
  return false;
}

void draw() {
  const Tensor a = random_band(48, 300, 6).coalesce().requires_grad_();
  const Tensor x = lacuna::randn({48, 4}, lacuna::kFloat64).requires_grad_();
  const Tensor loss = sparse::mm(UnitRows::apply(a), x).square().sum();
  std::ofstream("graph.dot") << autograd::to_dot({loss}, {{"a", a}, {"x", x}, {"loss", loss}});
  loss.backward();
  std::ofstream("gradient.svg") << sparse::spy(a.grad(), {.title = "a.grad()"});
}

void differentiate() {
  const Tensor a = random_band(12, 48, 4).coalesce();
  const Tensor rows = a.indices()[0];
  const Tensor same_row = (rows.unsqueeze(1) == rows).to_sparse();
  const auto function = [](const Tensor& input) { return UnitRows::apply(input); };
  const Tensor jacobian = autograd::sparse_jacobian(function, a, same_row);
  std::cout << autograd::jacobian_coloring(same_row).count << " passes for " << a._nnz()
            << " columns\n\n";
  std::ofstream("jacobian.svg") << sparse::spy(jacobian, {.title = "The Jacobian of UnitRows"});
}

void profile_steps() {
  const Tensor a = random_band(20'000, 200'000, 1000).coalesce().requires_grad_();
  const Tensor x = lacuna::randn({20'000, 16}, lacuna::kFloat64);
  autograd::profiler::Profile profile;
  for (int step = 0; step < 10; ++step) {
    const autograd::profiler::RecordFunction scope("step");
    sparse::mm(UnitRows::apply(a), x).square().sum().backward();
  }
  profile.stop();
  std::cout << profile.table(8);
  std::ofstream("trace.json") << profile.chrome_trace();
}

}  // namespace

int main() {
  // With an empty row, a stored zero, and (0, 2) given twice.
  const Tensor indices = lacuna::tensor({{0, 2, 0, 2, 0, 2}, {2, 1, 0, 3, 2, 0}});
  const Tensor values = lacuna::tensor({1.0, 0.0, 4.0, -12.0, 2.0, 5.0}, lacuna::kFloat64);
  const Tensor a = lacuna::sparse_coo_tensor(indices, values, {3, 4}).requires_grad_();
  std::cout << UnitRows::apply(a) << "\n\n";

  if (!check(a) || !find_nan(a)) return 1;
  draw();
  differentiate();
  profile_steps();
}
