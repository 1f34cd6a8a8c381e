#include "lacuna/serialize.h"

#include <algorithm>

#include "io/checkpoint/restoration.h"
#include "io/formats.h"
#include "io/text/words.h"
#include "lacuna/ops/factories.h"
#include "lacuna/random.h"

namespace lacuna {
namespace {

using detail::Part;
using io::NamedTensors;

const std::string kVersionKey = "lacuna.version";
const std::string kVersion = "1";
const std::string kRandomPart = "random";

template <class Number, class Stored>
Part::Methods methods_of(Number& number) {
  return {[&number] {
            return NamedTensors{{io::kValueKey, scalar_tensor(number, kDtypeOf<Stored>)}};
          },
          [&number](const NamedTensors& state) {
            const Tensor& value = io::only_tensor(state);
            LACUNA_REQUIRE(value.dtype() == kDtypeOf<Stored> && value.dim() == 0,
                           "the file has {} {}, but one {} is wanted.", value.dtype(),
                           value.sizes(), kDtypeOf<Stored>);
            number = value.item<Number>();
          }};
}

Part random_part() {
  return Part::Methods{
      [] {
        const auto [seed, draws] = get_rng_state();
        return NamedTensors{
            {"state", tensor({static_cast<int64_t>(seed), static_cast<int64_t>(draws)})}};
      },
      [](const NamedTensors& state) {
        const Tensor& pair = io::only_tensor(state);
        LACUNA_REQUIRE(pair.dtype() == kInt64 && pair.sizes() == 2, "the state must be two int64.");
        set_rng_state({static_cast<uint64_t>(pair[0].item<int64_t>()),
                       static_cast<uint64_t>(pair[1].item<int64_t>())});
      }};
}

NamedTensors state_of(const Part& part) {
  if (const auto* module = std::get_if<const nn::Module*>(&part.target))
    return (*module)->state_dict();
  if (const auto* methods = std::get_if<Part::Methods>(&part.target)) return methods->get();
  if (const auto* tensor = std::get_if<Tensor*>(&part.target)) return {{io::kValueKey, **tensor}};
  NamedTensors state;
  for (const Tensor& tensor : *std::get<std::vector<Tensor>*>(part.target))
    state.insert(std::to_string(state.size()), tensor);
  return state;
}

void write(const NamedTensors& tensors, io::Metadata metadata, const std::filesystem::path& path) {
  LACUNA_REQUIRE(metadata.emplace(kVersionKey, kVersion).second,
                 "the metadata key {} is reserved. Choose another.", kVersionKey);
  io::write_safetensors(tensors, std::move(metadata), path);
}

/// A file without a version is a plain state dict.
io::Safetensors read(const std::filesystem::path& path) {
  io::Safetensors file = io::read_safetensors(path);
  const auto version = file.metadata.extract(kVersionKey);
  LACUNA_REQUIRE(
      !version || version.mapped() == kVersion,
      "the file has format version {}, but this lacuna reads version {}. Use a newer one.",
      io::quote(version.mapped()), kVersion);
  return file;
}

/// The metadata key that marks a part, since one may have no tensors.
std::string part_key(const std::string& name) { return "lacuna.part:" + name; }

bool is_checkpoint(const io::Safetensors& file) {
  return file.metadata.contains(part_key(kRandomPart));
}

NamedTensors tensors_of_part(const io::Safetensors& file, const std::string& name) {
  const std::string prefix = name + ".";
  NamedTensors found;
  for (const auto& item : file.tensors) {
    if (item.key().starts_with(prefix)) found.insert(item.key().substr(prefix.size()), *item);
  }
  LACUNA_REQUIRE(!found.is_empty() || file.metadata.contains(part_key(name)),
                 "the file has no part {}. Use the names that it was saved with.",
                 io::quote_name(name));
  return found;
}

}  // namespace

Part::Part(int64_t& number) : target(methods_of<int64_t, int64_t>(number)) {}
Part::Part(int& number) : target(methods_of<int, int64_t>(number)) {}
Part::Part(double& number) : target(methods_of<double, double>(number)) {}

void detail::save_part(const Part& part, const std::filesystem::path& path) {
  io::naming_file("save", path, [&] { write(state_of(part), {}, path); });
}

LoadResult detail::load_part(const Part& part, const std::filesystem::path& path,
                             const LoadOptions& options) {
  return io::naming_file("load", path, [&] {
    const io::Safetensors file = read(path);
    io::Restoration restoration(options.strict());
    if (options.part().empty()) {
      LACUNA_REQUIRE(
          !is_checkpoint(file),
          "the file is a Checkpoint of several parts. Name one in LoadOptions().part(...).");
      restoration.plan("", part, file.tensors);
    } else {
      restoration.plan(options.part() + ".", part, tensors_of_part(file, options.part()));
    }
    return restoration.commit();
  });
}

Checkpoint& Checkpoint::add_part(std::string name, Part part) {
  const bool is_taken = name == kRandomPart || std::ranges::any_of(parts_, [&](const auto& known) {
                          return known.first == name;
                        });
  LACUNA_REQUIRE(
      !is_taken && !name.empty() && name.find('.') == std::string::npos,
      "Checkpoint::add: the name \"{}\" is taken, is empty or has a dot. Choose another.", name);
  parts_.emplace_back(std::move(name), std::move(part));
  return *this;
}

NamedTensors Checkpoint::tensors() const {
  NamedTensors all;
  for (const auto& [name, part] : parts_) {
    for (const auto& item : state_of(part)) all.insert(name + "." + item.key(), *item);
  }
  return all;
}

void Checkpoint::save(const std::filesystem::path& path, const io::Metadata& metadata) const {
  io::naming_file("Checkpoint::save", path, [&] {
    Checkpoint whole = *this;
    whole.parts_.emplace_back(kRandomPart, random_part());
    io::Metadata marked = metadata;
    for (const auto& [name, part] : whole.parts_) marked[part_key(name)] = "";
    write(whole.tensors(), std::move(marked), path);
  });
}

io::Metadata Checkpoint::load(const std::filesystem::path& path,
                              const std::function<void(io::Safetensors&)>& edit) const {
  return io::naming_file("Checkpoint::load", path, [&] {
    io::Safetensors file = read(path);
    LACUNA_REQUIRE(is_checkpoint(file),
                   "the file was not saved by a Checkpoint. Read it with load(object, path).");
    if (edit) edit(file);
    io::Restoration restoration(true);
    restoration.plan(kRandomPart + ".", random_part(), tensors_of_part(file, kRandomPart));
    for (const auto& [name, part] : parts_)
      restoration.plan(name + ".", part, tensors_of_part(file, name));
    restoration.commit();
    std::erase_if(file.metadata,
                  [](const auto& item) { return item.first.starts_with(part_key("")); });
    return file.metadata;
  });
}

}  // namespace lacuna
