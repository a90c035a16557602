// Element-wise operators on single values, so that the converter can tabulate them.
#pragma once

#include <functional>

#include "compiler/graph/graph.h"

namespace neutronkit {

// Values are as stored: the integer of a quantized tensor, or a float, which holds either exactly.
using UnaryFunction = std::function<float(float)>;
using BinaryFunction = std::function<float(float, float)>;

// TFLite Micro's arithmetic for an operator of the graph. Both may refuse.
UnaryFunction unary_function(const Graph& graph, const Operator& node);
BinaryFunction binary_function(const Graph& graph, const Operator& node);

}  // namespace neutronkit
