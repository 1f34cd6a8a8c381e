#pragma once

#include <string_view>

#include "io/text/text_reader.h"
#include "lacuna/io/edge_list.h"

// From a file's ids to the numbers of nodes. Ids come in pairs: an edge's source, then its target.

namespace lacuna::io {

EdgeList keep_integer_ids(const Tensor& pairs);
EdgeList number_integer_ids(const Tensor& pairs);

/// Pushes the length and a hash of `id` onto `keys`, and its bytes onto `letters`.
void push_text_id(std::string_view id, List& keys, List& letters);
/// The nodes are in the order of their ids' bytes, or if these `are_integers`, of their values.
EdgeList number_text_ids(const Tensor& keys, const Tensor& letters, bool are_integers);

}  // namespace lacuna::io
