// Dense and grouped convolutions, and fully connected layers.
//
// Four pixels at a time are widened into a panel, and every output channel's weights stream past
// it. Pixels that are left over, and so a fully connected layer's only one, go four channels at a
// time instead. A patch that is deeper than a panel is taken in stretches, for a block of channels
// whose sums wait on the stack.
#include "runtime/kernels/m33/m33.h"

#if NK_HAS_M33_KERNELS
#include <algorithm>
#include <cstring>

#include "runtime/format/overlap.h"
#include "runtime/kernels/fixed_point.h"
#include "runtime/kernels/m33/conv_loops.h"
#include "runtime/kernels/m33/panel.h"
#include "runtime/kernels/m33/requantize.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::m33 {
namespace {

static_assert(kConvTilePixels == 4, "conv_loops.S is written for four");
static_assert(Panel<kConvTilePixels>::kDepth == kMaxTileQuads * kLanes);

constexpr int32_t kWaitingSums = 256;
constexpr int32_t kDeepChannels = kWaitingSums / kConvTilePixels;

// Consecutive output channels of one group, at the pixels being computed.
struct Block {
  const Channel* channels;
  int32_t count;
  const int8_t* weights;
  int32_t depth;
  int8_t* out;

  Block part(int32_t first, int32_t most) const {
    return {channels + first, std::min(most, count - first), weights + first * depth, depth,
            out + first};
  }

  // `bytes` of each row of weights from `first`.
  Rows rows(const uint32_t* panel, int32_t first, int32_t bytes) const {
    return {weights + first, depth, panel, (bytes + kLanes - 1) >> 2};
  }
};

// The sums are without their biases.
[[gnu::noinline]] void store_pixel(const int32_t* sums, const Block& block, int32_t zero_point) {
  int8_t* out = block.out;
  const Channel* const end = block.channels + block.count;
  for (const Channel* channel = block.channels; channel != end; ++channel) {
    *out++ = requantize(wrapping_add(*sums++, channel->bias), channel->rescale, zero_point);
  }
}

class Convolution {
 public:
  Convolution(const Conv& op, const Buffers& buffers)
      : shape_(op),
        groups_(op.groups),
        whole_patch_(Requantizer::rectifies(op.output) ? whole_patch_rectified : whole_patch),
        zero_point_(op.output.zero_point),
        all_{buffers.in<Channel>(2), op.window.out_channels, buffers.in(1), shape_.depth,
             buffers.out()},
        raster_(op.window, buffers.in(0)) {}

  // A row of weights is read in whole quads, and the panel's zeros cancel what lies beyond it. For
  // the last row that is outside the tensor, which is safe if the channels follow in the section.
  bool can_read_quads() const {
    return all_.depth % kLanes == 0 ||
           static_cast<const void*>(all_.channels) >= all_.weights + all_.count * all_.depth;
  }

  [[gnu::noinline]] void tiles(int32_t count) {
    Panel<kConvTilePixels> panel;
    for (; count > 0; --count, all_.out += kConvTilePixels * all_.count) {
      Origin origins[kConvTilePixels];
#pragma GCC unroll 4
      for (Origin& origin : origins) origin = raster_.next();
      for (int32_t group = 0; group < groups_; ++group) {
        const Block block = group_block(group);
        if (block.depth <= panel.kDepth) {
          panel.fill(shape_, origins, group, 0, block.depth);
          whole_patch_(block.rows(panel.quads(), 0, block.depth), tile(block, nullptr));
          continue;
        }
        for (int32_t c = 0; c < block.count; c += kDeepChannels) {
          compute_deep(block.part(c, kDeepChannels), panel, origins, group);
        }
      }
    }
  }

  [[gnu::noinline]] void one_pixel() {
    const Origin origin = raster_.next();
    for (int32_t group = 0; group < groups_; ++group) {
      const Block block = group_block(group);
      for (int32_t c = 0; c < block.count; c += kWaitingSums) {
        compute_pixel(block.part(c, kWaitingSums), origin, group);
      }
    }
    all_.out += all_.count;
  }

 private:
  Block group_block(int32_t group) const {
    const int32_t count = all_.count / groups_;
    return all_.part(group * count, count);
  }

  Tile tile(const Block& block, int32_t* waiting) const {
    return {block.channels, zero_point_, all_.count, block.channels + block.count,
            block.out,      waiting};
  }

  void compute_deep(const Block& block, Panel<kConvTilePixels>& panel, const Origin* origins,
                    int32_t group) const {
    int32_t sums[kWaitingSums];
    for (int32_t first = 0; first < block.depth; first += panel.kDepth) {
      const int32_t bytes = std::min(panel.kDepth, block.depth - first);
      panel.fill(shape_, origins, group, first, bytes);
      TileLoop* const later = first + bytes == block.depth ? last_stretch : middle_stretch;
      (first == 0 ? first_stretch : later)(block.rows(panel.quads(), first, bytes),
                                           tile(block, sums));
    }
  }

  void compute_pixel(const Block block, const Origin& origin, int32_t group) const {
    Panel<1> panel;
    int32_t sums[kWaitingSums];
    std::memset(sums, 0, block.count * sizeof(int32_t));
    const int32_t in_fours = block.count & -kLanes;
    for (int32_t first = 0; first < block.depth; first += panel.kDepth) {
      const int32_t bytes = std::min(panel.kDepth, block.depth - first);
      panel.fill(shape_, &origin, group, first, bytes);
      const Rows rows = block.rows(panel.quads(), first, bytes);
      if (in_fours > 0) add_rows(rows, sums, sums + in_fours);
      for (int32_t c = in_fours; c < block.count; ++c) {
        int32_t repeated[kLanes] = {sums[c]};  // One row takes all four places.
        add_rows({rows.weights + c * rows.stride, 0, rows.panel, rows.quads}, repeated,
                 repeated + kLanes);
        sums[c] = repeated[0];
      }
    }
    store_pixel(sums, block, zero_point_);
  }

  PatchShape shape_;
  int32_t groups_;
  TileLoop* whole_patch_;
  int32_t zero_point_;
  Block all_;
  Raster raster_;
};

}  // namespace

void conv(const Instruction& instruction, const Buffers& buffers) {
  const Conv& op = instruction.conv;
  Convolution convolution(op, buffers);
  if (!convolution.can_read_quads()) return scalar::conv(instruction, buffers);
  const int32_t pixels = op.window.batch * op.window.out_height * op.window.out_width;
  convolution.tiles(pixels / kConvTilePixels);
  for (int32_t i = 0; i < pixels % kConvTilePixels; ++i) convolution.one_pixel();
  narrow(buffers.out(), pixels * op.window.out_channels, op.output);
}

}  // namespace neutronkit::m33
#endif
