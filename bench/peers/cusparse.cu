// Times cuSPARSE called directly, with cached descriptors, plans and transpose.
// usage: bench/peers/run cusparse FOLDER GRAPH..., where `lacuna_bench --save-inputs` wrote FOLDER.
// Prints TSV: workload, library, median milliseconds.

#include <cusparse.h>
#include <thrust/binary_search.h>
#include <thrust/device_vector.h>
#include <thrust/functional.h>
#include <thrust/gather.h>
#include <thrust/sequence.h>
#include <thrust/sort.h>
#include <thrust/transform.h>
#include <thrust/unique.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <memory>
#include <random>
#include <string>
#include <vector>

namespace {

template <class T>
using Vector = thrust::device_vector<T>;
using Step = std::function<void()>;
template <class T>
T* raw(Vector<T>& v) {
  return thrust::raw_pointer_cast(v.data());
}

using thrust::placeholders::_1;
using thrust::placeholders::_2;

const float kOne = 1, kZero = 0;
constexpr auto kPlain = CUSPARSE_OPERATION_NON_TRANSPOSE;
cusparseHandle_t handle;

void check(cusparseStatus_t status) {
  if (status == CUSPARSE_STATUS_SUCCESS) return;
  std::fprintf(stderr, "cuSPARSE: %s\n", cusparseGetErrorString(status));
  std::exit(1);
}

Vector<float> random_floats(size_t count) {
  static std::minstd_rand engine;
  std::vector<float> values(count);
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(engine);
  return values;
}

/// The elements of an int64 array in version 1 of NumPy's format.
std::vector<int64_t> read_npy(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  unsigned char start[10] = {};
  if (!file.read(reinterpret_cast<char*>(start), sizeof(start))) {
    std::fprintf(stderr, "cannot read %s\n", path.c_str());
    std::exit(1);
  }
  const size_t header = sizeof(start) + start[8] + 256 * start[9];
  std::vector<int64_t> elements((std::filesystem::file_size(path) - header) / sizeof(int64_t));
  file.seekg(header).read(reinterpret_cast<char*>(elements.data()),
                          elements.size() * sizeof(int64_t));
  return elements;
}

struct Csr {
  Vector<int> offsets, columns;
  Vector<float> values;
  int n;

  /// From sorted keys, each row * n + column.
  Csr(const Vector<int64_t>& keys, int n)
      : offsets(n + 1), columns(keys.size()), values(random_floats(keys.size())), n(n) {
    Vector<int64_t> starts(n + 1);
    thrust::sequence(starts.begin(), starts.end(), int64_t{0}, int64_t{n});
    thrust::lower_bound(keys.begin(), keys.end(), starts.begin(), starts.end(), offsets.begin());
    thrust::transform(keys.begin(), keys.end(), columns.begin(), _1 % n);
  }

  /// A descriptor holds one plan, so each use gets its own.
  cusparseSpMatDescr_t describe(float* with_values) {
    cusparseSpMatDescr_t matrix;
    check(cusparseCreateCsr(&matrix, n, n, columns.size(), raw(offsets), raw(columns), with_values,
                            CUSPARSE_INDEX_32I, CUSPARSE_INDEX_32I, CUSPARSE_INDEX_BASE_ZERO,
                            CUDA_R_32F));
    return matrix;
  }
};

struct Dense {
  Vector<float> data;
  cusparseDnMatDescr_t matrix;

