#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <limits>
#include <memory>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lacuna/core/accessor.h"
#include "lacuna/core/fwd.h"
#include "lacuna/core/options.h"
#include "lacuna/core/scalar.h"
#include "lacuna/core/tensor_impl.h"
#include "lacuna/ops/elementwise.h"
#include "lacuna/ops/indexing.h"
#include "lacuna/ops/products.h"
#include "lacuna/ops/reductions.h"
#include "lacuna/ops/shape.h"
#include "lacuna/ops/sorting.h"

namespace lacuna {

namespace autograd {
class Node;
}

/// A counted handle to a dense or sparse array. Copies of the handle share everything, gradient
/// included, and `const` applies to the handle only. A method that has a free function of the same
/// name is described there.
class Tensor {
 public:
  /// An undefined tensor. It answers `defined()` and prints; all else raises.
  Tensor() = default;
  explicit Tensor(IntrusivePtr<TensorImpl> impl) : impl_(std::move(impl)) {}

  bool defined() const { return static_cast<bool>(impl_); }
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }
  void reset() { impl_ = {}; }
  TensorImpl& impl() const {
    if (!impl_) raise_undefined();
    return *impl_;
  }
  TensorImpl* unsafeGetTensorImpl() const { return impl_.get(); }
  const IntrusivePtr<TensorImpl>& getIntrusivePtr() const { return impl_; }

  // Properties. Here and everywhere, negative dims count from the end.

  IntArrayRef sizes() const { return impl().sizes(); }
  int64_t dim() const { return static_cast<int64_t>(sizes().size()); }
  int64_t ndimension() const { return dim(); }
  int64_t size(int64_t dim) const;
  int64_t numel() const;
  IntArrayRef strides() const;
  int64_t stride(int64_t dim) const;
  int64_t storage_offset() const;
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  ScalarType dtype() const { return impl().dtype(); }
  ScalarType scalar_type() const { return dtype(); }
  int64_t element_size() const { return static_cast<int64_t>(elementSize(dtype())); }
  bool is_floating_point() const { return isFloatingType(dtype()); }
  Device device() const { return impl().device(); }
  bool is_cpu() const { return device().is_cpu(); }
  bool is_cuda() const { return device().is_cuda(); }
  Layout layout() const { return impl().layout(); }
  /// True for COO only, as in libtorch. Compare `layout()` with `kStrided` to test for any.
  bool is_sparse() const { return layout() == kSparse; }
  bool is_sparse_csr() const { return layout() == kSparseCsr; }
  /// The dtype, device and layout.
  TensorOptions options() const { return TensorOptions(dtype()).device(device()).layout(layout()); }

  // Elements.

