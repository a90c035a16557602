#include "compiler/passes/axis_order.h"

#include <algorithm>
#include <vector>

namespace neutronkit {
namespace {

Dims without_unit_axes(const Dims& shape, Dims order) {
  std::erase_if(order, [&](int64_t axis) { return shape[axis] == 1; });
  return order;
}

// The batch goes first and any other axis before its successor, which for images gives NHWC.
Dims with_unit_axes(const Dims& shape, Dims order) {
  for (int64_t axis = std::ssize(shape) - 1; axis >= 0; --axis) {
    if (shape[axis] != 1) continue;
    order.insert(axis == 0 ? order.begin() : std::ranges::find(order, axis + 1), axis);
  }
  return order;
}

// The smallest runs of axes that hold the same elements before and after a reshape.
std::vector<ReshapeOrders> matching_runs(const Dims& shape_before, const Dims& shape_after) {
  const Dims before = without_unit_axes(shape_before, identity_permutation(shape_before.size()));
  const Dims after = without_unit_axes(shape_after, identity_permutation(shape_after.size()));
  std::vector<ReshapeOrders> runs;
  int64_t count_before = 1;
  int64_t count_after = 1;
  for (size_t i = 0, j = 0; i < before.size() || j < after.size();) {
    if (count_before == count_after) runs.emplace_back();
    if (count_before <= count_after) {
      runs.back().before.push_back(before[i]);
      count_before *= shape_before[before[i++]];
    } else {
      runs.back().after.push_back(after[j]);
      count_after *= shape_after[after[j++]];
    }
  }
  return runs;
}

}  // namespace

bool same_bytes(const Dims& shape, const Dims& order, const Dims& other) {
  return without_unit_axes(shape, order) == without_unit_axes(shape, other);
}

ReshapeOrders orders_across_reshape(const Dims& shape_before, const Dims& shape_after,
                                    const Dims& preferred) {
  std::vector<ReshapeOrders> runs = matching_runs(shape_before, shape_after);
  const Dims position = inverse_permutation(preferred);
  std::ranges::sort(runs, {},
                    [&](const ReshapeOrders& run) { return position[run.before.back()]; });
  ReshapeOrders orders;
  for (const ReshapeOrders& run : runs) {
    orders.before.insert(orders.before.end(), run.before.begin(), run.before.end());
    orders.after.insert(orders.after.end(), run.after.begin(), run.after.end());
  }
  return {with_unit_axes(shape_before, orders.before), with_unit_axes(shape_after, orders.after)};
}

Dims order_without(const Dims& order, const Dims& axes) {
  Dims result;
  for (const int64_t axis : order) {
    const auto next = std::ranges::lower_bound(axes, axis);
    if (next == axes.end() || *next != axis) result.push_back(axis - (next - axes.begin()));
  }
  return result;
}

}  // namespace neutronkit
