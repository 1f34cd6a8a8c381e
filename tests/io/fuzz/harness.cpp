// libFuzzer's entry points for every parser. LACUNA_FUZZ_PARSER names one, and its seeds are
// written to the folder LACUNA_FUZZ_CORPUS. Any input may raise lacuna::Error, and nothing worse.
// What a parser accepts must be sound.

#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <ranges>

#include "io/files/archive.h"
#include "io/files/gzip.h"
#include "io/formats.h"
#include "io/fuzz/soundness.h"
#include "lacuna/lacuna.h"

namespace lacuna::io {
namespace {

namespace fs = std::filesystem;
using Seeds = std::vector<std::string>;

struct Parser {
  std::function<void(std::string_view)> parse;
  std::function<Seeds()> seeds;
};

fs::path scratch(const std::string& name) { return fs::temp_directory_path() / name; }
std::string bytes_of(const fs::path& path) { return InputFile(path).text(0, SIZE_MAX); }
Source text_of(std::string_view bytes) { return {std::string(bytes), fs::path("a")}; }
InputFile file_of(std::string_view bytes) { return InputFile::in_memory(std::string(bytes)); }

Seeds saved(TensorList tensors, const std::string& name, bool compress = false) {
  Seeds seeds;
  for (const Tensor& tensor : tensors) {
    io::save(tensor, scratch(name), SaveOptions().compress(compress));
    seeds.push_back(bytes_of(scratch(name)));
  }
  return seeds;
}

Tensor matrix() { return (arange(24.0) % 3).view({4, 6}); }
std::vector<Tensor> sparse_tensors() {
  return {matrix().to_sparse(),
          matrix().to_sparse_csr(),
          matrix().to_sparse_csc(),
          matrix().to_sparse_bsr({2, 2}),
          matrix().to_sparse_bsc({2, 3}),
          matrix().view({2, 2, 6}).to_sparse_csr(),
          zeros({4, 6}).to_sparse_bsr({2, 3})};
}

/// A text parser whose input starts with two bytes of options. The seeds come gzipped too.
Parser text_parser(void (*parse)(std::string_view, unsigned), const Seeds& texts) {
  return {[parse](std::string_view bytes) {
            if (bytes.size() < 2) return;
            parse(bytes.substr(2), static_cast<uint8_t>(bytes[0]) | static_cast<uint8_t>(bytes[1])
                                                                        << 8U);
          },
          [texts] {
            Seeds seeds;
            for (const std::string& text : texts) {
              seeds.push_back(std::string(2, '\0') + text);
              seeds.push_back(std::string(2, '\0') + gzip(text) + gzip(""));
            }
            return seeds;
          }};
}

void parse_matrix_market(std::string_view bytes, unsigned /*bits*/) {
  const Tensor tensor = read_matrix_market(text_of(bytes));
  check_tensor(tensor.dim() == 1 ? tensor.unsqueeze(1) : tensor, scratch("b.mtx"));
}

void parse_smtx(std::string_view bytes, unsigned /*bits*/) {
  check_tensor(read_smtx(text_of(bytes)), scratch("b.smtx"));
}

void parse_npy(std::string_view bytes) { check_tensor(read_npy(file_of(bytes)), scratch("b.npy")); }
void parse_npz(std::string_view bytes) { check_sound(read_npz(file_of(bytes))); }

void parse_safetensors(std::string_view bytes) {
  const Safetensors file = read_safetensors_file(file_of(bytes));
  for (const auto& item : file.tensors) check_tensor(item.value(), scratch("b.safetensors"));
}

void parse_edges(std::string_view bytes, unsigned bits) {
  auto options =
      EdgeListOptions().weighted(!(bits & 1U)).text_ids(bits & 4U).transposed(bits & 4096U);
  if (bits & 2U) options.renumber(!(bits & 8192U));
  if (bits & 8U) options.header(bits & 16U);
  if (bits & 32U) options.decimal(',');
  if (bits & 64U) options.separator(bits & 128U ? "::" : " ");
  if (bits & 256U) options.comments(bits & 512U ? "" : "c");
  if (bits & 1024U) options.source(bits >> 14U);
  if (bits & 2048U) options.weight("w");
  check_edges(read_edge_list(text_of(bytes), options));
}

void parse_libsvm(std::string_view bytes, unsigned bits) {
  auto options = LibsvmOptions().multilabel(bits & 2U);
  if (bits & 1U) options.zero_based(true);
  if (bits & 4U) options.features(bits >> 8U);
  check_samples(read_libsvm(text_of(bytes), options));
}

void parse_zip(std::string_view bytes) {
  check_edges(read_edge_list({std::string(bytes), fs::path("a.zip")}, {}));
}

Seeds zip_seeds() {
  const std::string edges = gzip("5 7\n");
  write_zip({{"a/README", {"a"}}, {"a/edges.gz", {edges}}}, scratch("a.zip"), true);
  return {bytes_of(scratch("a.zip"))};
}

// Checksums keep a fuzzer from SciPy's arrays, so they come as "name=bytes@@" and are zipped here.

void parse_scipy(std::string_view bytes) {
  std::vector<ZipMember> members;
  for (const auto range : std::views::split(bytes, std::string_view("@@"))) {
    const std::string_view member(range.begin(), range.end());
    const size_t mark = member.find('=');
    if (mark != std::string_view::npos)
      members.push_back({std::string(member.substr(0, mark)), {member.substr(mark + 1)}});
  }
  if (members.empty()) return;
  write_zip(members, scratch("a.npz"), false);
  check_tensor(load(scratch("a.npz")), scratch("b.npz"));
}

std::string unzipped(const std::string& bytes) {
  const InputFile file = file_of(bytes);
  ArchiveReader archive(std::make_unique<FileStream>(file), ArchiveReader::Kind::Zip);
  std::string listed;
  while (const auto member = archive.next()) {
    std::string contents(member->size, '\0');
    archive.read(contents.data(), contents.size());
    listed += member->name + "=" + contents + "@@";
  }
  return listed;
}

Seeds scipy_seeds() {
  Seeds seeds = saved(sparse_tensors(), "a.npz");
  save_npz({{"shape", tensor({4, 6})}, {"offsets", tensor({-1, 0, 2, 5})}, {"data", matrix()}},
           scratch("a.npz"));
  seeds.push_back(bytes_of(scratch("a.npz")));
  for (std::string& seed : seeds) seed = unzipped(seed);
  seeds.back() += "format.npy=dia";
  return seeds;
}

/// Has a part of each kind, and must still train after any load.
struct Run {
  Run() {
    checkpoint.add("model", model)
        .add("sparse", weight)
        .add("adam", adam)
        .add("schedule", schedule);
    checkpoint.add("loader", *loader).add("step", steps).add("list", list);
  }

