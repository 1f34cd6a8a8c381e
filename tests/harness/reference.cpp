#include "harness/reference.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace lacuna::test::ref {
namespace {

Shape broadcast(Shape a, Shape b) {
  if (a.size() < b.size()) std::swap(a, b);
  for (size_t d = 0; d < b.size(); ++d) {
    if (b[d] != 1) a[a.size() - b.size() + d] = b[d];
  }
  return a;
}

/// The dims that broadcasting adds in front are sparse.
std::optional<int64_t> broadcast_sparse_dim(const Array& x, const Array& result) {
  if (!x.sparse_dim) return std::nullopt;
  return *x.sparse_dim + result.dim() - x.dim();
}

Shape with(Shape shape, int64_t dim, int64_t value) {
  shape[dim] = value;
  return shape;
}

Shape without_last(const Shape& shape, int64_t count) {
  return {shape.begin(), shape.end() - count};
}

/// The first NaN, or else the first number that no other beats.
size_t first_extreme(const Numbers& numbers, double sign) {
  size_t best = 0;
  for (size_t i = 0; i < numbers.size(); ++i) {
    if (std::isnan(numbers[i])) return i;
    if (sign * numbers[i] > sign * numbers[best]) best = i;
  }
  return best;
}

}  // namespace

Array map(const Array& x, const Unary& f) {
  Array result = x;
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (x.stored[i] != 0) result.values[i] = f(x.values[i]);
  }
  return result;
}

Array zip(const Array& a, const Array& b, const Binary& f) {
  Array result = Array::generate(broadcast(a.sizes, b.sizes),
                                 [&](const Shape& at) { return f(a(at), b(at)); });
  if (a.is_sparse() && b.is_sparse()) {
    result.sparse_dim = broadcast_sparse_dim(a, result);
    for_each_position(result.sizes, [&](const Shape& at) {
      result.stored[result.offset(at)] = a.has(at) || b.has(at);
    });
  }
  return result;
}

Array intersect(const Array& a, const Array& b, const Binary& f) {
  Array result = Array::unstored(broadcast(a.sizes, b.sizes), 0);
  for_each_position(result.sizes, [&](const Shape& at) {
    if (a.has(at) && b.has(at)) result.add(at, f(a(at), b(at)));
  });
  result.sparse_dim = broadcast_sparse_dim(a.is_sparse() ? a : b, result);
  return result;
}

Array where(const Array& condition, const Array& a, const Array& b) {
  return Array::generate(broadcast(condition.sizes, broadcast(a.sizes, b.sizes)),
                         [&](const Shape& at) { return condition(at) != 0 ? a(at) : b(at); });
}

double floor_divide(double a, double b) {
  if (b == 0) return a / b;
  if (std::isinf(a)) return kNaN;
  if (std::isinf(b) && a * b < 0) return -1;
  return static_cast<double>(std::floor(static_cast<long double>(a) / b));
}

double remainder(double a, double b) {
  const double rest = std::fmod(a, b);
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}

Array reduce(const Array& x, const Shape& dims, bool keepdim, const Fold& f) {
  std::vector<bool> reduced(x.dim(), dims.empty());
  for (const int64_t dim : dims) {
    if (x.dim() > 0) reduced[x.wrap(dim)] = true;
  }
  Shape kept;
  Shape sizes;
  int64_t sparse_dim = 0;
  bool stays_sparse = false;
  for (int64_t d = 0; d < x.dim(); ++d) {
    kept.push_back(reduced[d] ? 1 : x.sizes[d]);
    if (reduced[d] && !keepdim) continue;
    sizes.push_back(kept.back());
    if (d >= x.sparse_dim.value_or(0)) continue;
    ++sparse_dim;
    stays_sparse = stays_sparse || !reduced[d];
  }

  Array result = Array::unstored(kept, sparse_dim);
  std::vector<Numbers> groups(result.numel());
  for_each_position(x.sizes, [&](const Shape& at) {
    groups[result.offset(at)].push_back(x(at));
    if (x.has(at)) result.stored[result.offset(at)] = 1;
  });
  for (int64_t i = 0; i < result.numel(); ++i) {
    if (!stays_sparse || result.stored[i] != 0) result.values[i] = f(groups[i]);
  }
  result.sizes = sizes;
  return stays_sparse ? result : result.as_dense();
}

double sum(const Numbers& numbers) {
  return static_cast<double>(std::accumulate(numbers.begin(), numbers.end(), 0.0L));
}
double mean(const Numbers& numbers) { return sum(numbers) / static_cast<double>(numbers.size()); }
double max(const Numbers& numbers) { return numbers.at(first_extreme(numbers, 1)); }
double min(const Numbers& numbers) { return numbers.at(first_extreme(numbers, -1)); }
double argmax(const Numbers& numbers) { return static_cast<double>(first_extreme(numbers, 1)); }
double argmin(const Numbers& numbers) { return static_cast<double>(first_extreme(numbers, -1)); }

