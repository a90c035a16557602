// Computes at conversion what depends on no input.
#pragma once

#include "compiler/graph/graph.h"

namespace neutronkit {

// If the operator's inputs are all constant, runs it on the scalar kernels and makes its output a
// constant too, unless that would have more elements than they do. May refuse.
void fold_constant(Graph& graph, const Operator& node);

}  // namespace neutronkit
