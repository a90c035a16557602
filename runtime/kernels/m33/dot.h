// The inner loops of a convolution: a panel's quads times rows of int8 weights, two MACs an SMLAD.
#pragma once

#include <cstdint>

#include "runtime/format/instructions.h"

namespace neutronkit::m33 {

// The rows of weights of consecutive output channels, and the panel that they are multiplied by.
struct Rows {
  const int8_t* weights;
  int32_t stride;  // From one row to the next.
  const uint32_t* panel;
  int32_t quads;  // At least 1.
};

// Where the results of those channels go, at four pixels.
struct Destination {
  const Channel* channels;
  int32_t zero_point;
  int32_t pixel_bytes;
  const Channel* end;  // After at least one channel.
  int8_t* out;
};

// dot.S loads these three in the order of their fields.
static_assert(sizeof(Rows) == 16 && sizeof(Destination) == 20 && sizeof(Channel) == 12);

// Four pixels' results, for a panel that holds their whole patches: 13 instructions for 16 MACs.
// The second is for an output range that rectifies.
void convolve_four_pixels(const Rows& rows, const Destination& destination) asm(
    "neutronkit_m33_convolve_four_pixels");
void convolve_four_pixels_rectified(const Rows& rows, const Destination& destination) asm(
    "neutronkit_m33_convolve_four_pixels_rectified");

// Adds each row to four consecutive sums, one for each pixel, up to `end`.
void accumulate_four_pixels(const Rows& rows, int32_t* sums,
                            const int32_t* end) asm("neutronkit_m33_accumulate_four_pixels");

// Adds each row to one sum, four at a time up to `end`, for a panel of
// one pixel: 21 instructions for 16 MACs.
void accumulate_four_channels(const Rows& rows, int32_t* sums,
                              const int32_t* end) asm("neutronkit_m33_accumulate_four_channels");

}  // namespace neutronkit::m33
