// Element-wise operators of two inputs, with broadcasting.
#include <algorithm>

#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/odometer.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::scalar {
namespace {

int32_t wrapping_multiply(int32_t a, int32_t b) {
  return static_cast<int32_t>(int64_t{a} * b);
}

int32_t combine(const Binary& op, int32_t a, int32_t b) {
  // a + sign * b on a common scale, with `bits` more bits of precision.
  const auto aligned_sum = [&](int bits, int32_t sign) {
    return wrapping_add(apply(op.a.rescale, a * (1 << bits)),
                        wrapping_multiply(sign, apply(op.b.rescale, b * (1 << bits))));
  };
  switch (op.kind) {
    case BinaryKind::kAdd:
      return apply(op.result, aligned_sum(20, 1));
    case BinaryKind::kSubtract:
      return apply(op.result, aligned_sum(20, -1));
    case BinaryKind::kMultiply:
      return apply(op.result, a * b);
    case BinaryKind::kMaximum:
      return std::max(a, b);
    case BinaryKind::kMinimum:
      return std::min(a, b);
    case BinaryKind::kPrelu:
      return a >= 0 ? apply(op.a.rescale, a) : apply(op.result, a * b);
    case BinaryKind::kSquaredDifference:
      break;
  }
  const int32_t difference = aligned_sum(7, -1);
  return apply(op.result, wrapping_multiply(difference, difference));
}

}  // namespace

int8_t binary_element(const Binary& op, int8_t a, int8_t b) {
  return apply(op.output, combine(op, a - op.a.zero_point, b - op.b.zero_point));
}

void binary(const Instruction& instruction, const Buffers& buffers) {
  const Binary& op = instruction.binary;
  int8_t* out = buffers.out();
  for_each_index(op.shape, kMaxRank, broadcast_view(op, op.a), broadcast_view(op, op.b),
                 [&](int32_t a, int32_t b) {
                   *out++ = binary_element(op, buffers.in(0)[a], buffers.in(1)[b]);
                 });
}

}  // namespace neutronkit::scalar