  /// The first element of a dense tensor. Writes through the pointer are not tracked.
  void* data_ptr() const;
  /// Raises unless `T` is the dtype.
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(data_ptr_of(kDtypeOf<std::remove_const_t<T>>));
  }
  /// Raises unless this is a dense CPU tensor of `T` with `kDims` dims. It must outlive the result.
  template <class T, size_t kDims>
  TensorAccessor<T, kDims> accessor() const& {
    check_accessible(kDtypeOf<std::remove_const_t<T>>, kDims);
    return {data_ptr<T>(), sizes().data(), strides().data()};
  }
  template <class T, size_t kDims>
  TensorAccessor<T, kDims> accessor() && = delete;
  /// The value of a tensor with one element.
  Scalar item() const;
  /// Raises if `T` is an integer type too narrow for it.
  template <class T>
  T item() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      return item_within(std::numeric_limits<T>::min(), std::numeric_limits<T>::max())
          .template to<T>();
    } else {
      return item().to<T>();
    }
  }

  // Autograd.

  bool requires_grad() const;
  /// Only floating leaves can be switched.
  const Tensor& requires_grad_(bool value = true) const;
  const Tensor& set_requires_grad(bool value) const { return requires_grad_(value); }
  bool is_leaf() const { return grad_fn() == nullptr; }
  std::shared_ptr<autograd::Node> grad_fn() const;
  /// What `backward` has accumulated in this leaf; undefined before that.
  const Tensor& grad() const;
  Tensor& mutable_grad() const;
  /// See `autograd::backward`.
  void backward(const Tensor& gradient = {}, std::optional<bool> retain_graph = std::nullopt,
                bool create_graph = false, TensorList inputs = {}) const;
  /// Makes `backward` fill in the `grad()` of this result as it does a leaf's.
  void retain_grad() const;
  bool retains_grad() const;
  /// Calls `hook(gradient)` whenever this tensor's gradient has been computed. A tensor that it
  /// returns replaces the gradient. Returns a number for `remove_hook`.
  ///
  /// After an in-place op, the hook stays with the value from before. A view with a hook may be
  /// written in place as a whole. If it is written in part or through another alias, backward
  /// raises for a later use of it, whose gradient would miss the hook. Some results, such as that
  /// of a 3-d tensor times a matrix, are views of a temporary: give them their hooks before you
  /// take views of them.
  template <class Hook>
  unsigned register_hook(Hook hook) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Hook&, const Tensor&>>) {
      return add_hook([hook = std::move(hook)](const Tensor& gradient) mutable {
        hook(gradient);
        return Tensor();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }
  void remove_hook(unsigned id) const;
  /// An alias outside the graph. Writes to its elements reach this tensor and its version counter;
  /// calls that would change its sizes, strides, storage or pattern raise.
  Tensor detach() const;
  Tensor data() const { return detach(); }
  /// Cuts this tensor itself from its graph. Raises on a view.
  const Tensor& detach_() const;
  /// Makes this tensor, through all its handles, an alias of `source`. It keeps `requires_grad`,
  /// its hooks and its place in the graph, and drops a `grad()` that no longer fits.
  ///
  /// A graph that was recorded before a leaf changed its sizes, dtype, device or pattern raises.
  /// Views stay with the old storage, so those of a leaf that requires grad raise when they are
  /// next used. If a tensor is both given other storage and written by a tracked in-place op, its
  /// older views may lose their history and raise too: clone them beforehand.
  void set_data(const Tensor& source) const;
  /// Rises with each in-place write through any alias.
  int64_t _version() const { return impl().version(); }

  // Copies and conversions. All are differentiable, and all but `clone` return this tensor when
  // nothing would change.

  /// This dense CPU tensor in page-locked memory, which a `non_blocking` copy needs. Needs a GPU.
  Tensor pin_memory() const;
  bool is_pinned() const;
  /// Says that `stream` uses this dense tensor, so that once it is freed, its memory is not reused
  /// before the work queued there is done.
  void record_stream(const cuda::CUDAStream& stream) const;

  Tensor clone(std::optional<MemoryFormat> format = std::nullopt) const;
  Tensor contiguous(MemoryFormat format = MemoryFormat::Contiguous) const;
  Tensor to(const TensorOptions& options, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const;
  Tensor to(Device device, ScalarType dtype, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const {
    return to(TensorOptions(dtype).device(device), non_blocking, copy, format);
  }
  Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false,
            std::optional<MemoryFormat> format = std::nullopt) const {
    return to(other.device(), other.dtype(), non_blocking, copy, format);
  }
  Tensor toType(ScalarType dtype, std::optional<MemoryFormat> format = std::nullopt) const {
    return to(dtype, false, false, format);
  }
  Tensor type_as(const Tensor& other, std::optional<MemoryFormat> format = std::nullopt) const {
    return to(other, false, false, format);
  }
  Tensor cpu(std::optional<MemoryFormat> format = std::nullopt) const {
    return to(kCPU, false, false, format);
  }
  Tensor cuda(std::optional<MemoryFormat> format = std::nullopt) const {
    return to(kCUDA, false, false, format);
  }

  // New tensors, with this one's dtype and device unless `options` says otherwise.

  Tensor new_empty(IntArrayRef sizes, const TensorOptions& options = {}) const;
  Tensor new_zeros(IntArrayRef sizes, const TensorOptions& options = {}) const;
  Tensor new_ones(IntArrayRef sizes, const TensorOptions& options = {}) const;
  Tensor new_full(IntArrayRef sizes, Scalar value, const TensorOptions& options = {}) const;

  // Sparse tensors.

  /// 2 for a compressed layout, whose dims before those two are a batch.
  int64_t sparse_dim() const;
  int64_t dense_dim() const;
  /// The number of stored entries or blocks, duplicates and explicit zeros included. In a batch
  /// whose matrices all have equally many, it is the number in each.
  int64_t _nnz() const;
  /// True guarantees sorted, unique indices. Compressed layouts are always coalesced.
  bool is_coalesced() const;
  /// Sorts the entries and sums duplicates. The sorting is cached on the pattern.
  Tensor coalesce() const;
  /// Whether this is a COO tensor whose entries keep the order and the repeats that they were given
  /// in, as `graph::from_edge_index` makes. Its gradient then has a value for each of them.
  bool is_edge_list() const;
  /// A handle to where the entries stand, for writing ops; see `lacuna/sparse_pattern.h`.
  sparse::Pattern pattern() const;
  /// The coordinates of a coalesced COO tensor or an edge list: int64 [sparse_dim, nnz]. Like the
  /// other index arrays it is a copy, and refuses writes.
  Tensor indices() const;
  /// As `indices`, coalesced or not.
  Tensor _indices() const;
  /// Copies, as int64, of the row offsets and columns of CSR or BSR; see `sparse_csr_tensor`.
  Tensor crow_indices() const;
  Tensor col_indices() const;
  /// The column offsets and rows of CSC or BSC.
  Tensor ccol_indices() const;
  Tensor row_indices() const;
  /// A differentiable view of the values of a coalesced tensor or an edge list, shaped as its
  /// constructor takes them.
  Tensor values() const;
  /// An alias of the values, coalesced or not, outside the graph.
  Tensor _values() const;
  /// This tensor's layout and pattern with other `values`, of any dense sizes, which the
  /// result shares. O(1), and differentiable in `values`.
  Tensor with_values(const Tensor& values) const;
  /// This tensor read at the coalesced pattern of `mask`, in its layout.
  Tensor sparse_mask(const Tensor& mask) const;
  Tensor to_dense() const;
  /// A COO tensor. From a dense one it stores each slice along the first `sparse_dim` dims, by
  /// default all, that holds a nonzero; other positions get no gradient.
  Tensor to_sparse() const;
  Tensor to_sparse(int64_t sparse_dim) const;
  /// The last two dims before the dense ones are compressed, and those before them are a batch. A
  /// block is stored whole if any of its entries is.
  Tensor to_sparse_csr(std::optional<int64_t> dense_dim = std::nullopt) const;
  Tensor to_sparse_csc(std::optional<int64_t> dense_dim = std::nullopt) const;
  Tensor to_sparse_bsr(IntArrayRef blocksize,
                       std::optional<int64_t> dense_dim = std::nullopt) const;
  Tensor to_sparse_bsc(IntArrayRef blocksize,
                       std::optional<int64_t> dense_dim = std::nullopt) const;
  Tensor to_sparse(Layout layout, IntArrayRef blocksize = {},
                   std::optional<int64_t> dense_dim = std::nullopt) const;

  // Writes to elements. Outside `NoGradGuard` they raise on a leaf that requires grad.

  /// Broadcasts `source`, and converts its dtype and device.
  const Tensor& copy_(const Tensor& source, bool non_blocking = false) const;
  const Tensor& fill_(const Operand& value) const;
  /// A sparse tensor loses its entries.
  const Tensor& zero_() const;
  const Tensor& uniform_(double from = 0, double to = 1) const;
  const Tensor& normal_(double mean = 0, double std = 1) const;
  const Tensor& bernoulli_(double p = 0.5) const;
  const Tensor& random_(int64_t from, int64_t to) const;
  const Tensor& add_(const Operand& other, Scalar alpha = 1) const;
  const Tensor& sub_(const Operand& other, Scalar alpha = 1) const;
  const Tensor& div_(const Operand& other, std::optional<std::string_view> rounding_mode) const;
  const Tensor& addcmul_(const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1) const;
  const Tensor& addcdiv_(const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1) const;
  const Tensor& lerp_(const Tensor& end, const Operand& weight) const;
  const Tensor& clamp_(const std::optional<Operand>& min, const std::optional<Operand>& max) const;
  const Tensor& clamp_(const Operand& min) const;
  const Tensor& clamp_min_(const Operand& min) const;
  const Tensor& clamp_max_(const Operand& max) const;
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const;
  const Tensor& nan_to_num_(std::optional<double> nan = std::nullopt,
                            std::optional<double> posinf = std::nullopt,
                            std::optional<double> neginf = std::nullopt) const;
  const Tensor& addmm_(const Tensor& mat1, const Tensor& mat2, Scalar beta = 1,
                       Scalar alpha = 1) const;
  const Tensor& cumsum_(int64_t dim) const;
  const Tensor& tril_(int64_t diagonal = 0) const;
  const Tensor& triu_(int64_t diagonal = 0) const;
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& index_fill_(int64_t dim, const Tensor& index, const Operand& value) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           Scalar alpha = 1) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& source) const;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const;
  /// Writes `values`, which broadcast, to `index(indices)`, or with `accumulate` adds them there.
  const Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Operand& values,
                           bool accumulate = false) const;
  const Tensor& operator+=(const Operand& other) const { return add_(other); }
  const Tensor& operator-=(const Operand& other) const { return sub_(other); }
  const Tensor& operator*=(const Operand& other) const { return mul_(other); }
  const Tensor& operator/=(const Operand& other) const { return div_(other); }

  // Assigning to a temporary, as in `matrix[0] = row`, writes its elements.
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  Tensor& operator=(const Tensor& source) && {
    copy_(source);
    return *this;
  }
  Tensor& operator=(Scalar value) &&;
  ~Tensor() = default;

  // Changes to metadata. They raise on results of `data()` and `detach()`.

  /// Keeps the leading elements in storage order, and reallocates only to grow.
  const Tensor& resize_(IntArrayRef sizes, std::optional<MemoryFormat> format = std::nullopt) const;
  const Tensor& resize_as_(const Tensor& other,
                           std::optional<MemoryFormat> format = std::nullopt) const;
  /// Makes this dense tensor an alias of `source`, which has the same dtype and device.
  const Tensor& set_(const Tensor& source) const;
  const Tensor& as_strided_(IntArrayRef sizes, IntArrayRef strides,
                            std::optional<int64_t> offset = std::nullopt) const;
  const Tensor& transpose_(int64_t dim0, int64_t dim1) const;
  const Tensor& t_() const;
  const Tensor& squeeze_() const;
  const Tensor& squeeze_(int64_t dim) const;
  const Tensor& unsqueeze_(int64_t dim) const;
  /// Keeps the entries of a sparse tensor, so while it has any, it may only grow.
  const Tensor& sparse_resize_(IntArrayRef sizes, int64_t sparse_dim, int64_t dense_dim) const;
  const Tensor& sparse_resize_and_clear_(IntArrayRef sizes, int64_t sparse_dim,
                                         int64_t dense_dim) const;
  /// Sets `is_coalesced()` of a COO tensor. A claim that it is so is checked.
  const Tensor& _coalesced_(bool coalesced) const;

  // Shapes and indexing.

  /// As `reshape`, but raises rather than copy.
  Tensor view(IntArrayRef sizes) const;
  /// A view, or of a sparse tensor a copy, that repeats dims of size 1 and adds leading ones.
  /// A size of -1 keeps its dim.
  Tensor expand(IntArrayRef sizes) const;
  Tensor expand_as(const Tensor& other) const { return expand(other.sizes()); }
  Tensor view_as(const Tensor& other) const { return view(other.sizes()); }
  /// Sums over the dims that broadcasting from `sizes` would stretch.
  Tensor sum_to_size(IntArrayRef sizes) const;
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Tensor& index) const;
  /// NumPy's subscript; see `lacuna::indexing`. Without index tensors the result is a view.
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor index_put(ArrayRef<indexing::TensorIndex> indices, const Operand& values,
                   bool accumulate = false) const;
  Tensor reshape_as(const Tensor& other) const { return reshape(other.sizes()); }
  Tensor reshape(IntArrayRef sizes) const { return lacuna::reshape(*this, sizes); }
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const {
    return lacuna::flatten(*this, start_dim, end_dim);
  }
  Tensor squeeze() const { return lacuna::squeeze(*this); }
  Tensor squeeze(int64_t dim) const { return lacuna::squeeze(*this, dim); }
  Tensor unsqueeze(int64_t dim) const { return lacuna::unsqueeze(*this, dim); }
  Tensor permute(IntArrayRef dims) const { return lacuna::permute(*this, dims); }
  Tensor transpose(int64_t dim0, int64_t dim1) const {
    return lacuna::transpose(*this, dim0, dim1);
  }
  Tensor mT() const { return transpose(-2, -1); }
  Tensor t() const { return lacuna::t(*this); }
  Tensor slice(int64_t dim = 0, std::optional<int64_t> start = std::nullopt,
               std::optional<int64_t> end = std::nullopt, int64_t step = 1) const {
    return lacuna::slice(*this, dim, start, end, step);
  }
  Tensor narrow(int64_t dim, int64_t start, int64_t length) const {
    return lacuna::narrow(*this, dim, start, length);
  }
  Tensor narrow_copy(int64_t dim, int64_t start, int64_t length) const {
    return lacuna::narrow_copy(*this, dim, start, length);
  }
  Tensor select(int64_t dim, int64_t index) const { return lacuna::select(*this, dim, index); }
  std::vector<Tensor> split(int64_t size, int64_t dim = 0) const {
    return lacuna::split(*this, size, dim);
  }
  std::vector<Tensor> split(IntArrayRef sizes, int64_t dim = 0) const {
    return lacuna::split(*this, sizes, dim);
  }
  std::vector<Tensor> split_with_sizes(IntArrayRef sizes, int64_t dim = 0) const {
    return lacuna::split_with_sizes(*this, sizes, dim);
  }
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const {
    return lacuna::chunk(*this, chunks, dim);
  }
  std::vector<Tensor> unbind(int64_t dim = 0) const { return lacuna::unbind(*this, dim); }
  Tensor movedim(int64_t source, int64_t destination) const {
    return lacuna::movedim(*this, source, destination);
  }
  Tensor unflatten(int64_t dim, IntArrayRef sizes) const {
    return lacuna::unflatten(*this, dim, sizes);
  }
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const {
    return lacuna::diagonal(*this, offset, dim1, dim2);
  }
  Tensor as_strided(IntArrayRef sizes, IntArrayRef strides,
                    std::optional<int64_t> offset = std::nullopt) const {
    return lacuna::as_strided(*this, sizes, strides, offset);
  }
  Tensor repeat(IntArrayRef repeats) const { return lacuna::repeat(*this, repeats); }
  Tensor repeat_interleave(int64_t repeats, std::optional<int64_t> dim = std::nullopt) const {
    return lacuna::repeat_interleave(*this, repeats, dim);
  }
  Tensor flip(IntArrayRef dims) const { return lacuna::flip(*this, dims); }
  Tensor roll(IntArrayRef shifts, IntArrayRef dims = {}) const {
    return lacuna::roll(*this, shifts, dims);
  }
  Tensor tril(int64_t diagonal = 0) const { return lacuna::tril(*this, diagonal); }
  Tensor triu(int64_t diagonal = 0) const { return lacuna::triu(*this, diagonal); }
  Tensor diag(int64_t diagonal = 0) const { return lacuna::diag(*this, diagonal); }
  Tensor index_copy(int64_t dim, const Tensor& index, const Tensor& source) const {
    return lacuna::index_copy(*this, dim, index, source);
  }
  Tensor index_fill(int64_t dim, const Tensor& index, const Operand& value) const {
    return lacuna::index_fill(*this, dim, index, value);
  }
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source, Scalar alpha = 1) const {
    return lacuna::index_add(*this, dim, index, source, alpha);
  }
  Tensor scatter(int64_t dim, const Tensor& index, const Operand& source) const {
    return lacuna::scatter(*this, dim, index, source);
  }
  Tensor scatter_add(int64_t dim, const Tensor& index, const Tensor& source) const {
    return lacuna::scatter_add(*this, dim, index, source);
  }
  Tensor masked_select(const Tensor& mask) const { return lacuna::masked_select(*this, mask); }
  std::tuple<Tensor, Tensor> sort(int64_t dim = -1, bool descending = false) const;
  template <std::same_as<bool> Stable>
  std::tuple<Tensor, Tensor> sort(Stable stable, int64_t dim = -1, bool descending = false) const {
    return lacuna::sort(*this, stable, dim, descending);
  }
  template <std::same_as<bool> Stable>
  Tensor argsort(Stable stable, int64_t dim = -1, bool descending = false) const {
    return lacuna::argsort(*this, stable, dim, descending);
  }
  Tensor argsort(int64_t dim = -1, bool descending = false) const {
    return lacuna::argsort(*this, dim, descending);
  }
  std::tuple<Tensor, Tensor> topk(int64_t k, int64_t dim = -1, bool largest = true,
                                  bool sorted = true) const;
  Tensor index_select(int64_t dim, const Tensor& index) const {
    return lacuna::index_select(*this, dim, index);
  }
  Tensor gather(int64_t dim, const Tensor& index) const {
    return lacuna::gather(*this, dim, index);
  }
  Tensor nonzero() const { return lacuna::nonzero(*this); }

  // Elementwise functions.

