// The kernels that are linked into an image that runs Programs in place.
//
// Each entry of the set is a weak reference to `neutronkit_selected_<name>`, and so null unless
// something defines that. A model's kernel selection file defines the ones that it uses, weakly, as
// calls to `neutronkit_kernel_<name>`; several such files add up, and the linker drops the rest.
// Only when there is no such file does it take select_all.cpp from the library instead.
#pragma once

#include "runtime/kernels/kernel.h"

// In Opcode's order, with the namespace of the best kernel. Names appear in generated files.
#define NK_FOR_EACH_KERNEL(X) \
  X(conv, tuned)              \
  X(depthwise, tuned)         \
  X(max_pool, tuned)          \
  X(average_pool, tuned)      \
  X(add, tuned)               \
  X(binary, tuned)            \
  X(table, scalar)            \
  X(copy, tuned)              \
  X(reduce, scalar)           \
  X(softmax, scalar)          \
  X(resize, scalar)           \
  X(matmul, tuned)            \
  X(quantize, scalar)         \
  X(dequantize, scalar)       \
  X(log_softmax, scalar)      \
  X(l2_normalize, scalar)

extern "C" {

extern const neutronkit::KernelSet neutronkit_kernels;

// Defined by every kernel selection, and by select_all.cpp.
extern const char neutronkit_kernel_selection;

#define NK_DECLARE(name, set)                                                                \
  void neutronkit_kernel_##name(const neutronkit::Instruction&, const neutronkit::Buffers&); \
  [[gnu::weak]] void neutronkit_selected_##name(const neutronkit::Instruction&,              \
                                                const neutronkit::Buffers&);
NK_FOR_EACH_KERNEL(NK_DECLARE)
#undef NK_DECLARE
}
