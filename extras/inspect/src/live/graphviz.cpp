#include <deque>
#include <unordered_map>
#include <unordered_set>

#include <fmt/core.h>

#include <tare/inspect/graphviz.hpp>
#include <tare/inspect/names.hpp>

#include "autograd/internal/graph.hpp"

namespace tare {

using namespace detail;

namespace {

std::string quoted(const std::string& text) {
  std::string result = "\"";
  for (const char letter : text) {
    if (letter == '"' || letter == '\\') result += '\\';
    if (letter == '\n') {
      result += "\\n";
    } else if (letter == '&') {
      result += "&amp;";  // Graphviz reads entities in labels.
    } else {
      result += letter;
    }
  }
  return result + '"';
}

std::string describe(const Tensor& tensor) {
  const std::string name = memory::name_of(tensor);
  return fmt::format("{}\n{} {} on {}", name.empty() ? to_string(tensor.origin()) : name, to_string(tensor.sizes()),
                     to_string(tensor.dtype()), tensor.device().str());
}

std::string vertex(std::size_t number, const std::string& label, const char* shape, const char* colour) {
  return fmt::format("  n{} [label={}, shape={}, fillcolor={}];\n", number, quoted(label), shape, colour);
}

std::string node_vertex(std::size_t number, const Node& node) {
  std::string label = fmt::format("{}\n{}", node.name, to_string(node.origin));
  std::unordered_set<const Storage*> seen;
  for (const Node::Saved& one : node.saved) {
    if (!one.tensor.defined()) continue;
    const Storage& storage = array_of(one.tensor).storage();
    if (!seen.insert(&storage).second) continue;
    label +=
        fmt::format("\nsaved {}: {}{}", to_string(one.tensor.sizes()), memory::format_bytes(storage.allocation().bytes),
                    storage.use() == memory::Use::Parameter ? " (a parameter)" : "");
  }
  return vertex(number, label, "box", seen.empty() ? "white" : "navajowhite");
}

}  // namespace

std::string to_graphviz(const Tensor& tensor) {
  std::string text =
      "digraph {\n  node [style=filled, fontname=sans];\n" + vertex(0, describe(tensor), "ellipse", "palegreen");
  std::unordered_map<const Counted*, std::size_t> numbers;
  std::deque<const Node*> waiting;
  const auto connect = [&](const Edge& edge, std::size_t to) {
    if (!edge.defined()) return;
    const Counted* source = edge.node ? static_cast<const Counted*>(edge.node.get()) : &impl_of(edge.leaf);
    const auto [entry, is_new] = numbers.try_emplace(source, numbers.size() + 1);
    if (is_new && edge.node) waiting.push_back(edge.node.get());
    if (is_new) {
      text += edge.node ? node_vertex(entry->second, *edge.node)
                        : vertex(entry->second, describe(edge.leaf), "ellipse", "lightblue");
    }
    text += fmt::format("  n{} -> n{};\n", entry->second, to);
  };
  if (const Edge root = edge_of(tensor); root.node) connect(root, 0);
  for (; !waiting.empty(); waiting.pop_front()) {
    for (const Edge& edge : waiting.front()->inputs) connect(edge, numbers[waiting.front()]);
  }
  return text + "}\n";
}

}  // namespace tare
