#include "compiler/graph/graph.h"

#include <algorithm>

namespace neutronkit {

ValueId Graph::add(Value value) {
  values.push_back(std::move(value));
  return static_cast<ValueId>(values.size() - 1);
}

std::vector<int32_t> count_uses(const Graph& graph) {
  std::vector<int32_t> uses(graph.values.size());
  for (const Operator& node : graph.operators) {
    for (const ValueId input : node.inputs) ++uses[input];
  }
  for (const ValueId output : graph.outputs) ++uses[output];
  return uses;
}

std::vector<int32_t> find_producers(const Graph& graph) {
  std::vector<int32_t> producers(graph.values.size(), -1);
  for (int32_t i = 0; i < std::ssize(graph.operators); ++i)
    producers[graph.operators[i].output] = i;
  return producers;
}

void remove_dead_operators(Graph& graph) {
  std::vector<bool> live(graph.values.size());
  for (const ValueId output : graph.outputs) live[output] = true;
  for (auto node = graph.operators.rbegin(); node != graph.operators.rend(); ++node) {
    if (!live[node->output]) continue;
    for (const ValueId input : node->inputs) live[input] = true;
  }
  std::erase_if(graph.operators, [&](const Operator& node) { return !live[node.output]; });
}

}  // namespace neutronkit
