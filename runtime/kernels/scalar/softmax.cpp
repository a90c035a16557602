// Softmax over the last axis, from a table of exponentials.
#include <algorithm>

#include "runtime/kernels/reciprocal.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::scalar {

void softmax(const Instruction& instruction, const Buffers& buffers) {
  const auto [rows, depth] = instruction.softmax;
  const auto* exps = buffers.in<int32_t>(1);
  for (int32_t row = 0; row < rows; ++row) {
    const int8_t* in = buffers.in(0) + row * depth;
    int8_t* out = buffers.out() + row * depth;
    const int32_t largest = *std::max_element(in, in + depth);
    // As a byte, the index stays in the table even if a bad program lets `out` overwrite `in`.
    const auto exp = [&](int32_t i) { return exps[static_cast<uint8_t>(largest - in[i])]; };
    uint64_t sum = 0;
    for (int32_t i = 0; i < depth; ++i) sum += softmax_term(exp(i));
    const SoftmaxScale scale(sum);
    for (int32_t i = 0; i < depth; ++i) out[i] = scale.probability(exp(i));
  }
}

}  // namespace neutronkit::scalar
