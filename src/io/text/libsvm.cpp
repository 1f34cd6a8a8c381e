#include <algorithm>

#include "io/formats.h"
#include "io/sparse_parts.h"
#include "io/text/text_reader.h"
#include "io/text/words.h"
#include "lacuna/ops/factories.h"
#include "lacuna/sparse.h"

namespace lacuna::io {
namespace {

constexpr Syntax kSyntax = {.comments = "#"};

/// `kCounts` has two numbers a sample: how many labels it has, and how many features.
enum SamplePart : uint8_t { kLabels, kQueries, kCounts, kIndices, kValues };

bool has_query(std::string_view line) {
  return line.substr(0, line.find('#')).find("qid:") != std::string_view::npos;
}

/// In the words of scikit-learn.
bool say_zero_based(const std::vector<std::string>& comments) {
  return std::ranges::any_of(comments, [](const std::string& comment) {
    return comment.starts_with("Column indices are zero-based");
  });
}

int64_t read_classes(LineScanner& scanner, List& classes) {
  // A sample in no class starts with its features.
  if (LineScanner(scanner).field().find(':') != std::string_view::npos) return 0;
  int64_t count = 1;
  for (int64_t label = 0; scanner.accept_integer_before(',', label); ++count) {
    if (label < 0) scanner.reject("the class is {}, but cannot be negative.", label);
    classes.push(label);
  }
  classes.push(scanner.count("class"));
  return count;
}

int64_t read_features(LineScanner& scanner, int64_t first, int64_t last, Lists& lists) {
  int64_t count = 0;
  for (int64_t previous = -1, index = 0; !scanner.at_line_end(); previous = index, ++count) {
    if (!scanner.accept_integer_before(':', index))
      scanner.reject("expected index:value, but found {}.", quote(scanner.field()));
    if (index < first || index > last) {
      scanner.reject("the index is {}, but must lie in {} to {}.{}", index, first, last,
                     index == 0 && first == 1 ? " Set zero_based(true)." : "");
    }
    if (index <= previous)
      scanner.reject("the index {} follows {}, but indices must ascend.", index, previous);
    lists[kIndices].push(index - first);
    lists[kValues].push(scanner.number<double>("value"));
  }
  return count;
}

Tensor offsets_of(const Tensor& counts) { return cat({zeros(1, kInt64), counts.cumsum(0)}); }

int64_t size_to_hold(const Tensor& indices) {
  return indices.numel() == 0 ? 0 : std::min(indices.max().item<int64_t>(), INT64_MAX - 1) + 1;
}

}  // namespace

Libsvm read_libsvm(const Source& source, const LibsvmOptions& options) {
  const int64_t features = options.features().value_or(0);
  LACUNA_REQUIRE(features >= 0 && features <= INT32_MAX,
                 "features is {}, but must lie in 0 to 2^31 - 1.", features);
  TextReader text(source);
  const bool is_said_zero_based = say_zero_based(text.read_comments(kSyntax.comments));
  const bool has_queries = has_query(text.peek_line(kSyntax));
  const int64_t first = options.zero_based().value_or(is_said_zero_based) ? 0 : 1;
  const int64_t last = first + options.features().value_or(INT32_MAX) - 1;

  const std::vector<Tensor> parts = text.read_records(
      kSyntax,
      {{options.multilabel() ? kInt64 : kFloat64}, {kInt64}, {kInt64}, {kInt32}, {kFloat64}}, {},
      [&](LineScanner& scanner, Lists& lists) {
        if (options.multilabel()) {
          lists[kCounts].push(read_classes(scanner, lists[kLabels]));
        } else {
          lists[kLabels].push(scanner.number<double>(
              "label", " Write it with a decimal point, or for lists set multilabel(true)."));
          lists[kCounts].push(int64_t{1});
        }
        if (scanner.accept("qid:") != has_queries)
          scanner.reject("either every line has a qid after its label, or none has.");
        if (has_queries) lists[kQueries].push(scanner.number<int64_t>("qid"));
        lists[kCounts].push(read_features(scanner, first, last, lists));
      });

  const int64_t samples = parts[kCounts].numel() / 2;
  const Tensor counts = parts[kCounts].view({samples, 2}).t();
  Libsvm data = {sparse_csr_tensor(offsets_of(counts[1]), parts[kIndices], parts[kValues],
                                   {samples, std::max(features, size_to_hold(parts[kIndices]))}),
                 parts[kLabels], has_queries ? parts[kQueries] : Tensor()};
  if (options.multilabel()) {
    const Tensor& classes = parts[kLabels];
    const Tensor listed =
        sparse_coo_tensor(
            stack({lines_of_entries(offsets_of(counts[0]), classes.numel()), classes}),
            ones(classes.numel(), kFloat64), {samples, size_to_hold(classes)})
            .coalesce();
    // A class that is listed twice still counts once.
    data.labels = listed.with_values(ones(listed._nnz(), kFloat64));
  }
  return data;
}

}  // namespace lacuna::io
