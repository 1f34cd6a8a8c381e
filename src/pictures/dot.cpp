// The backward graph for Graphviz.

#include <unordered_map>

#include "autograd/accumulator.h"
#include "autograd/meta.h"
#include "autograd/tools/describe.h"
#include "lacuna/pictures.h"
#include "pictures/markup.h"

namespace lacuna::autograd {
namespace {

/// One line of a quoted label, in which a backslash would start an escape of Graphviz's own.
std::string label_line(std::string_view text) {
  std::string line;
  for (const char byte : escape_markup(text)) line.append(byte == '\\' ? 2 : 1, byte);
  return line + "\\n";
}

std::string node_statement(size_t number, const Node& node, std::string label) {
  const bool is_leaf = as_accumulator(&node) != nullptr;
  if (!is_leaf || label.empty()) label += label_line(is_leaf ? "leaf" : node.name());
  for (uint32_t output = 0; output < node.outputs().size(); ++output)
    label += label_line(describe_output(node, output));
  return message("  n{} [label=\"{}\", fillcolor=\"{}\"{}];\n", number, label,
                 node.sparse_outputs().empty() ? "#eeeeee" : "#ffe2b8",
                 is_leaf ? ", style=\"filled,rounded,bold\"" : "");
}

}  // namespace

std::string to_dot(const std::vector<Tensor>& outputs,
                   const std::vector<std::pair<std::string, Tensor>>& names) {
  std::vector<std::shared_ptr<Node>> nodes;
  std::unordered_map<const Node*, size_t> numbers;
  const auto number_of = [&](const std::shared_ptr<Node>& node) {
    const auto [found, is_new] = numbers.try_emplace(node.get(), nodes.size());
    if (is_new) nodes.push_back(node);
    return found->second;
  };
  for (size_t i = 0; i < outputs.size(); ++i) {
    check_defined("to_dot", "an output", outputs[i]);
    LACUNA_REQUIRE_STATE(
        outputs[i].requires_grad(),
        "to_dot: output {} does not require grad, so it has no graph. Call "
        "requires_grad_() on a leaf that it is computed from, outside NoGradGuard.",
        i);
    number_of(gradient_edge(outputs[i]).node);
  }

  std::string arrows;
  // The list grows as it is walked.
  for (size_t to = 0; to < nodes.size(); ++to) {
    for (const Edge& edge : nodes[to]->next_edges()) {
      if (!edge.node) continue;
      arrows += message("  n{} -> n{}{};\n", number_of(edge.node), to,
                        edge.node->outputs().size() > 1 ? message(" [label={}]", edge.output) : "");
    }
  }

  std::vector<std::string> labels(nodes.size());
  for (const auto& [name, tensor] : names) {
    check_defined("to_dot", "a named tensor", tensor);
    const auto found = numbers.find(gradient_edge(tensor).node.get());
    if (found != numbers.end()) labels[found->second] += label_line(name);
  }
  std::string text =
      "digraph {\n  ranksep=0.3;\n  node [shape=box, style=filled, fontname=Helvetica, "
      "fontsize=11];\n";
  for (size_t i = 0; i < nodes.size(); ++i) text += node_statement(i, *nodes[i], labels[i]);
  return text + arrows + "}\n";
}

}  // namespace lacuna::autograd
