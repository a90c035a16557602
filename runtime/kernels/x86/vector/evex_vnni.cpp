// The kernels for AVX2 with AVX-512's VNNI at 256 bits.
#include "runtime/kernels/x86/vector/target.h"
#include "runtime/kernels/x86/vector/ymm_vnni.h"

namespace neutronkit::x86 {

constexpr Target kEvexVnni = make_target<YmmVnni<true>>();

}  // namespace neutronkit::x86
