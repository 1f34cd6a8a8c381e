#pragma once

#include <string>
#include <vector>

#include "lacuna/serialize.h"

namespace lacuna::io {

/// A load of several parts that changes all of them or none.
class Restoration {
 public:
  explicit Restoration(bool strict) : strict_(strict) {}

  /// Checks what can be checked beforehand, and changes nothing. Messages put `prefix` before
  /// names.
  void plan(const std::string& prefix, const detail::Part& part, NamedTensors stored);
  LoadResult commit() const;

 private:
  using Actions = std::vector<std::function<void()>>;

  struct Write {
    Tensor live;
    Tensor stored;
  };
  struct Call {
    std::string prefix;
    detail::Part::Methods methods;
    NamedTensors stored;
  };

  void plan_module(const std::string& prefix, const nn::Module& module, const NamedTensors& stored);
  void plan_list(const std::string& prefix, std::vector<Tensor>& live, const NamedTensors& stored);
  /// Returns what the handle `live` is to become: itself, if an optimiser may hold it too.
  Tensor plan_handle(const std::string& name, const Tensor& live, const Tensor& stored);
  void plan_write(const std::string& name, const Tensor& live, const Tensor& stored);
  /// Has the object stage its state for `finish`, or else load it in a way that `undo` takes back.
  static void try_call(const Call& call, Actions& finish, Actions& undo);

  bool strict_;
  std::vector<Write> dense_;
  std::vector<Write> sparse_;
  std::vector<std::pair<Tensor*, Tensor>> handles_;
  std::vector<std::pair<std::vector<Tensor>*, std::vector<Tensor>>> lists_;
  std::vector<Call> calls_;
  LoadResult skipped_;
};

}  // namespace lacuna::io
