// Where the window of one output pixel starts, stepping through the pixels in raster order.
#pragma once

#include <cstdint>

#include "runtime/format/instructions.h"

namespace neutronkit::m33 {

struct Origin {
  const int8_t* image;
  int32_t top, left;  // Of the first tap, which may lie outside the image.
};

class Raster {
 public:
  Raster(const Window& w, const int8_t* input)
      : w_(&w),
        end_top_(w.out_height * w.stride_y - w.pad_top),
        end_left_(w.out_width * w.stride_x - w.pad_left),
        next_{input, -w.pad_top, -w.pad_left} {}

  Origin next() {
    const Origin origin = next_;
    next_.left += w_->stride_x;
    if (next_.left != end_left_) return origin;
    next_.left = -w_->pad_left;
    next_.top += w_->stride_y;
    if (next_.top != end_top_) return origin;
    next_.top = -w_->pad_top;
    next_.image += w_->in_height * w_->in_width * w_->in_channels;
    return origin;
  }

 private:
  const Window* w_;
  int32_t end_top_, end_left_;
  Origin next_;
};

// 0 <= index < size, in one comparison.
constexpr bool is_inside(int32_t index, int32_t size) {
  return static_cast<uint32_t>(index) < static_cast<uint32_t>(size);
}

}  // namespace neutronkit::m33
