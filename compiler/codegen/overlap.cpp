#include "compiler/codegen/overlap.h"

#include <algorithm>

#include "runtime/format/overlap.h"

namespace neutronkit {
namespace {

// The least lead that keeps the output's first p + `pixels_ahead` pixels clear of pixel p's window.
int64_t window_lead(const Window& w, int64_t pixels_ahead) {
  const int64_t pixel_count = int64_t{w.batch} * w.out_height * w.out_width;
  int64_t lead = 0;
  int64_t pixel = 0;
  for (int64_t image = 0; image < w.batch; ++image) {
    for (int64_t y = 0; y < w.out_height; ++y) {
      const int64_t row = image * w.in_height + std::max<int64_t>(y * w.stride_y - w.pad_top, 0);
      for (int64_t x = 0; x < w.out_width; ++x, ++pixel) {
        const int64_t first_read =
            row * w.in_width + std::max<int64_t>(x * w.stride_x - w.pad_left, 0);
        const int64_t written = std::min(pixel + pixels_ahead, pixel_count);
        lead = std::max(lead, written * w.out_channels - first_read * w.in_channels);
      }
    }
  }
  return lead;
}

// A whole number of pixels keeps each channel's bytes to itself.
std::optional<Overlap> channel_by_channel(const Window& w) {
  if (w.in_channels != w.out_channels) return std::nullopt;
  return Overlap{window_lead(w, 0), w.in_channels};
}

}  // namespace

std::optional<Overlap> allowed_overlap(const Instruction& instruction, int input) {
  constexpr Overlap kInPlace{0, 1};
  if (instruction.opcode == Opcode::kAdd || instruction.opcode == Opcode::kBinary) {
    const Binary& op = instruction.binary;
    const uint32_t broadcast_axes = (input == 0 ? op.a : op.b).broadcast_axes;
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if ((broadcast_axes >> axis & 1) != 0 && op.shape[axis] != 1) return std::nullopt;
    }
    return kInPlace;
  }
  if (input != 0) return std::nullopt;
  switch (instruction.opcode) {
    case Opcode::kConv:
      return Overlap{window_lead(instruction.conv.window, kConvTilePixels), 1};
    case Opcode::kDepthwise:
      return channel_by_channel(instruction.conv.window);
    case Opcode::kMaxPool:
    case Opcode::kAveragePool:
      return channel_by_channel(instruction.pool.window);
    case Opcode::kTable:
      return kInPlace;
    default:
      return std::nullopt;
  }
}

}  // namespace neutronkit
