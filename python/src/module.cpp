// The module `lacuna_torch._core`, which `_core.pyi` describes. Tensors cross as DLPack capsules,
// so it links no libtorch.

#include <dlpack/dlpack.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <exception>
#include <optional>
#include <utility>

#include "call.h"
#include "host_threads.h"
#include "lacuna/core/error.h"
#include "lacuna/core/runtime.h"
#include "lacuna/dlpack.h"
#include "lacuna/graph.h"
#include "structure.h"

namespace nb = nanobind;

namespace lacuna::python {
namespace {

// DLPack's consumer renames a capsule to show that it now owns the tensor.
constexpr const char* kUnused = "dltensor";
constexpr const char* kUsed = "used_dltensor";

Tensor from_capsule(nb::handle capsule) {
  if (capsule.is_none()) return {};
  void* const source = PyCapsule_GetPointer(capsule.ptr(), kUnused);
  if (source == nullptr) throw nb::python_error();
  Tensor tensor = fromDLPack(static_cast<DLManagedTensor*>(source));
  PyCapsule_SetName(capsule.ptr(), kUsed);
  return tensor;
}

void free_if_unused(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, kUnused) == 0) return;
  auto* const tensor = static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule, kUnused));
  tensor->deleter(tensor);
}

nb::object to_capsule(const Tensor& tensor) {
  if (!tensor.defined()) return nb::none();
  PyObject* const capsule = PyCapsule_New(toDLPack(tensor), kUnused, free_if_unused);
  if (capsule == nullptr) throw nb::python_error();
  return nb::steal(capsule);
}

std::vector<Tensor> from_capsules(const nb::list& capsules) {
  std::vector<Tensor> tensors;
  for (const nb::handle capsule : capsules) tensors.push_back(from_capsule(capsule));
  return tensors;
}

nb::list to_capsules(TensorList tensors) {
  nb::list capsules;
  for (const Tensor& tensor : tensors) capsules.append(to_capsule(tensor));
  return capsules;
}

/// The result of `work`, which runs on the host's threads while Python's go on.
template <class Work>
auto compute(int threads, const Work& work) {
  const nb::gil_scoped_release unlocked;
  std::optional<decltype(work())> result;
  on_host_threads(threads, [&] { result.emplace(work()); });
  return std::move(result).value();
}

void translate(const std::exception_ptr& exception, void* /*payload*/) {
  try {
    std::rethrow_exception(exception);
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const OutOfMemoryError& error) {
    PyErr_SetString(PyExc_MemoryError, error.what());
  }
}

void bind_structure(const nb::module_& module) {
  nb::class_<Structure>(module, "Structure")
      .def(nb::new_([](const char* op, std::string_view form, const nb::list& capsules,
                       const std::vector<int64_t>& sizes, int threads) {
        const std::vector<Tensor> indices = from_capsules(capsules);
        return compute(threads, [&] { return Structure(op, form, indices, sizes); });
      }))
      .def("matches", [](const Structure& self, const nb::list& capsules, int threads) {
        const std::vector<Tensor> indices = from_capsules(capsules);
        return compute(threads, [&] { return self.matches(indices); });
      });
}

void bind_call(const nb::module_& module) {
  nb::class_<Call>(module, "Call")
      .def(nb::new_([](std::string_view function, std::string mode, ByName<double> options,
                       ByName<std::shared_ptr<Structure>> structures,
                       std::vector<std::string> names) {
        return Call(function,
                    {std::move(mode), std::move(options), std::move(structures), std::move(names)});
      }))
      .def("vjp", &Call::vjp)
      .def("jvp", &Call::jvp)
      .def("run", [](const Call& self, const nb::list& capsules, const std::vector<bool>& tracked,
                     uintptr_t token, int threads) {
        const std::vector<Tensor> inputs = from_capsules(capsules);
        return to_capsules(compute(threads, [&] { return self.run(inputs, tracked, token); }));
      });
}

void bind_sampler(const nb::module_& module) {
  nb::class_<graph::NeighborSampler>(module, "Sampler")
      .def(nb::new_([](const Structure& graph, const std::vector<int64_t>& fanouts, int threads) {
        return compute(threads,
                       [&] { return graph::NeighborSampler(graph.with_ones(kUInt8), fanouts); });
      }))
      .def("subgraph", [](const graph::NeighborSampler& self, nb::handle capsule,
                          uint64_t random_seed, int threads) {
        const Tensor seeds = from_capsule(capsule);
        const graph::Subgraph result =
            compute(threads, [&] { return self.subgraph(seeds, random_seed); });
        return nb::make_tuple(to_capsules({result.nodes, result.edge_index, result.edges}),
                              result.nodes_per_hop, result.edges_per_hop);
      });
}

}  // namespace
}  // namespace lacuna::python

NB_MODULE(_core, module) {
  using namespace lacuna::python;
  // Results and patterns may be alive at exit, in PyTorch's graphs.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  bind_structure(module);
  bind_call(module);
  bind_sampler(module);
  module.def("empty_cache", [] { lacuna::empty_cache(); });
  module.def("allocated_bytes", [] { return lacuna::memory_stats().allocated; });
}
