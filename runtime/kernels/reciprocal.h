// Softmax's division, in TFLite's fixed-point arithmetic.
#pragma once

#include <algorithm>
#include <cstdint>

#include "runtime/kernels/fixed_point.h"

namespace neutronkit {

// What one exponential, in Q0.31, adds to its row's sum, in Q12.19.
constexpr uint32_t softmax_term(int32_t exp) {
  return (static_cast<uint32_t>(exp) + (1U << 11)) >> 12;
}

// 256 / sum as a Q0.31 factor and a right shift, for a sum of at least one.
class SoftmaxScale {
 public:
  explicit SoftmaxScale(uint64_t sum) {
    // From 2^32 on every probability rounds to zero, as it does just below.
    const auto narrow = static_cast<uint32_t>(std::min<uint64_t>(sum, UINT32_MAX));
    const int headroom = __builtin_clz(narrow);
    shift_ = 12 - headroom + 31 - 8;
    factor_ = one_over_one_plus(static_cast<int32_t>((narrow << headroom) - (1U << 31)));
  }

  int32_t factor() const { return factor_; }
  int shift() const { return shift_; }

  int8_t probability(int32_t exp) const {
    const int32_t steps = rounding_shift(multiply_q31(factor_, exp), shift_);
    return static_cast<int8_t>(std::min<int32_t>(steps + INT8_MIN, INT8_MAX));
  }

 private:
  static int32_t saturating_times(int32_t value, int32_t factor) {
    return static_cast<int32_t>(std::clamp<int64_t>(int64_t{value} * factor, INT32_MIN, INT32_MAX));
  }

  // 1 / (1 + x) for x in [0, 1), both in Q0.31: three Newton steps in Q2.29 on half the
  // denominator, from the linear estimate 48/17 - 32/17 d.
  static int32_t one_over_one_plus(int32_t x) {
    const auto half_denominator = static_cast<int32_t>((int64_t{x} + INT32_MAX + 1) / 2);
    int32_t estimate = 1515870810 + multiply_q31(half_denominator, -1010580540);
    for (int step = 0; step < 3; ++step) {
      const int32_t error = (1 << 29) - multiply_q31(half_denominator, estimate);
      estimate += saturating_times(multiply_q31(estimate, error), 4);
    }
    return saturating_times(estimate, 2);
  }

  int32_t factor_;
  int shift_;
};

}  // namespace neutronkit
