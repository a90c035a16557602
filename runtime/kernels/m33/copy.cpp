// Strided copies, a row of the last axis at a time.
#include "runtime/kernels/m33/m33.h"

#if NK_HAS_M33_KERNELS
#include <cstring>

#include "runtime/kernels/odometer.h"

namespace neutronkit::m33 {

void copy(const Instruction& instruction, const Buffers& buffers) {
  constexpr int kLast = kMaxRank - 1;
  constexpr int32_t kMinCallBytes = 8;
  const Copy& op = instruction.copy;
  const int32_t count = op.shape[kLast];
  const int32_t from_step = op.source.strides[kLast];
  const int32_t to_step = op.target.strides[kLast];
  const bool long_rows = to_step == 1 && count >= kMinCallBytes;
  const int8_t* source = buffers.in(0);
  int8_t* target = buffers.out();
  for_each_index(op.shape, kLast, op.source, op.target, [=](int32_t from, int32_t to) {
    if (long_rows && from_step == 1) {
      std::memcpy(target + to, source + from, count);
    } else if (long_rows && from_step == 0) {
      std::memset(target + to, source[from], count);
    } else {
      for (int32_t i = 0; i < count; ++i) target[to + i * to_step] = source[from + i * from_step];
    }
  });
}

}  // namespace neutronkit::m33
#endif
