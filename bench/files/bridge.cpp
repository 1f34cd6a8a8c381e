// The C functions through which bridge.py calls lacuna. Handles are pointers to tensors. On an
// error a function returns null, and `last_error` gives the message.

#include <lacuna/dlpack.h>
#include <lacuna/lacuna.h>

#include <string>

namespace {

using lacuna::Tensor;
namespace io = lacuna::io;

std::string error_message;

template <class Body>
Tensor* handle_of(const Body& body) {
  try {
    return new Tensor(body());
  } catch (const lacuna::Error& error) {
    error_message = error.what();
    return nullptr;
  }
}

}  // namespace

extern "C" {

const char* last_error() { return error_message.c_str(); }
void release(const Tensor* tensor) { delete tensor; }

/// Cached blocks would spare a repeated load the page faults that a real one has.
void empty_cache() { lacuna::empty_cache(); }

Tensor* load(const char* path) {
  return handle_of([&] { return io::load(path); });
}
Tensor* load_named(const char* path, const char* name) {
  return handle_of([&] { return io::load_npz(path, {name})[name]; });
}
Tensor* load_edge_index(const char* path) {
  return handle_of(
      [&] { return io::load_edge_list(path, io::EdgeListOptions().renumber(true)).edge_index; });
}
Tensor* save(const Tensor* tensor, const char* path, bool compress) {
  return handle_of([&] {
    io::save(*tensor, path, io::SaveOptions().compress(compress));
    return Tensor();
  });
}

Tensor* to_dense(const Tensor* tensor) {
  return handle_of([&] { return tensor->to_dense(); });
}
Tensor* from_dlpack(DLManagedTensorVersioned* source) {
  return handle_of([&] { return lacuna::fromDLPackVersioned(source); });
}
DLManagedTensorVersioned* to_dlpack(const Tensor* tensor) {
  return lacuna::toDLPackVersioned(*tensor);
}
}
