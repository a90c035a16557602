// Element-wise operators of two inputs, with broadcasting.
#include "runtime/kernels/odometer.h"
#include "runtime/kernels/simd/vectors.h"

namespace NK_SIMD_NAMESPACE {
namespace {

// Stores combine(a, b) on values less their zero points, along the last axis.
template <class Combine>
void broadcast(const Binary& op, const Buffers& buffers, Combine combine) {
  constexpr int kLast = kMaxRank - 1;
  const View a_view = broadcast_view(op, op.a);
  const View b_view = broadcast_view(op, op.b);
  const bool a_moves = a_view.strides[kLast] != 0;
  const bool b_moves = b_view.strides[kLast] != 0;
  const VectorRange range(op.output);
  int8_t* out = buffers.out();
  for_each_index(op.shape, kLast, a_view, b_view, [&](int32_t a_offset, int32_t b_offset) {
    const int8_t* a = buffers.in(0) + a_offset;
    const int8_t* b = buffers.in(1) + b_offset;
    for_each_block<kLanes>(op.shape[kLast], [&, out](int32_t i, int32_t count) {
      const I32 x = (a_moves ? load_lanes(a + i, count) : splat(*a)) - op.a.zero_point;
      const I32 y = (b_moves ? load_lanes(b + i, count) : splat(*b)) - op.b.zero_point;
      store_lanes(out + i, range(combine(x, y)), count);
    });
    out += op.shape[kLast];
  });
}

}  // namespace

NK_SIMD_KERNEL binary(const Instruction& instruction, const Buffers& buffers) {
  const Binary op = instruction.binary;
  const VectorRescale a_rescale(op.a.rescale);
  const VectorRescale b_rescale(op.b.rescale);
  const VectorRescale result(op.result);
  const auto sum = [&](I32 a, I32 b, int32_t precision) {
    return as<U32>(a_rescale(a * precision)) + as<U32>(b_rescale(b * precision));
  };
  const auto difference = [&](I32 a, I32 b, int32_t precision) {
    return as<U32>(a_rescale(a * precision)) - as<U32>(b_rescale(b * precision));
  };
  switch (op.kind) {
    case BinaryKind::kAdd:
      return broadcast(op, buffers,
                       [&](I32 a, I32 b) { return result(as<I32>(sum(a, b, 1 << 20))); });
    case BinaryKind::kSubtract:
      return broadcast(op, buffers,
                       [&](I32 a, I32 b) { return result(as<I32>(difference(a, b, 1 << 20))); });
    case BinaryKind::kMultiply:
      return broadcast(op, buffers, [&](I32 a, I32 b) { return result(a * b); });
    case BinaryKind::kMaximum:
      return broadcast(op, buffers, [](I32 a, I32 b) { return max(a, b); });
    case BinaryKind::kMinimum:
      return broadcast(op, buffers, [](I32 a, I32 b) { return min(a, b); });
    case BinaryKind::kPrelu:
      return broadcast(op, buffers,
                       [&](I32 a, I32 b) { return a >= 0 ? a_rescale(a) : result(a * b); });
    case BinaryKind::kSquaredDifference:
      return broadcast(op, buffers, [&](I32 a, I32 b) {
        const U32 gap = difference(a, b, 1 << 7);
        return result(as<I32>(gap * gap));
      });
  }
}

}  // namespace NK_SIMD_NAMESPACE