  void step() {
    const Tensor loss = model(sparse::mm(weight, loader->begin()->data.t())).sum();
    adam.zero_grad();
    loss.backward();
    adam.step();
    schedule.step();
  }

  nn::Linear model{2, 1};
  Tensor weight = matrix().to_sparse_csr().requires_grad_();
  optim::Adam adam{std::vector{model->weight, weight}, 0.1};
  optim::ExponentialLR schedule{adam, 0.5};
  std::unique_ptr<data::DataLoader<data::Example<>>> loader =
      data::make_data_loader(data::TensorDataset(matrix(), arange(4)), 2);
  int64_t steps = 0;
  std::vector<Tensor> list = {ones(1)};
  Checkpoint checkpoint;
};

void parse_checkpoint(std::string_view bytes) {
  std::ofstream(scratch("run"), std::ios::binary) << bytes;
  Run run;
  run.checkpoint.load(scratch("run"));
  check_sound(run.weight);
  run.step();
}

Seeds checkpoint_seeds() {
  Run run;
  run.step();
  run.checkpoint.save(scratch("run"), {{"note", "a"}});
  return {bytes_of(scratch("run"))};
}

const Parser& chosen_parser() {
  static const std::map<std::string, Parser> parsers = {
      {"mtx",
       text_parser(parse_matrix_market,
                   {"%%MatrixMarket matrix coordinate real general\n% a\n3 2 2\n3 1 +1e3\n1 2 .5\n",
                    "%%MatrixMarket matrix coordinate integer skew-symmetric\r\n3 3 1\r\n2 1 5\r\n",
                    "%%MatrixMarket vector coordinate pattern general\n9 2\n4\n4\n",
                    "%%MatrixMarket matrix array real symmetric\n2 2\n1\n2\nnan\n"})},
      {"smtx", text_parser(parse_smtx, {"2, 3, 3\n0 1 3 \n2 1 0 \n"})},
      {"edges",
       text_parser(parse_edges,
                   {"# a\n1\t2\n3 4.0\n", "1,2,4,5\n18446744073709551615,2,1,1\n",
                    "sep=;\n;Target;source;w\n0;\"a\"\"\";b;0.5\n;;\n",
                    "# to from\n1 2 {'a': [1], 'weight': 2}\n", "\"a\" \"b\"\n\"1\" 5 7\n"})},
      {"libsvm", text_parser(parse_libsvm, {"+1 1:0.5 3:1 # a\n-1\n", "1,2 qid:3 1:2\n"})},
      {"npy",
       {parse_npy,
        [] {
          return saved({matrix(), matrix() > 0, scalar_tensor(1, kInt16)}, "a.npy");
        }}},
      {"npz",
       {parse_npz,
        [] {
          Seeds seeds = saved({matrix().to_sparse_csr(), zeros(9999)}, "a.npz", true);
          seeds.push_back(saved({matrix()}, "a.npz")[0]);
          return seeds;
        }}},
      {"zip", {parse_zip, zip_seeds}},
      {"scipy", {parse_scipy, scipy_seeds}},
      {"safetensors", {parse_safetensors, [] { return saved(sparse_tensors(), "a.safetensors"); }}},
      {"checkpoint", {parse_checkpoint, checkpoint_seeds}}};
  static const Parser& chosen = parsers.at(std::getenv("LACUNA_FUZZ_PARSER"));
  return chosen;
}

}  // namespace
}  // namespace lacuna::io

extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  lacuna::set_num_threads(1);
  const std::filesystem::path corpus = std::getenv("LACUNA_FUZZ_CORPUS");
  int count = 0;
  for (const std::string& seed : lacuna::io::chosen_parser().seeds())
    std::ofstream(corpus / ("seed" + std::to_string(++count)), std::ios::binary) << seed;
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    lacuna::io::chosen_parser().parse({data, size});
  } catch (const lacuna::Error&) {
    // The right answer to bad input.
  }
  return 0;
}
