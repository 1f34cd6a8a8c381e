#include "sparse/ops/softmax.h"

#include "autograd/op.h"
#include "lacuna/sparse.h"
#include "sparse/ops/index_ops.h"
#include "sparse/pattern/coalesced_view.h"
#include "tensor/backend.h"
#include "tensor/raw.h"

namespace lacuna::sparse {
namespace {

/// The segments that each sum to 1: those of `map`, or without a map the lines along `dim`.
struct SoftmaxSegments {
  IndexMapPtr map;
  int64_t dim = 0;
  /// Whether values come segment after segment. Otherwise they are in the order of the map's
  /// sources.
  bool sorted = true;

  raw::SegmentedRows rows(IntArrayRef sizes) const {
    return map ? raw::SegmentedRows::between(map->segments().offsets, sizes)
               : raw::SegmentedRows::along(sizes, dim);
  }

  /// Each segment's sum, in a shape that broadcasts over the segment.
  Tensor sum(const Tensor& terms) const {
    if (!map) return terms.sum(dim, true);
    if (!sorted) return gather(segment_sum(terms, map), map);
    return sort_by_segment(gather(segment_sum(unsort_by_segment(terms, map), map), map), map);
  }
};

struct SoftmaxBase {
  SoftmaxSegments segments;
  bool log;
  bool masked;
  ScalarType input_dtype;
  ScalarType output_dtype;

  Tensor forward(const Tensor& input) const {
    Tensor output = raw::empty(input.sizes(), output_dtype, input.device());
    if (output.numel() == 0) return output;
    const Tensor values = raw::contiguous(input);
    if (segments.sorted) {
      raw::segment_softmax_into(output, values, segments.rows(input.sizes()), log, masked);
    } else {
      raw::scatter_softmax_into(output, values, segments.map->targets(), segments.map->range(),
                                log);
    }
    return output;
  }

  static Saves saves(size_t) { return Saves::output(); }

  Tensor backward(const Saved& saved, const Tensor& grad, size_t) const {
    const Tensor& y = saved.output();
    if (!log) return y * (grad - segments.sum(grad * y));
    const Tensor weights = y.exp();
    return unless_masked(weights, grad - weights * segments.sum(grad));
  }

  /// A segment that is all -inf stays so wherever the input moves.
  Tensor unless_masked(const Tensor& weights, const Tensor& derivative) const {
    return where(segments.sum(weights.detach()) == 0, 0, derivative);
  }

  void fused_backward(const Saved& saved, const Tensor& grad, Requests requests) const {
    const Tensor& y = saved.output();
    Tensor& result = requests[0].gradient;
    if (!segments.sorted && log) {
      result = backward(saved, grad, 0);
      return;
    }
    result = raw::empty(y.sizes(), input_dtype, y.device());
    if (result.numel() == 0) return;
    const Tensor incoming = raw::contiguous(grad);
    if (segments.sorted)
      return raw::segment_softmax_backward_into(result, y, incoming, segments.rows(y.sizes()), log);
    const Tensor ids = raw::contiguous(segments.map->targets(), kInt32);
    Backend(y.device())
        ->scatter_softmax_backward(
            {.dtype = y.dtype(),
             .segments = {segments.map->range(), ids.numel(), raw::data<int32_t>(ids)},
             .y = raw::data(y),
             .grad = raw::data(incoming),
             .output = raw::data(result)});
  }
};

struct Softmax : SoftmaxBase {
  static constexpr const char* name = "softmax";
  static constexpr ForwardRule forward_rule = ForwardRule::Symmetric;
};

struct LogSoftmax : SoftmaxBase {
  static constexpr const char* name = "log_softmax";

  Tensor tangent(const Saved& saved, Inputs tangents) const {
    const Tensor direction = tangents[0]->to(output_dtype);
    const Tensor weights = saved.output().exp();
    return unless_masked(weights, direction - segments.sum(weights * direction));
  }
};

Tensor softmax_over(const Tensor& input, const SoftmaxSegments& segments, bool log,
                    bool masked = true) {
  const ScalarType wide = kernels::compute_type(input.dtype());
  const Tensor x = input.to(segments.map ? wide : raw::storage_type(input));
  // The gradient needs the result before it is rounded.
  const SoftmaxBase op = {segments, log, masked, x.dtype(),
                          autograd::tracking_of({x}) ? wide : x.dtype()};
  return (log ? autograd::apply(LogSoftmax{op}, x) : autograd::apply(Softmax{op}, x))
      .to(input.dtype());
}

Tensor softmax_of_entries(const char* op, const Tensor& input, int64_t dim, bool log) {
  check_floating(op, "input", input);
  check_sparse(op, "input", input);
  dim = wrap_dim(op, dim, input.dim());
  // Segments form in any order of the entries, so each layout keeps its own.
  const Tensor unique = without_duplicates(input);
  const PatternImpl& pattern = *unique.impl().pattern();
  const Tensor values = values_of(unique);
  if (dim >= pattern.dim() && input.dim() > 0)
    return with_values(unique, softmax_over(values, {nullptr, dim - pattern.dim() + 1}, log));
  const DimSet other_dims = first_dims(pattern.dim()) & ~only_dim(dim);
  return with_values(unique, segment_softmax(values, pattern.grouped_by(other_dims).map, log));
}

}  // namespace

Tensor segment_softmax(const Tensor& values, const IndexMapPtr& map, bool log) {
  // Scattering spares permuting the values into sorted segments and back.
  const bool scatters = table_of(values.device()).scatter_softmax != nullptr && values.dim() == 1 &&
                        map->count() >= 2 * map->range() && map->segments().order.defined();
  if (scatters) return softmax_over(values, {.map = map, .sorted = false}, log);
  return unsort_by_segment(softmax_over(sort_by_segment(values, map), {map}, log), map);
}

Tensor dense_softmax(const Tensor& values, int64_t dim, bool log, bool masked) {
  return softmax_over(values, {nullptr, dim}, log, masked);
}

Tensor softmax(const Tensor& input, int64_t dim) {
  return softmax_of_entries("sparse::softmax", input, dim, false);
}

Tensor log_softmax(const Tensor& input, int64_t dim) {
  return softmax_of_entries("sparse::log_softmax", input, dim, true);
}

}  // namespace lacuna::sparse