#define LACUNA_METHODS(name)                          \
  Tensor name() const { return lacuna::name(*this); } \
  const Tensor& name##_() const;
  LACUNA_UNARY_OPS(LACUNA_METHODS)
#undef LACUNA_METHODS

#define LACUNA_METHODS(name)               \
  Tensor name(const Operand& other) const; \
  const Tensor& name##_(const Operand& other) const;
  LACUNA_BINARY_OPS(LACUNA_METHODS)
#undef LACUNA_METHODS

  Tensor operator-() const { return neg(); }
  Tensor operator~() const { return bitwise_not(); }
  Tensor add(const Operand& other, Scalar alpha = 1) const;
  Tensor sub(const Operand& other, Scalar alpha = 1) const;
  Tensor div(const Operand& other, std::optional<std::string_view> rounding_mode) const;
  Tensor where(const Tensor& condition, const Operand& other) const;
  Tensor addcmul(const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1) const {
    return lacuna::addcmul(*this, tensor1, tensor2, value);
  }
  Tensor addcdiv(const Tensor& tensor1, const Tensor& tensor2, Scalar value = 1) const {
    return lacuna::addcdiv(*this, tensor1, tensor2, value);
  }
  Tensor lerp(const Tensor& end, const Operand& weight) const {
    return lacuna::lerp(*this, end, weight);
  }
  Tensor clamp(const std::optional<Operand>& min, const std::optional<Operand>& max) const {
    return lacuna::clamp(*this, min, max);
  }
  Tensor clamp(const Operand& min) const { return lacuna::clamp(*this, min); }
  Tensor clamp_min(const Operand& min) const { return lacuna::clamp_min(*this, min); }
  Tensor clamp_max(const Operand& max) const { return lacuna::clamp_max(*this, max); }
  Tensor masked_fill(const Tensor& mask, const Operand& value) const {
    return lacuna::masked_fill(*this, mask, value);
  }
  Tensor nan_to_num(std::optional<double> nan = std::nullopt,
                    std::optional<double> posinf = std::nullopt,
                    std::optional<double> neginf = std::nullopt) const {
    return lacuna::nan_to_num(*this, nan, posinf, neginf);
  }
  Tensor isnan() const { return lacuna::isnan(*this); }
  Tensor isinf() const { return lacuna::isinf(*this); }
  Tensor isfinite() const { return lacuna::isfinite(*this); }
  Tensor isclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                 bool equal_nan = false) const {
    return lacuna::isclose(*this, other, rtol, atol, equal_nan);
  }
  bool equal(const Tensor& other) const { return lacuna::equal(*this, other); }
  bool allclose(const Tensor& other, double rtol = 1e-5, double atol = 1e-8,
                bool equal_nan = false) const {
    return lacuna::allclose(*this, other, rtol, atol, equal_nan);
  }

  // Reductions and products.

  Tensor sum(std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::sum(*this, dtype);
  }
  Tensor sum(IntArrayRef dims, bool keepdim = false,
             std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::sum(*this, dims, keepdim, dtype);
  }
  Tensor mean(std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::mean(*this, dtype);
  }
  Tensor mean(IntArrayRef dims, bool keepdim = false,
              std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::mean(*this, dims, keepdim, dtype);
  }
  Tensor amax(IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::amax(*this, dims, keepdim);
  }
  Tensor amin(IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::amin(*this, dims, keepdim);
  }
  Tensor all(IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::all(*this, dims, keepdim);
  }
  Tensor any(IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::any(*this, dims, keepdim);
  }
  Tensor max() const { return lacuna::max(*this); }
  std::tuple<Tensor, Tensor> max(int64_t dim, bool keepdim = false) const;
  Tensor argmax(std::optional<int64_t> dim = std::nullopt, bool keepdim = false) const {
    return lacuna::argmax(*this, dim, keepdim);
  }
  Tensor max(const Tensor& other) const { return lacuna::max(*this, other); }
  Tensor min(const Tensor& other) const { return lacuna::min(*this, other); }
  Tensor min() const { return lacuna::min(*this); }
  std::tuple<Tensor, Tensor> min(int64_t dim, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = std::nullopt, bool keepdim = false) const {
    return lacuna::argmin(*this, dim, keepdim);
  }
  Tensor softmax(int64_t dim) const { return lacuna::softmax(*this, dim); }
  Tensor log_softmax(int64_t dim) const { return lacuna::log_softmax(*this, dim); }
  Tensor prod(std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::prod(*this, dtype);
  }
  Tensor prod(int64_t dim, bool keepdim = false,
              std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::prod(*this, dim, keepdim, dtype);
  }
  Tensor cumsum(int64_t dim, std::optional<ScalarType> dtype = std::nullopt) const {
    return lacuna::cumsum(*this, dim, dtype);
  }
  Tensor var(bool unbiased = true) const { return lacuna::var(*this, unbiased); }
  Tensor var(int dim) const { return lacuna::var(*this, dim); }
  Tensor var(int64_t dim) const { return lacuna::var(*this, dim); }
  Tensor var(IntArrayRef dims, bool unbiased = true, bool keepdim = false) const {
    return lacuna::var(*this, dims, unbiased, keepdim);
  }
  Tensor std(bool unbiased = true) const { return lacuna::std(*this, unbiased); }
  Tensor std(int dim) const { return lacuna::std(*this, dim); }
  Tensor std(int64_t dim) const { return lacuna::std(*this, dim); }
  Tensor std(IntArrayRef dims, bool unbiased = true, bool keepdim = false) const {
    return lacuna::std(*this, dims, unbiased, keepdim);
  }
  Tensor logsumexp(IntArrayRef dims, bool keepdim = false) const {
    return lacuna::logsumexp(*this, dims, keepdim);
  }
  Tensor norm(Scalar p = 2, IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::norm(*this, p, dims, keepdim);
  }
  template <std::same_as<int> Int>
  Tensor norm(Int p, IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::norm(*this, p, dims, keepdim);
  }
  Tensor norm(std::string_view kind, IntArrayRef dims = {}, bool keepdim = false) const {
    return lacuna::norm(*this, kind, dims, keepdim);
  }
  Tensor count_nonzero(IntArrayRef dims = {}) const { return lacuna::count_nonzero(*this, dims); }
  Tensor dot(const Tensor& other) const { return lacuna::dot(*this, other); }
  Tensor outer(const Tensor& other) const { return lacuna::outer(*this, other); }
  Tensor addmm(const Tensor& mat1, const Tensor& mat2, Scalar beta = 1, Scalar alpha = 1) const {
    return lacuna::addmm(*this, mat1, mat2, beta, alpha);
  }
  Tensor baddbmm(const Tensor& batch1, const Tensor& batch2, Scalar beta = 1,
                 Scalar alpha = 1) const {
    return lacuna::baddbmm(*this, batch1, batch2, beta, alpha);
  }
  Tensor mm(const Tensor& other) const { return lacuna::mm(*this, other); }
  Tensor mv(const Tensor& other) const { return lacuna::mv(*this, other); }
  Tensor bmm(const Tensor& other) const { return lacuna::bmm(*this, other); }
  Tensor matmul(const Tensor& other) const { return lacuna::matmul(*this, other); }

 private:
  [[noreturn]] static void raise_undefined();
  void* data_ptr_of(ScalarType dtype) const;
  Scalar item_within(int64_t lowest, uint64_t highest) const;
  void check_accessible(ScalarType dtype, size_t dims) const;
  unsigned add_hook(std::function<Tensor(const Tensor&)> hook) const;

  IntrusivePtr<TensorImpl> impl_;
};

