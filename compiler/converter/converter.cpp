#include "compiler/converter/converter.h"

#include <algorithm>
#include <cctype>

#include "compiler/converter/constants.h"
#include "compiler/converter/tables.h"
#include "compiler/ops/emitter.h"
#include "compiler/ops/reader.h"
#include "compiler/ops/writer.h"
#include "compiler/passes/fusion.h"
#include "compiler/passes/layout.h"

namespace neutronkit {
namespace {

// Calls `step` for each operator, and names the operator if it refuses.
template <class Step>
void for_each_operator(const ModelRecord& model, Graph& graph, const Step& step) {
  for (Operator& node : graph.operators) {
    try {
      step(node);
    } catch (const Refusal& refusal) {
      refuse(describe_operator(model, node.sources.front()), ": ", refusal.what());
    }
  }
}

void optimize(const ModelRecord& model, Graph& graph) {
  fuse_windows(graph);
  remove_dead_operators(graph);
  Tabulator tabulator(graph);
  for_each_operator(model, graph, [&](Operator& node) { tabulator.add(node); });
  remove_dead_operators(graph);
  for_each_operator(model, graph, [&](const Operator& node) { fold_constant(graph, node); });
  std::erase_if(graph.operators, [&](const Operator& node) { return graph[node.output].constant; });
}

Layer describe_layer(const ModelRecord& model, const Graph& graph, const Origin& origin) {
  Layer layer{"copy", {}, graph[origin.value], origin.macs, origin.weight_bytes};
  if (origin.node != nullptr) layer.operators = origin.node->sources;
  if (origin.opcode == Opcode::kTable) {
    layer.kind = "table";
  } else if (origin.opcode == Opcode::kReduce && origin.node->is<op::FullyConnected>()) {
    layer.kind = "sum";
  } else if (origin.opcode != Opcode::kCopy) {
    layer.kind = model.operators[layer.operators.front()].opcode;
    for (char& letter : layer.kind) letter = static_cast<char>(std::tolower(letter));
  }
  return layer;
}

// An operator that has no instruction of its own is put down to the first layer that reads its
// result or, at the end of the model, to the layer that it reads from.
void attribute_folded_operators(const ModelRecord& model, std::vector<Layer>& layers) {
  constexpr int32_t kNone = -1;
  std::vector<int32_t> layer_of(model.operators.size(), kNone);
  for (auto layer = static_cast<int32_t>(layers.size()); layer-- > 0;) {
    for (const int32_t index : layers[layer].operators) layer_of[index] = layer;
  }
  const auto sweep = [&](int32_t first, int32_t step, Dims OperatorRecord::* from,
                         Dims OperatorRecord::* to) {
    std::vector<int32_t> neighbour(model.tensors.size(), kNone);
    const auto exists = [&](int64_t tensor) {
      return tensor >= 0 && tensor < std::ssize(neighbour);
    };
    for (int32_t index = first; index >= 0 && index < std::ssize(layer_of); index += step) {
      const OperatorRecord& record = model.operators[index];
      for (const int64_t tensor : record.*from) {
        if (layer_of[index] != kNone || !exists(tensor) || neighbour[tensor] == kNone) continue;
        layer_of[index] = neighbour[tensor];
        layers[neighbour[tensor]].operators.push_back(index);
      }
      for (const int64_t tensor : record.*to) {
        if (exists(tensor) && layer_of[index] != kNone) neighbour[tensor] = layer_of[index];
      }
    }
  };
  sweep(static_cast<int32_t>(layer_of.size()) - 1, -1, &OperatorRecord::outputs,
        &OperatorRecord::inputs);
  sweep(0, 1, &OperatorRecord::inputs, &OperatorRecord::outputs);
}

}  // namespace

ModelRecord to_tflite(Graph graph, const std::vector<std::string>& output_names) {
  remove_dead_operators(graph);
  optimize_layout(graph);
  remove_dead_operators(graph);
  ModelRecord model = Writer(graph).write();
  for (size_t i = 0; i < output_names.size(); ++i) {
    model.tensors[model.outputs[i]].name = output_names[i];
  }
  return model;
}

Converted convert(const ModelRecord& model, const AssemblyOptions& options) {
  Graph graph = Reader(model).read();
  optimize(model, graph);
  Emitter emitter(graph);
  for_each_operator(model, graph, [&](const Operator& node) { emitter.add(node); });

  Converted converted;
  converted.assembly = emitter.finish(options);
  for (const ValueId id : graph.inputs) converted.inputs.push_back(graph[id]);
  for (const ValueId id : graph.outputs) converted.outputs.push_back(graph[id]);
  for (const Origin& origin : emitter.origins()) {
    converted.layers.push_back(describe_layer(model, graph, origin));
  }
  attribute_folded_operators(model, converted.layers);
  return converted;
}

}  // namespace neutronkit
