#include "programs/variables.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "harness/tensors.h"

namespace lacuna::test::programs {
namespace {

/// Gaps hold NaN or leftovers, so bits are compared.
bool same_bits(const Numbers& a, const Numbers& b) {
  return std::ranges::equal(a, b, [](double x, double y) {
    return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y);
  });
}

/// The place of each element in its storage, in row-major order.
Shape cells_of(const Tensor& dense) {
  Shape cells = {dense.storage_offset()};
  for (int64_t d = 0; d < dense.dim(); ++d) {
    const int64_t size = dense.size(d);
    const int64_t stride = dense.stride(d);
    Shape finer;
    finer.reserve(cells.size() * size);
    for (const int64_t start : cells) {
      for (int64_t i = 0; i < size; ++i) finer.push_back(start + i * stride);
    }
    cells = std::move(finer);
  }
  return cells;
}

}  // namespace

Numbers Memory::actual() const {
  const auto count = static_cast<int64_t>(storage->nbytes() / elementSize(dtype));
  const Tensor host =
      Tensor(IntrusivePtr<TensorImpl>::make(storage, dtype, Geometry{{count}, {1}})).cpu();
  Numbers numbers(count);
  visit_dtype(dtype, [&]<class T>(T) {
    std::transform(host.data_ptr<T>(), host.data_ptr<T>() + count, numbers.begin(),
                   [](T element) { return static_cast<double>(element); });
  });
  return numbers;
}

Array Variable::values() const {
  Array array = blank;
  // Adding to -0 keeps the sign of a zero.
  for (const Link& link : links) array.values[link.element] = -0.0;
  for (const Link& link : links) array.values[link.element] += memory->cells[link.cell];
  return tensor.is_sparse() ? rounded(array, memory->dtype) : array;
}

Motion Variable::motion() const {
  const Motion& cells = history->motion;
  if (cells.first.empty()) return Motion();
  Motion motion(blank.numel());
  for (const Link& link : links) {
    motion.first[link.element] += cells.first[link.cell];
    motion.second[link.element] += cells.second[link.cell];
  }
  return motion;
}

void Variable::set_motion(const Motion& motion) const {
  Motion& cells = history->motion;
  if (cells.first.empty() && motion.first.empty()) return;
  if (cells.first.empty()) cells = Motion(std::ssize(memory->cells));
  std::vector<uint8_t> taken(blank.numel(), motion.first.empty());
  for (const Link& link : links) {
    const bool takes = std::exchange(taken[link.element], 1) == 0;
    cells.first[link.cell] = takes ? motion.first[link.element] : 0;
    cells.second[link.cell] = takes ? motion.second[link.element] : 0;
  }
}

bool Variable::is_where_it_was() const {
  const TensorImpl& impl = tensor.impl();
  return shows(*memory) && impl.geometry() == geometry && impl.pattern() == pattern;
}

Variable& Variables::add(const Tensor& tensor) {
  variables_.push_back({tensor, "v" + std::to_string(variables_.size())});
  variables_.back().version = tensor._version();
  locate(variables_.back());
  return variables_.back();
}

Memory* Variables::memory_of(const Tensor& tensor) {
  const auto found = std::ranges::find(memories_, tensor.impl().storage(), &Memory::storage);
  return found != memories_.end() ? &*found : nullptr;
}

void Variables::locate(Variable& variable) {
  const Tensor& tensor = variable.tensor;
  variable.memory = memory_of(tensor);
  if (variable.memory == nullptr) {
    memories_.push_back({tensor.impl().storage(), tensor.dtype(), {}});
    variable.memory = &memories_.back();
    variable.memory->cells = variable.memory->actual();
  }
  variable.geometry = tensor.impl().geometry();
  variable.pattern = tensor.impl().pattern();
  std::vector<Variable::Link>& links = variable.links;
  links.clear();
  if (tensor.layout() == kStrided) {
    variable.blank = Array::full(tensor.sizes().vec(), 0);
    for (const int64_t cell : cells_of(tensor)) links.push_back({std::ssize(links), cell});
    return;
  }
  const Array indices = read_entries(tensor).indices;
  const Shape cells = cells_of(tensor._values());
  Array& blank = variable.blank = Array::unstored(tensor.sizes().vec(), indices.size(0));
  const int64_t nnz = indices.size(1);
  for (int64_t entry = 0; entry < nnz; ++entry) {
    const int64_t width = std::ssize(cells) / nnz;
    int64_t start = 0;
    for (int64_t d = 0; d < indices.size(0); ++d) {
      const auto index = static_cast<int64_t>(indices.values[d * nnz + entry]);
      require(index >= 0 && index < blank.sizes[d], "an entry lies outside the sizes");
      start = start * blank.sizes[d] + index;
    }
    for (int64_t i = 0; i < width; ++i) {
      links.push_back({start * width + i, cells[entry * width + i]});
      blank.stored[start * width + i] = 1;
    }
  }
}

void Variables::accept_write(const Variable& target) {
  const Numbers actual = target.memory->actual();
  Numbers cells = target.memory->cells;
  for (const Variable::Link& link : target.links) cells[link.cell] = actual[link.cell];
  accept_write(*target.memory, std::move(cells));
}

void Variables::accept_write(Memory& memory, Numbers cells) {
  const bool changed = !same_bits(cells, memory.cells);
  memory.cells = std::move(cells);
  for (Variable& variable : variables_) {
    if (variable.memory != &memory) continue;
    const int64_t before = std::exchange(variable.version, variable.tensor._version());
    require(!changed || variable.version > before, "an alias's version missed a write");
  }
}

void Variables::require_unchanged() const {
  for (const Memory& memory : memories_)
    require(same_bits(memory.actual(), memory.cells), "elements changed that nothing wrote");
  for (const Variable& variable : variables_) {
    if (!variable.is_where_it_was())
      throw Disagreement("the sizes, strides, storage or pattern of " + variable.name + " changed");
  }
}

}  // namespace lacuna::test::programs