using Variable = Tensor;

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

/// An argument that is a tensor or a number. A number joins tensors on any device, and affects the
/// result's dtype only by its kind: bool, integer or floating. For parameters only.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(Scalar number);
  template <class T>
  requires std::is_arithmetic_v<T> Operand(T number) : Operand(Scalar(number)) {}

  bool is_number() const { return tensor_ == nullptr; }
  /// A number comes as a 0-dim CPU tensor.
  const Tensor& tensor() const { return is_number() ? number_ : *tensor_; }

 private:
  const Tensor* tensor_ = nullptr;
  Tensor number_;
};

inline Tensor& Tensor::operator=(Scalar value) && {
  fill_(value);
  return *this;
}
inline Tensor Tensor::add(const Operand& other, Scalar alpha) const {
  return lacuna::add(*this, other, alpha);
}
inline Tensor Tensor::sub(const Operand& other, Scalar alpha) const {
  return lacuna::sub(*this, other, alpha);
}
inline Tensor Tensor::div(const Operand& other,
                          std::optional<std::string_view> rounding_mode) const {
  return lacuna::div(*this, other, rounding_mode);
}
inline Tensor Tensor::where(const Tensor& condition, const Operand& other) const {
  return lacuna::where(condition, *this, other);
}
#define LACUNA_METHOD(name) \
  inline Tensor Tensor::name(const Operand& other) const { return lacuna::name(*this, other); }
