#include "autograd/tools/describe.h"

#include "tensor/pattern.h"

namespace lacuna::autograd {
namespace {

std::string in_words(const Slot& stored, Layout layout, IntArrayRef sizes) {
  std::string text = message("{} {}", stored.dtype, sizes);
  if (!stored.device.is_cpu()) text += message(" on {}", stored.device);
  return layout == kStrided ? text : message("{} {}, nnz {}", layout, text, stored.sizes[0]);
}

}  // namespace

std::string describe(const Tensor& tensor) {
  return in_words(Slot(tensor), tensor.layout(), tensor.sizes());
}

std::string describe(std::span<const Tensor> tensors) {
  std::string text;
  for (const Tensor& tensor : tensors) {
    if (tensor.defined()) text += (text.empty() ? "" : "; ") + describe(tensor);
  }
  return text;
}

std::string describe_output(const Node& node, uint32_t output) {
  const Slot& stored = node.outputs()[output];
  for (const Node::SparseOutput& sparse : node.sparse_outputs()) {
    if (sparse.output == output) return in_words(stored, sparse.layout, sparse.sizes);
  }
  return in_words(stored, kStrided, stored.sizes);
}

DimVector unravel(int64_t position, IntArrayRef sizes) {
  DimVector index = sizes;
  for (size_t dim = sizes.size(); dim-- > 0; position /= sizes[dim])
    index[dim] = position % sizes[dim];
  return index;
}

DimVector coordinates_of(const Tensor& tensor, int64_t position) {
  const DimVector index = unravel(position, Slot(tensor).sizes);
  if (is_dense(tensor)) return index;
  DimVector coordinates;
  for (const Tensor& along : tensor.impl().pattern()->coordinates())
    coordinates.push_back(along[index[0]].item<int64_t>());
  return joined(coordinates, IntArrayRef(index).slice(1));
}

}  // namespace lacuna::autograd
