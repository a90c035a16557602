// The product of two computed matrices. SXTAB16 takes the zero points off as it widens.
#include "runtime/kernels/m33/m33.h"

#if NK_HAS_M33_KERNELS
#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/m33/requantize.h"

namespace neutronkit::m33 {
namespace {

constexpr uint32_t in_both_halves(int32_t value) {
  return static_cast<uint16_t>(value) * uint32_t{0x00010001};
}

int32_t dot(const int8_t* a, const int8_t* b, const MatMul& op) {
  const uint32_t a_offsets = in_both_halves(-op.a_zero_point);
  const uint32_t b_offsets = in_both_halves(-op.b_zero_point);
  int32_t sum = 0;
  int32_t left = op.depth;
  for (; left >= kLanes; left -= kLanes, a += kLanes, b += kLanes) {
    uint32_t a_halves = 0;
    uint32_t b_halves = 0;
    asm("sxtab16 %[x], %[a_offsets], %[a]\n"
        "sxtab16 %[y], %[b_offsets], %[b]\n"
        "smlad %[sum], %[x], %[y], %[sum]\n"
        "sxtab16 %[x], %[a_offsets], %[a], ror #8\n"
        "sxtab16 %[y], %[b_offsets], %[b], ror #8\n"
        "smlad %[sum], %[x], %[y], %[sum]"
        : [sum] "+&r"(sum), [x] "=&r"(a_halves), [y] "=&r"(b_halves)
        : [a] "r"(load_word(a)), [b] "r"(load_word(b)), [a_offsets] "r"(a_offsets),
          [b_offsets] "r"(b_offsets));
  }
  for (; left > 0; --left) {
    sum = wrapping_add(sum, (*a++ - op.a_zero_point) * (*b++ - op.b_zero_point));
  }
  return sum;
}

}  // namespace

void matmul(const Instruction& instruction, const Buffers& buffers) {
  const MatMul op = instruction.matmul;
  int8_t* out = buffers.out();
  for (int32_t row = 0; row < op.batch * op.rows; ++row) {
    const int8_t* a = buffers.in(0) + row * op.depth;
    const int8_t* b = buffers.in(1) + row / op.rows * op.columns * op.depth;
    for (int32_t column = 0; column < op.columns; ++column, b += op.depth) {
      *out++ = requantize(dot(a, b, op), op.rescale, op.output.zero_point);
    }
  }
  narrow(buffers.out(), out - buffers.out(), op.output);
}

}  // namespace neutronkit::m33
#endif