LACUNA_BINARY_OPS(LACUNA_METHOD)
#undef LACUNA_METHOD

inline std::tuple<Tensor, Tensor> Tensor::sort(int64_t dim, bool descending) const {
  return lacuna::sort(*this, dim, descending);
}
inline std::tuple<Tensor, Tensor> Tensor::topk(int64_t k, int64_t dim, bool largest,
                                               bool sorted) const {
  return lacuna::topk(*this, k, dim, largest, sorted);
}
inline std::tuple<Tensor, Tensor> Tensor::max(int64_t dim, bool keepdim) const {
  return lacuna::max(*this, dim, keepdim);
}
inline std::tuple<Tensor, Tensor> Tensor::min(int64_t dim, bool keepdim) const {
  return lacuna::min(*this, dim, keepdim);
}

template <std::same_as<bool> Stable>
std::tuple<Tensor, Tensor> sort(const Tensor& input, Stable, int64_t dim, bool descending) {
  return sort(input, dim, descending);
}
template <std::same_as<bool> Stable>
Tensor argsort(const Tensor& input, Stable, int64_t dim, bool descending) {
  return argsort(input, dim, descending);
}

template <std::same_as<int> Int>
Tensor norm(const Tensor& input, Int p, IntArrayRef dims, bool keepdim) {
  return norm(input, Scalar(p), dims, keepdim);
}

