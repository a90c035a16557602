// The product of two computed matrices.
#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::scalar {

void matmul(const Instruction& instruction, const Buffers& buffers) {
  const MatMul& op = instruction.matmul;
  int8_t* out = buffers.out();
  for (int32_t n = 0; n < op.batch; ++n) {
    for (int32_t row = 0; row < op.rows; ++row) {
      const int8_t* a = buffers.in(0) + (n * op.rows + row) * op.depth;
      for (int32_t column = 0; column < op.columns; ++column) {
        const int8_t* b = buffers.in(1) + (n * op.columns + column) * op.depth;
        int32_t sum = 0;
        for (int32_t k = 0; k < op.depth; ++k) {
          sum = wrapping_add(sum, (a[k] - op.a_zero_point) * (b[k] - op.b_zero_point));
        }
        *out++ = apply(op.output, apply(op.rescale, sum));
      }
    }
  }
}

}  // namespace neutronkit::scalar
