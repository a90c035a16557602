#include "runtime/kernels/m33/m33.h"

#if NK_HAS_M33_KERNELS
#include <algorithm>

#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/m33/requantize.h"

namespace neutronkit::m33 {

int32_t requantize_slowly(int32_t sum, int32_t multiplier, int32_t shift, int32_t zero_point) {
  return apply(OutputRange{zero_point, INT8_MIN, INT8_MAX}, apply(Rescale{multiplier, shift}, sum));
}

void narrow(int8_t* values, int32_t count, const OutputRange& range) {
  if (range.min == INT8_MIN && range.max == INT8_MAX) return;
  const uint32_t low = in_all_lanes(range.min);
  const uint32_t high = in_all_lanes(range.max);
  for (; count >= kLanes; count -= kLanes, values += kLanes) {
    store_word(values, min_lanes(max_lanes(load_word(values), low), high));
  }
  for (; count > 0; --count, ++values) {
    *values = static_cast<int8_t>(std::clamp<int32_t>(*values, range.min, range.max));
  }
}

}  // namespace neutronkit::m33
#endif
