// The kernels for AVX2 with AVX-VNNI. The tests build this file again with NK_DOT_ENCODING empty:
// AVX-512's encoding of the same instruction lets CPUs without AVX-VNNI check it.
#include "runtime/kernels/x86/vector/target.h"
#include "runtime/kernels/x86/vector/ymm.h"

#ifndef NK_DOT_ENCODING
#define NK_DOT_ENCODING "%{vex%} "
#endif

namespace neutronkit::x86 {
namespace {

struct AvxVnni : Ymm<AvxVnni> {
  using Weights = Vector;
  static constexpr int kWeightBytes = kBytes;
  static constexpr bool dense_tile_fits(int rows, int blocks) {
    return blocks <= 3 && rows * blocks <= 12;
  }

  NK_INLINE static Vector operand(Vector bytes) { return bytes; }
  NK_INLINE static Weights weights(const uint8_t* packed) { return load(packed); }
  NK_INLINE static void dot(Vector& sum, Vector operand, Weights weights) {
    Vector result = sum;
    asm(NK_DOT_ENCODING "vpdpbusd %2, %1, %0" : "+x"(result) : "x"(operand), "xm"(weights));
    sum = result;
  }
};

}  // namespace

constexpr Target kAvxVnni = make_target<AvxVnni>();

}  // namespace neutronkit::x86