  Dense(int n, int width) : data(random_floats(size_t(n) * width)) {
    check(cusparseCreateDnMat(&matrix, n, width, width, raw(data), CUDA_R_32F, CUSPARSE_ORDER_ROW));
  }
};

double median_ms(const Step& step) {
  std::vector<double> times;
  for (int i = 0; i < 15; ++i) {
    cudaDeviceSynchronize();
    const auto start = std::chrono::steady_clock::now();
    step();
    cudaDeviceSynchronize();
    times.push_back(
        std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
            .count());
  }
  std::sort(times.begin(), times.end());
  return times[times.size() / 2];
}

/// The fastest of the three CSR algorithms.
Step spmm(Csr& a, Dense& x, Dense& y) {
  std::vector<std::pair<double, Step>> timed;
  for (const auto algorithm :
       {CUSPARSE_SPMM_CSR_ALG1, CUSPARSE_SPMM_CSR_ALG2, CUSPARSE_SPMM_CSR_ALG3}) {
    const auto matrix = a.describe(raw(a.values));
    const auto call = [=, from = x.matrix, to = y.matrix](auto function, auto last) {
      check(function(handle, kPlain, kPlain, &kOne, matrix, from, &kZero, to, CUDA_R_32F, algorithm,
                     last));
    };
    size_t bytes = 0;
    call(cusparseSpMM_bufferSize, &bytes);
    const auto buffer = std::make_shared<Vector<char>>(bytes + 1);
    call(cusparseSpMM_preprocess, raw(*buffer));
    const Step step = [=] { call(cusparseSpMM, raw(*buffer)); };
    timed.emplace_back(median_ms(step), step);
  }
  return std::min_element(timed.begin(), timed.end(),
                          [](auto& l, auto& r) { return l.first < r.first; })
      ->second;
}

Step sddmm(Csr& a, Dense& x, Dense& y, Vector<float>& result) {
  const auto call = [matrix = a.describe(raw(result)), left = x.matrix, right = y.matrix](
                        auto function, auto last) {
    check(function(handle, kPlain, CUSPARSE_OPERATION_TRANSPOSE, &kOne, left, right, &kZero, matrix,
                   CUDA_R_32F, CUSPARSE_SDDMM_ALG_DEFAULT, last));
  };
  size_t bytes = 0;
  call(cusparseSDDMM_bufferSize, &bytes);
  const auto buffer = std::make_shared<Vector<char>>(bytes + 1);
  call(cusparseSDDMM_preprocess, raw(*buffer));
  return [=] { call(cusparseSDDMM, raw(*buffer)); };
}

void report(const std::string& workload, const Step& step) {
  std::printf("%s\tcuSPARSE %d.%d.%d\t%.4g\n", workload.c_str(), CUSPARSE_VER_MAJOR,
              CUSPARSE_VER_MINOR, CUSPARSE_VER_PATCH, median_ms(step));
}

void time_graph(const std::string& folder, const std::string& name) {
  const int n = read_npy(folder + "/" + name + ".sizes.npy")[0];
  const Vector<int64_t> indices = read_npy(folder + "/" + name + ".npy");
  Vector<int64_t> keys(indices.size() / 2);
  const auto columns = indices.begin() + keys.size();
  thrust::transform(indices.begin(), columns, columns, keys.begin(), _1 * n + _2);
  thrust::sort(keys.begin(), keys.end());
  keys.erase(thrust::unique(keys.begin(), keys.end()), keys.end());
  Csr a(keys, n);

  Vector<int> order(keys.size());
  thrust::sequence(order.begin(), order.end());
  thrust::transform(keys.begin(), keys.end(), keys.begin(), _1 % n * n + _1 / n);
  thrust::sort_by_key(keys.begin(), keys.end(), order.begin());
  Csr transposed(keys, n);

  for (const int width : {16, 64, 128}) {
    Dense x(n, width), y(n, width), x_grad(n, width);
    Vector<float> values_grad(keys.size());
    const Step forward = spmm(a, x, y), back = spmm(transposed, y, x_grad),
               sample = sddmm(a, y, x, values_grad);
    const Step both_ways = [&] {
      forward();
      sample();
      thrust::gather(thrust::cuda::par_nosync, order.begin(), order.end(), a.values.begin(),
                     transposed.values.begin());
      back();
    };
    const std::string k = " k=" + std::to_string(width);
    report(name + " spmm" + k + " fwd", forward);
    report(name + " sddmm" + k + " fwd", sample);
    report(name + " spmm" + k + " fwd+bwd", both_ways);
  }
}

}  // namespace

int main(int argc, char** argv) {
  check(cusparseCreate(&handle));
  for (int i = 2; i < argc; ++i) time_graph(argv[1], argv[i]);
}
