// The order in which a tensor's axes lie in memory, and how a reshape carries it over.
//
// An order is a permutation: a tensor in order p has the bytes of the tensor transposed by p.
#pragma once

#include "compiler/graph/value.h"

namespace neutronkit {

// Whether the two orders give the same bytes: axes of size 1 may lie anywhere.
bool same_bytes(const Dims& shape, const Dims& order, const Dims& other);

struct ReshapeOrders {
  Dims before;
  Dims after;
};

// Orders in which the tensor has the same bytes before and after the reshape. `before` stays as
// close to `preferred` as it can: the axes that the reshape merges must follow one another.
ReshapeOrders orders_across_reshape(const Dims& shape_before, const Dims& shape_after,
                                    const Dims& preferred);

// The order of what remains when the sorted `axes` are removed.
Dims order_without(const Dims& order, const Dims& axes);

}  // namespace neutronkit
