// Removes the transposes that the builder wraps around spatial operators.
#pragma once

#include "compiler/graph/graph.h"

namespace neutronkit {

// Sinks transposes through the operators that work in any axis order, cancels them against each
// other, and folds them into constants and into the weights of a fully connected layer. Results,
// and the graph's inputs and outputs, stay the same. Constants need no data. Takes linear time.
void optimize_layout(Graph& graph);

}  // namespace neutronkit
