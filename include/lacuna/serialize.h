#pragma once

#include <concepts>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "lacuna/core/option.h"
#include "lacuna/io.h"
#include "lacuna/nn/module.h"

// Every file here is safetensors. A save replaces its file atomically, and a load that raises has
// changed nothing.
//
// A checkpoint has these keys, and `save` of one object writes just `KEY`:
// - `PART.KEY` is a tensor of a part's state dict, and `PART.value` is a part that is a tensor or a
//   number.
// - `random.state` is the seed and the number of draws, as int64.
// - `distributed:RANK.PART.KEY`, from `distributed::save`, is a rank's tensor that differs from
//   rank 0's.
// - In the metadata, `lacuna.part:PART` is empty and marks a part, and `lacuna.version` is "1".
//   Another version is refused, and a file without one is a plain state dict.

namespace lacuna {

/// Optimisers, schedulers, data loaders and any class of your own with these two methods.
/// `load_state_dict` raises, and changes nothing, if the tensors do not fit.
template <class Type>
concept HasStateDict = requires(Type& object, const io::NamedTensors& state) {
  { object.state_dict() } -> std::convertible_to<io::NamedTensors>;
  object.load_state_dict(state);
};

struct LoadOptions {
  /// Whether a module's tensor that the file lacks, or the reverse, is an error. It is one
  /// anyway if no name matches.
  LACUNA_OPTION(bool, strict) = true;
  /// Reads just the part of this name from the file of a `Checkpoint`.
  LACUNA_OPTION(std::string, part);
};

/// What a load that is not strict passed over.
struct LoadResult {
  std::vector<std::string> missing_keys;
  std::vector<std::string> unexpected_keys;
};

namespace detail {

template <class Method, class Owner>
Owner* owner_of(Method Owner::*);

/// A subclass with a `load_state_dict` of its own does not load by the staging that it inherits.
template <class Type>
concept StagesItsLoad = std::same_as<decltype(owner_of(&Type::stage_state_dict)),
                                     decltype(owner_of(&Type::load_state_dict))>;

/// A reference to something that is saved and loaded.
struct Part {
  struct Methods {
    std::function<io::NamedTensors()> get;
    std::function<void(const io::NamedTensors&)> set;
    /// Does all of `set` that may fail, and returns the rest. Without it, a load keeps a copy of
    /// the old state to go back to.
    std::function<std::function<void()>(const io::NamedTensors&)> stage = nullptr;
  };

  Part(const nn::Module& module) : target(&module) {}
  template <class Impl>
  Part(const nn::ModuleHolder<Impl>& module) : Part(*module) {}
  template <std::derived_from<nn::Module> Impl>
  Part(const std::shared_ptr<Impl>& module) : Part(nn::ModuleHolder<Impl>(module)) {}
  Part(Tensor& tensor) : target(&tensor) {}
  Part(std::vector<Tensor>& tensors) : target(&tensors) {}
  Part(int64_t& number);
  Part(int& number);
  Part(double& number);
  template <HasStateDict Type>
  Part(Type& object) {
    Methods methods = {[&object] { return object.state_dict(); },
                       [&object](const io::NamedTensors& state) { object.load_state_dict(state); }};
    if constexpr (StagesItsLoad<Type>) {
      methods.stage = [&object](const io::NamedTensors& state) {
        return object.stage_state_dict(state);
      };
    }
    target = std::move(methods);
  }
  Part(Methods methods) : target(std::move(methods)) {}

  std::variant<const nn::Module*, Tensor*, std::vector<Tensor>*, Methods> target;
};

void save_part(const Part& part, const std::filesystem::path& path);
LoadResult load_part(const Part& part, const std::filesystem::path& path,
                     const LoadOptions& options);

}  // namespace detail

/// Saves a tensor, a vector of them, a module or an object with a state dict. A module's file is a
/// state dict as PyTorch names it.
template <class Type>
void save(const Type& value, const std::filesystem::path& path) {
  // Saving only reads through the part.
  detail::save_part(const_cast<Type&>(value), path);
}

/// Loads what `save` wrote, or into a module any state dict with its names.
///
/// A module's tensors keep their handles, devices and dtypes. Sizes and layouts must match, and a
/// sparse one takes the pattern in the file. A tensor on its own is rebound to what the file holds,
/// on its device, unless it requires grad: then it is treated as a module's. So is each
/// tensor of a vector.
///
/// A sparse tensor also takes the order and the repeats of the entries in the file. Of a tied
/// weight the file may hold any of its names, and those that it holds must agree.
template <class Type>
LoadResult load(Type& value, const std::filesystem::path& path, const LoadOptions& options = {}) {
  return detail::load_part(value, path, options);
}

/// The whole state of a run in one file: the parts that were added, and the random state.
///
///     Checkpoint checkpoint;
///     checkpoint.add("model", model).add("optimizer", optimizer).add("loader", *loader);
///     if (std::filesystem::exists(path)) checkpoint.load(path);
class Checkpoint {
 public:
  /// Refers to whatever `save` takes, or to an `int`, `int64_t` or `double`. That must outlive the
  /// calls below.
  template <class Type>
  Checkpoint& add(const std::string& name, Type& value) {
    return add_part(name, value);
  }

  void save(const std::filesystem::path& path, const io::Metadata& metadata = {}) const;
  /// Loads all the parts or none, and returns the metadata. Other parts in the file are ignored.
  /// `edit` may first change what has been read, to rename tensors for instance.
  io::Metadata load(const std::filesystem::path& path,
                    const std::function<void(io::Safetensors&)>& edit = nullptr) const;
  /// The tensors of the parts that were added, under the names that they have in the file.
  io::NamedTensors tensors() const;

 private:
  Checkpoint& add_part(std::string name, detail::Part part);

  std::vector<std::pair<std::string, detail::Part>> parts_;
};

}  // namespace lacuna
