// The kernels for AVX2 with AVX-VNNI.
#include "runtime/kernels/x86/vector/target.h"
#include "runtime/kernels/x86/vector/ymm_vnni.h"

namespace neutronkit::x86 {

constexpr Target kAvxVnni = make_target<YmmVnni<false>>();

}  // namespace neutronkit::x86
