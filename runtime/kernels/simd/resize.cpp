// Nearest and bilinear resizing, a vector of channels at a time.
#include "runtime/kernels/simd/vectors.h"

namespace NK_SIMD_NAMESPACE {
namespace {

// The two values of each lane as a pair of int16, for `multiply_pairs`.
I16 paired(I32 first, I32 second) {
  return as<I16>((as<U32>(first) & 0xFFFF) | as<U32>(second) << 16);
}

void interpolate(const int8_t* above, const int8_t* below, int32_t down, const Tap& x,
                 int32_t channels, int8_t* out) {
  const I16 across = paired(splat(1024 - x.upper_weight), splat(x.upper_weight));
  for_each_block<kLanes>(channels, [&](int32_t c, int32_t count) {
    const auto along = [&](const int8_t* row) {
      return multiply_pairs(paired(load_lanes(row + x.lower * channels + c, count),
                                   load_lanes(row + x.upper * channels + c, count)),
                            across);
    };
    const I32 top = along(above);
    const I32 sum = top * 1024 + (along(below) - top) * down;
    store_lanes(out + c, (sum + (1 << 19) + (sum >> 31)) >> 20, count);
  });
}

}  // namespace

NK_SIMD_KERNEL resize(const Instruction& instruction, const Buffers& buffers) {
  const Resize op = instruction.resize;
  const Tap* rows = buffers.in<Tap>(1);
  const Tap* columns = rows + op.out_height;
  const int32_t row_bytes = op.in_width * op.channels;
  int8_t* out = buffers.out();
  for (int32_t n = 0; n < op.batch; ++n) {
    const int8_t* image = buffers.in(0) + n * op.in_height * row_bytes;
    for (int32_t y = 0; y < op.out_height; ++y) {
      const int8_t* above = image + rows[y].lower * row_bytes;
      const int8_t* below = image + rows[y].upper * row_bytes;
      for (int32_t x = 0; x < op.out_width; ++x, out += op.channels) {
        const Tap column = columns[x];
        if (op.nearest == 0) {
          interpolate(above, below, rows[y].upper_weight, column, op.channels, out);
          continue;
        }
        for_each_block<kBytes>(op.channels, [&](int32_t c, int32_t count) {
          store_bytes(out + c, load_bytes(above + column.lower * op.channels + c, count), count);
        });
      }
    }
  }
}

}  // namespace NK_SIMD_NAMESPACE
