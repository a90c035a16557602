// Gives buffers offsets in one arena, so that no two that are alive at once overlap.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace neutronkit {

// Alive from instruction `first` to instruction `last`, both included.
struct Lifetime {
  uint32_t first;
  uint32_t last;
  uint32_t bytes;
};

struct ArenaPlan {
  std::vector<uint64_t> offsets;  // Multiples of kAlignment.
  uint64_t bytes = 0;
};

ArenaPlan plan_arena(std::span<const Lifetime> buffers);

}  // namespace neutronkit
