// Gives buffers offsets in one arena. Two that are alive at once stay apart, unless one instruction
// is the last to read one and the first to write the other, and allows them to overlap.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "compiler/codegen/overlap.h"

namespace neutronkit {

// Alive from instruction `first` to instruction `last`, both included.
struct Lifetime {
  uint32_t first;
  uint32_t last;
  uint32_t bytes;
};

// Buffer `output` may overlap buffer `input`.
struct Handover {
  uint32_t input;
  uint32_t output;
  Overlap overlap;
};

struct ArenaPlan {
  std::vector<uint64_t> offsets;  // Multiples of kAlignment.
  uint64_t bytes = 0;
};

ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::span<const Handover> handovers = {});

}  // namespace neutronkit
