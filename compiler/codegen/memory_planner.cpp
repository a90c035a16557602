// Greedy by size: the largest buffer first, each at the lowest offset that is free for its life.
#include "compiler/codegen/memory_planner.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "runtime/format/result.h"

namespace neutronkit {
namespace {

std::vector<uint32_t> sorted_indices(size_t count, auto before) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), before);
  return order;
}

// For each buffer, the others that are alive at some time when it is.
std::vector<std::vector<uint32_t>> find_conflicts(std::span<const Lifetime> buffers) {
  std::vector<std::vector<uint32_t>> conflicts(buffers.size());
  std::vector<uint32_t> alive;
  const auto earlier = [&](uint32_t a, uint32_t b) { return buffers[a].first < buffers[b].first; };
  for (const uint32_t next : sorted_indices(buffers.size(), earlier)) {
    std::erase_if(alive, [&](uint32_t i) { return buffers[i].last < buffers[next].first; });
    for (const uint32_t i : alive) conflicts[i].push_back(next);
    conflicts[next] = alive;
    alive.push_back(next);
  }
  return conflicts;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> buffers) {
  const auto conflicts = find_conflicts(buffers);
  ArenaPlan plan{std::vector<uint64_t>(buffers.size()), 0};
  std::vector<bool> placed(buffers.size());
  const auto larger = [&](uint32_t a, uint32_t b) { return buffers[a].bytes > buffers[b].bytes; };
  for (const uint32_t next : sorted_indices(buffers.size(), larger)) {
    std::vector<std::pair<uint64_t, uint64_t>> taken;
    for (const uint32_t i : conflicts[next]) {
      if (placed[i]) taken.emplace_back(plan.offsets[i], plan.offsets[i] + buffers[i].bytes);
    }
    std::sort(taken.begin(), taken.end());
    uint64_t offset = 0;
    for (const auto& [begin, end] : taken) {
      if (offset + buffers[next].bytes <= begin) break;
      offset = std::max(offset, align_up(end));
    }
    plan.offsets[next] = offset;
    plan.bytes = std::max(plan.bytes, align_up(offset + buffers[next].bytes));
    placed[next] = true;
  }
  return plan;
}

}  // namespace neutronkit