Array map_lines(const Array& x, int64_t dim, int64_t length,
                const std::function<Numbers(const Numbers&)>& f) {
  if (x.dim() == 0) return f(x.values).at(0);
  const int64_t d = x.wrap(dim);
  const int64_t step = product({x.sizes.begin() + d + 1, x.sizes.end()});
  Array result = Array::full(with(x.sizes, d, length), 0);
  if (result.numel() == 0) return result;
  Numbers line(x.sizes[d]);
  for_each_position(with(x.sizes, d, 1), [&](const Shape& start) {
    const int64_t from = x.offset(start);
    const int64_t to = result.offset(start);
    for (int64_t i = 0; i < x.sizes[d]; ++i) line[i] = x.values[from + i * step];
    const Numbers mapped = f(line);
    for (int64_t i = 0; i < length; ++i) result.values[to + i * step] = mapped.at(i);
  });
  return result;
}

Array cumsum(const Array& x, int64_t dim) {
  return map_lines(x, dim, x.dim() == 0 ? 1 : x.size(dim), [](Numbers line) {
    long double total = 0;
    for (double& value : line) value = static_cast<double>(total += value);
    return line;
  });
}

Array argsort(const Array& x, int64_t dim, bool descending, int64_t kept) {
  const auto below = [](double a, double b) { return std::isnan(b) ? !std::isnan(a) : a < b; };
  return map_lines(x, dim, kept, [&](const Numbers& line) {
    Shape order(line.size());
    std::iota(order.begin(), order.end(), 0);
    std::stable_sort(order.begin(), order.end(), [&](int64_t i, int64_t j) {
      return descending ? below(line[j], line[i]) : below(line[i], line[j]);
    });
    return Numbers(order.begin(), order.end());
  });
}

Array log_softmax(const Array& x, int64_t dim) {
  Array logits = x.as_dense();
  for (int64_t i = 0; i < x.numel(); ++i) {
    if (x.stored[i] == 0) logits.values[i] = -kInf;
  }
  const Array largest =
      reduce(logits, {dim}, true, [](const Numbers& row) { return row.empty() ? 0 : max(row); });
  const Array log_sums = reduce(logits, {dim}, true, [](Numbers row) {
    const double shift = row.empty() ? 0 : max(row);
    for (double& value : row) value = std::exp(value - shift);
    return std::log(sum(row));
  });
  // Added first, a large maximum would round the logarithm.
  Array result = intersect(intersect(x, largest, std::minus()), log_sums, std::minus());
  if (!x.is_sparse()) return result.as_dense();
  // A sparse row that is all -inf is masked.
  return intersect(result,
                   ref::reduce(logits, {dim}, true,
                               [](const Numbers& row) { return row.empty() ? 0 : max(row); }),
                   [](double value, double peak) { return peak == -kInf ? peak : value; });
}

Array softmax(const Array& x, int64_t dim) {
  return map(log_softmax(x, dim), [](double value) { return std::exp(value); });
}

Array rearrange(const Array& x, const Shape& sizes, const std::function<Shape(Shape)>& source) {
  Array result = Array::unstored(sizes, 0);
  result.sparse_dim = x.sparse_dim;
  for_each_position(sizes, [&](const Shape& at) {
    const Shape from = source(at);
    if (x.has(from)) result.add(at, x(from));
  });
  return result;
}

Array reshape(const Array& x, Shape sizes) {
  for (int64_t& size : sizes) {
    if (size == -1) size = x.numel() / -product(sizes);
  }
  return Array::of(sizes, x.values);
}

Array expand(const Array& x, const Shape& sizes) {
  return Array::generate(sizes, [&](const Shape& at) { return x(at); });
}

Array squeeze(const Array& x, int64_t dim) {
  Shape sizes = x.sizes;
  if (x.dim() > 0 && x.size(dim) == 1) sizes.erase(sizes.begin() + x.wrap(dim));
  return reshape(x, sizes);
}

Array unsqueeze(const Array& x, int64_t dim) {
  Shape sizes = x.sizes;
  sizes.insert(dim < 0 ? sizes.end() + (dim + 1) : sizes.begin() + dim, 1);
  return reshape(x, sizes);
}

Array permute(const Array& x, const Shape& dims) {
  Shape sizes;
  for (const int64_t dim : dims) sizes.push_back(x.size(dim));
  return rearrange(x, sizes, [&](const Shape& at) {
    Shape from = at;
    for (size_t d = 0; d < dims.size(); ++d) from[x.wrap(dims[d])] = at[d];
    return from;
  });
}