/// Two operands of which at least one is a tensor, so that the operators claim nothing else.
template <class A, class B>
concept TensorOperands =
    (std::is_same_v<A, Tensor> ||
     std::is_same_v<B, Tensor>)&&std::is_convertible_v<A, Operand>&& std::is_convertible_v<B,
                                                                                           Operand>;

#define LACUNA_OPERATOR(symbol, name)                                            \
  template <class A, class B>                                                    \
  requires TensorOperands<A, B> Tensor operator symbol(const A& a, const B& b) { \
    return name(a, b);                                                           \
  }
LACUNA_OPERATOR(+, add)
LACUNA_OPERATOR(-, sub)
LACUNA_OPERATOR(*, mul)
LACUNA_OPERATOR(/, div)
LACUNA_OPERATOR(%, remainder)
LACUNA_OPERATOR(&, bitwise_and)
LACUNA_OPERATOR(|, bitwise_or)
LACUNA_OPERATOR(^, bitwise_xor)
LACUNA_OPERATOR(==, eq)
LACUNA_OPERATOR(!=, ne)
LACUNA_OPERATOR(<, lt)
LACUNA_OPERATOR(<=, le)
LACUNA_OPERATOR(>, gt)
LACUNA_OPERATOR(>=, ge)
#undef LACUNA_OPERATOR

}  // namespace lacuna
