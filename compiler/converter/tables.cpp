#include "compiler/converter/tables.h"

#include <algorithm>

#include "compiler/ops/elementwise.h"
#include "compiler/passes/fusion.h"

namespace neutronkit {
namespace {

// The one value of a constant whose elements are all equal.
std::optional<float> uniform_value(const Value& value) {
  const auto first_if_uniform = [](const auto elements) -> std::optional<float> {
    if (std::ranges::adjacent_find(elements, std::not_equal_to()) != elements.end()) return {};
    return elements[0];
  };
  if (!value.constant) return {};
  return value.type == ElementType::kFloat32 ? first_if_uniform(value.elements<float>())
                                             : first_if_uniform(value.elements<int8_t>());
}

// The bounds, if all that an int8 table does is clamp.
std::optional<Clamp> as_clamp(const std::array<float, 256>& results) {
  const Clamp clamp{static_cast<int32_t>(results[128]), static_cast<int32_t>(results[127])};
  if (clamp.min > clamp.max) return {};
  for (int32_t x = INT8_MIN; x <= INT8_MAX; ++x) {
    if (static_cast<int32_t>(results[x & 255]) != std::clamp(x, clamp.min, clamp.max)) return {};
  }
  return clamp;
}

Value table_constant(const Value& output, const std::array<float, 256>& results) {
  Value table = activation_like(output, {256});
  table.constant = true;
  if (output.type == ElementType::kFloat32) {
    table.data = make_buffer(std::vector(results.begin(), results.end()));
  } else {
    std::vector<uint8_t> bytes(results.size());
    std::ranges::transform(results, bytes.begin(), [](float x) { return static_cast<int32_t>(x); });
    table.data = make_buffer(bytes);
  }
  return table;
}

}  // namespace

Tabulator::Tabulator(Graph& graph)
    : graph_(graph), producers_(find_producers(graph)), uses_(count_uses(graph)) {}

// What a reader of `id` sees. Any tensor of bytes is at least a table of itself.
std::optional<Tabulator::Lookup> Tabulator::lookup_of(ValueId id) const {
  Lookup lookup{id, {}, true};
  const ElementType type = graph_[id].type;
  if (const auto found = lookups_.find(id); found != lookups_.end()) {
    lookup = found->second;
  } else if (element_bytes(type) == 1) {
    for (int byte = 0; byte < 256; ++byte) {
      lookup.results[byte] = type == ElementType::kInt8 ? static_cast<int8_t>(byte) : byte;
    }
  } else {
    return {};
  }
  lookup.is_exclusive = lookup.is_exclusive && uses_[id] == 1;
  return lookup;
}

std::optional<Tabulator::Lookup> Tabulator::evaluate(const Operator& node) const {
  if (node.is<op::Binary>()) return evaluate_binary(node);
  if (!node.is<op::Unary, op::Reshape>()) return {};
  std::optional<Lookup> lookup = lookup_of(node.inputs[0]);
  if (lookup && node.is<op::Unary>()) {
    std::ranges::transform(lookup->results, lookup->results.begin(), unary_function(graph_, node));
  }
  return lookup;
}

std::optional<Tabulator::Lookup> Tabulator::evaluate_binary(const Operator& node) const {
  std::optional<Lookup> lookup;
  std::array<Results, 2> operands{};
  for (const int i : {0, 1}) {
    const Value& value = graph_[node.inputs[i]];
    if (const std::optional<float> uniform = uniform_value(value)) {
      operands[i].fill(*uniform);
      continue;
    }
    const std::optional<Lookup> operand = lookup_of(node.inputs[i]);
    if (!operand || value.count() != graph_[node.output].count() ||
        (lookup && lookup->base != operand->base)) {
      return {};
    }
    lookup = operand;
    operands[i] = operand->results;
  }
  if (lookup) {
    std::ranges::transform(operands[0], operands[1], lookup->results.begin(),
                           binary_function(graph_, node));
  }
  return lookup;
}

void Tabulator::replace(Operator& node, Lookup& lookup) {
  const Value& output = graph_[node.output];
  node.clamp = {};
  // The base may gain a reader here, which a clamp that comes later must know of.
  if (!lookup.is_exclusive) ++uses_[lookup.base];
  if (output.type == ElementType::kInt8 && graph_[lookup.base].type == ElementType::kInt8) {
    const std::optional<Clamp> clamp = as_clamp(lookup.results);
    if (clamp && ((lookup.is_exclusive && fuse_clamp(graph_, lookup.base, *clamp,
                                                     node.sources.front(), producers_, uses_)) ||
                  *clamp == Clamp{})) {
      node.attributes = op::Reshape{};
      node.inputs = {lookup.base};
      for (int byte = 0; byte < 256; ++byte) lookup.results[byte] = static_cast<int8_t>(byte);
      return;
    }
  }
  node.attributes = op::Table{};
  node.inputs = {lookup.base, graph_.add(table_constant(output, lookup.results))};
}

void Tabulator::add(Operator& node) {
  std::optional<Lookup> lookup = evaluate(node);
  if (!lookup) return;
  // A reshape needs no instruction, and a dequantization has a quicker one.
  const bool dequantizes = graph_[node.inputs[0]].type == ElementType::kInt8 &&
                           graph_[node.output].type == ElementType::kFloat32;
  if (!node.is<op::Reshape>() && !dequantizes) replace(node, *lookup);
  lookups_.emplace(node.output, *lookup);
}

}  // namespace neutronkit