Array transpose(const Array& x, int64_t dim0, int64_t dim1) {
  if (x.dim() == 0) return x;
  Shape dims(x.dim());
  std::iota(dims.begin(), dims.end(), 0);
  std::swap(dims[x.wrap(dim0)], dims[x.wrap(dim1)]);
  return permute(x, dims);
}

Array slice(const Array& x, int64_t dim, int64_t start, int64_t count, int64_t step) {
  const int64_t first = start < 0 ? start + x.size(dim) : start;
  return index_select(
      x, dim, Array::generate({count}, [&](const Shape& at) { return first + at[0] * step; }));
}

Array select(const Array& x, int64_t dim, int64_t index) {
  return squeeze(slice(x, dim, index, 1), dim);
}

Array index_select(const Array& x, int64_t dim, const Array& index) {
  const int64_t d = x.wrap(dim);
  return rearrange(x, with(x.sizes, d, index.numel()), [&](const Shape& at) {
    return with(at, d, static_cast<int64_t>(index.values[at[d]]));
  });
}

Array gather(const Array& x, int64_t dim, const Array& index) {
  if (x.dim() == 0) return x;
  return rearrange(x, index.sizes, [&](const Shape& at) {
    return with(at, x.wrap(dim), static_cast<int64_t>(index(at)));
  });
}

Array cat(const std::vector<Array>& parts, int64_t dim) {
  const int64_t d = parts[0].wrap(dim);
  int64_t length = 0;
  for (const Array& part : parts) length += part.sizes[d];
  return Array::generate(with(parts[0].sizes, d, length), [&](Shape at) {
    size_t part = 0;
    for (; at[d] >= parts[part].sizes[d]; ++part) at[d] -= parts[part].sizes[d];
    return parts[part](at);
  });
}

Array matmul(const Array& a, const Array& b) {
  const auto as_matrix = [](Array vector, const Shape& sizes) {
    vector.sizes = sizes;
    return vector;
  };
  if (b.dim() == 1) return squeeze(matmul(a, as_matrix(b, {b.numel(), 1})), -1);
  if (a.dim() == 1) return squeeze(matmul(as_matrix(a, {1, a.numel()}), b), -2);
  const int64_t m = a.size(-2);
  const int64_t k = a.size(-1);
  const int64_t n = b.size(-1);
  const Shape batches = broadcast(without_last(a.sizes, 2), without_last(b.sizes, 2));
  Array result = Array::full(joined(batches, {m, n}), 0);
  for_each_position(batches, [&](const Shape& batch) {
    const Shape corner = joined(batch, {0, 0});
    const double* left = a.values.data() + a.offset(corner);
    const double* right = b.values.data() + b.offset(corner);
    const uint8_t* left_stored = a.stored.data() + a.offset(corner);
    const uint8_t* right_stored = b.stored.data() + b.offset(corner);
    double* out = result.values.data() + result.offset(corner);
    for (int64_t i = 0; i < m; ++i) {
      for (int64_t l = 0; l < k; ++l) {
        // What is not stored takes no part, even against an infinity.
        if (left_stored[i * k + l] == 0) continue;
        for (int64_t j = 0; j < n; ++j) {
          if (right_stored[l * n + j] != 0) out[i * n + j] += left[i * k + l] * right[l * n + j];
        }
      }
    }
  });
  return result;
}

Array mm_by_heads(const Array& a, const Array& b) {
  return permute(matmul(permute(a, {2, 0, 1}), permute(b, {1, 0, 2})), {1, 0, 2});
}

Array sddmm(const Array& mask, const Array& x, const Array& y) {
  const bool by_heads = x.dim() == 3;
  const int64_t m = x.size(0);
  const int64_t n = y.size(0);
  const int64_t heads = by_heads ? x.size(1) : 1;
  const int64_t width = x.size(-1);
  Array result = Array::unstored(by_heads ? Shape{m, n, heads} : Shape{m, n}, 2);
  for (int64_t cell = 0; cell < m * n; ++cell) {
    if (mask.stored[cell * (mask.numel() / (m * n))] == 0) continue;
    for (int64_t h = 0; h < heads; ++h) {
      const double* left = x.values.data() + (cell / n * heads + h) * width;
      const double* right = y.values.data() + (cell % n * heads + h) * width;
      result.values[cell * heads + h] = std::inner_product(left, left + width, right, 0.0);
      result.stored[cell * heads + h] = 1;
    }
  }
  return result;
}

Array to_sparse(const Array& x, int64_t sparse_dim) {
  Array result = x.as_sparse(x.dim() - sparse_dim);
  const int64_t width = product({x.sizes.begin() + sparse_dim, x.sizes.end()});
  for (int64_t start = 0; start < x.numel(); start += width) {
    const double* block = x.values.data() + start;
    const bool kept = std::any_of(block, block + width, [](double value) { return value != 0; });
    std::fill_n(result.stored.begin() + start, width, kept);
  }
  return result;
}

}  // namespace lacuna::test::ref
