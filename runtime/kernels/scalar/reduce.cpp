// Reductions along one axis.
#include <cstring>

#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::scalar {

void reduce(const Instruction& instruction, const Buffers& buffers) {
  const Reduce& op = instruction.reduce;
  const bool largest = op.kind == ReduceKind::kMaximum || op.kind == ReduceKind::kArgMax;
  int8_t* out = buffers.out();
  for (int32_t outer = 0; outer < op.outer; ++outer) {
    for (int32_t inner = 0; inner < op.inner; ++inner) {
      const int8_t* values = buffers.in(0) + outer * op.count * op.inner + inner;
      if (op.kind == ReduceKind::kSum) {
        int32_t sum = op.bias;
        for (int32_t i = 0; i < op.count; ++i) sum = wrapping_add(sum, values[i * op.inner]);
        *out++ = apply(op.output, apply(op.rescale, sum));
        continue;
      }
      int32_t best = 0;
      for (int32_t i = 1; i < op.count; ++i) {
        const int32_t gain = values[i * op.inner] - values[best * op.inner];
        if (largest ? gain > 0 : gain < 0) best = i;
      }
      if (op.kind >= ReduceKind::kArgMax) {
        std::memcpy(out, &best, sizeof(best));
        out += sizeof(best);
      } else {
        *out++ = values[best * op.inner];
      }
    }
  }
}

}  // namespace neutronkit::scalar
