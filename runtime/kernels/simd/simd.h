// Vector kernels for the instructions that need no preparation, on dense int8 tensors.
//
// The sources of this folder are compiled once for each instruction set. Convolutions and
// same-shape sums are faster with packed constants, and are the host plan's business; here they
// are merely correct. A table may run in place; no other output may overlap an input.
#pragma once

#include "runtime/kernels/kernel.h"

namespace neutronkit::simd {

namespace avx2 {
extern const KernelSet kKernels;  // Needs AVX2 and FMA.
}
namespace avx512 {
extern const KernelSet kKernels;  // Needs AVX-512 F, BW, DQ, VL and VBMI.
}

}  // namespace neutronkit::simd
