#include "support/check.h"

namespace lacuna {

void throw_like(const Error& like, const std::string& text) {
  if (dynamic_cast<const IndexError*>(&like) != nullptr) throw IndexError(text);
  if (dynamic_cast<const TypeError*>(&like) != nullptr) throw TypeError(text);
  if (dynamic_cast<const ValueError*>(&like) != nullptr) throw ValueError(text);
  if (dynamic_cast<const OutOfMemoryError*>(&like) != nullptr) throw OutOfMemoryError(text);
  throw Error(text);
}

}  // namespace lacuna
