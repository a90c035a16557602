// Maximum and average pools.
#include <algorithm>

#include "runtime/kernels/scalar/scalar.h"
#include "runtime/kernels/window.h"

namespace neutronkit::scalar {
namespace {

// Folds each channel of each window from `start`, and stores finish(folded, taps, padded taps).
template <class Fold, class Finish>
void pool(const Pool& op, const Buffers& buffers, int32_t start, Fold fold, Finish finish) {
  const Window& w = op.window;
  int8_t* out = buffers.out();
  for_each_window(w, buffers.in(0), [&](const int8_t* image, int32_t top, int32_t left) {
    const Patch patch(w, top, left);
    const int32_t padded = op.padding_counts * (w.kernel_height * w.kernel_width - patch.taps());
    for (int32_t c = 0; c < w.in_channels; ++c) {
      int32_t folded = start;
      for (int32_t y = patch.top; y < patch.bottom; ++y) {
        for (int32_t x = patch.left; x < patch.right; ++x) {
          folded = fold(folded, image[(y * w.in_width + x) * w.in_channels + c]);
        }
      }
      *out++ =
          static_cast<int8_t>(std::clamp(finish(folded, patch.taps(), padded), op.min, op.max));
    }
  });
}

}  // namespace

void max_pool(const Instruction& instruction, const Buffers& buffers) {
  const Pool& op = instruction.pool;
  pool(
      op, buffers, INT8_MIN, [](int32_t a, int32_t b) { return std::max(a, b); },
      [&](int32_t largest, int32_t /*taps*/, int32_t padded) {
        return padded > 0 ? std::max(largest, op.pad_value) : largest;
      });
}

void average_pool(const Instruction& instruction, const Buffers& buffers) {
  const Pool& op = instruction.pool;
  pool(
      op, buffers, 0, [](int32_t a, int32_t b) { return a + b; },
      [&](int32_t sum, int32_t taps, int32_t padded) {
        const int32_t total = sum + padded * op.pad_value;
        const int32_t count = std::max<int32_t>(taps + padded, 1);
        return (total + (total > 0 ? count : -count) / 2) / count;
      });
}

}  // namespace neutronkit::scalar
