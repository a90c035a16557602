// Element-wise operators of one input: tables, and the boundary to float.
#include <algorithm>
#include <cstring>

#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::scalar {

void table(const Instruction& instruction, const Buffers& buffers) {
  const auto* in = buffers.in<uint8_t>(0);
  const int8_t* results = buffers.in(1);
  int8_t* out = buffers.out();
  for (int32_t i = 0, count = instruction.table.count; i < count; ++i) out[i] = results[in[i]];
}

void quantize(const Instruction& instruction, const Buffers& buffers) {
  const Convert& op = instruction.convert;
  for (int32_t i = 0; i < op.count; ++i) {
    float value = 0;
    std::memcpy(&value, buffers.in(0) + i * sizeof(float), sizeof(float));
    const float steps = __builtin_isnan(value) ? 0 : std::clamp(value / op.scale, -256.F, 256.F);
    // Twice the value truncates exactly, and halving that away from zero rounds with no libm.
    const auto halves = static_cast<int32_t>(2 * steps);
    const int32_t rounded = (halves + (halves < 0 ? -1 : 1)) / 2;
    buffers.out()[i] =
        static_cast<int8_t>(std::clamp<int32_t>(rounded + op.zero_point, INT8_MIN, INT8_MAX));
  }
}

void dequantize(const Instruction& instruction, const Buffers& buffers) {
  const Convert& op = instruction.convert;
  for (int32_t i = 0; i < op.count; ++i) {
    const float value = op.scale * static_cast<float>(buffers.in(0)[i] - op.zero_point);
    std::memcpy(buffers.out() + i * sizeof(float), &value, sizeof(float));
  }
}

}  // namespace neutronkit::scalar
