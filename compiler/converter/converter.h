// The compiler's two ends: a builder's Graph to TFLite records, and TFLite records to a Program.
#pragma once

#include <string>
#include <vector>

#include "compiler/codegen/assembler.h"
#include "compiler/graph/graph.h"
#include "compiler/ops/records.h"

namespace neutronkit {

// Optimizes the layout first. There is a name for each of the graph's outputs.
ModelRecord to_tflite(Graph graph, const std::vector<std::string>& output_names);

// What one instruction stands for.
struct Layer {
  std::string kind;                // "copy", "table", or the TFLite opcode in lower case.
  std::vector<int32_t> operators;  // Indices in the file: its own first, then those folded in.
  Value output;                    // The tensor that it computes, or helps to.
  int64_t macs = 0;
  int64_t weight_bytes = 0;
};

struct Converted {
  Assembly assembly;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
  std::vector<Layer> layers;
};

// The open converter. Throws std::invalid_argument, naming the operator or the tensor, for a model
// that is damaged or not stateless int8, and std::length_error for one that is too large.
Converted convert(const ModelRecord& model, const AssemblyOptions& options);

}  // namespace neutronkit
