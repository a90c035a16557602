// The definition of each instruction: obvious loops with TFLite Micro's arithmetic, never tuned.
// Every other kernel gives the same bytes or declines the shape.
#pragma once

#include "runtime/kernels/kernel.h"

namespace neutronkit::scalar {

void conv(const Instruction& instruction, const Buffers& buffers);
void depthwise(const Instruction& instruction, const Buffers& buffers);
void max_pool(const Instruction& instruction, const Buffers& buffers);
void average_pool(const Instruction& instruction, const Buffers& buffers);
void binary(const Instruction& instruction, const Buffers& buffers);  // kAdd too.
void table(const Instruction& instruction, const Buffers& buffers);
void copy(const Instruction& instruction, const Buffers& buffers);
void reduce(const Instruction& instruction, const Buffers& buffers);
void softmax(const Instruction& instruction, const Buffers& buffers);
void resize(const Instruction& instruction, const Buffers& buffers);
void matmul(const Instruction& instruction, const Buffers& buffers);
void quantize(const Instruction& instruction, const Buffers& buffers);
void dequantize(const Instruction& instruction, const Buffers& buffers);
void log_softmax(const Instruction& instruction, const Buffers& buffers);
void l2_normalize(const Instruction& instruction, const Buffers& buffers);

// One element of `binary`.
int8_t binary_element(const Binary& op, int8_t a, int8_t b);

extern const KernelSet kKernels;

}  // namespace neutronkit::scalar
