#include "runtime/kernels/scalar/scalar.h"
#include "runtime/kernels/simd/simd.h"
#include "runtime/kernels/simd/vectors.h"

namespace NK_SIMD_NAMESPACE {

const KernelSet kKernels = {{scalar::conv, scalar::depthwise, max_pool, average_pool, binary,
                             binary, table, copy, reduce, softmax, resize, matmul, quantize,
                             dequantize, scalar::log_softmax, scalar::l2_normalize}};

}  // namespace NK_SIMD_NAMESPACE
