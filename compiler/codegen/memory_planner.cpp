// Buffers are placed one by one, each as near to one end of the arena as it fits. No order is best
// for every network, so several are tried, and each is then improved by giving the buffer that
// sticks out furthest an earlier turn.
//
// An output may only start below the input that it overlaps. So a chain of layers packs well from
// the bottom up if its last buffer goes first, and from the top down if its first one does.
#include "compiler/codegen/memory_planner.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "runtime/format/result.h"

namespace neutronkit {
namespace {

// Refinement stops after this many rounds, or sooner once it has looked at this many neighbours.
constexpr int64_t kMaxRounds = 48;
constexpr int64_t kMaxRefinementWork = 100'000;

// The packings take time and memory for each pair of buffers that are alive together. With more
// pairs than this, as in a long unrolled recurrence, a plain sweep takes their place.
constexpr size_t kMaxPairs = 1'000'000;

using Order = std::vector<uint32_t>;

// The distances low, low + step, ... up to high; none if low > high.
struct Distances {
  int64_t low = 0;
  int64_t high = -1;
  int64_t step = 1;

  Distances subtracted_from(int64_t total) const { return {total - high, total - low, step}; }
};

// A buffer that is alive together with another. They may overlap if the other's offset less this
// one's is among `overlapping`.
struct Neighbour {
  uint32_t buffer;
  Distances overlapping;
};

int64_t round_up(int64_t value, int64_t step) {
  return (value + step - 1) / step * step;
}

Order sorted_indices(size_t count, auto before) {
  Order order(count);
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(), before);
  return order;
}

// Buffers' distances from the end of the arena that they were packed against.
struct Packing {
  std::vector<int64_t> starts;
  int64_t bytes = 0;
  uint32_t furthest = 0;  // The first buffer to reach `bytes`.
  bool from_top = false;
};

class Planner {
 public:
  Planner(std::span<const Lifetime> buffers, const Order& by_birth) : neighbours_(buffers.size()) {
    for (const Lifetime& buffer : buffers) sizes_.push_back(align_up(int64_t{buffer.bytes}));
    std::vector<uint32_t> alive;
    for (const uint32_t next : by_birth) {
      std::erase_if(alive, [&](uint32_t i) { return buffers[i].last < buffers[next].first; });
      for (const uint32_t i : alive) {
        neighbours_[i].push_back({next, {}});
        neighbours_[next].push_back({i, {}});
      }
      alive.push_back(next);
      work_ += static_cast<int64_t>(alive.size());
    }
  }

  void allow(const Handover& handover) {
    const int64_t step = std::lcm(handover.overlap.period_bytes, int64_t{kAlignment});
    const Distances leads{round_up(handover.overlap.lead_bytes, step),
                          (sizes_[handover.output] - 1) / step * step, step};
    const auto set = [&](uint32_t of, uint32_t neighbour, const Distances& distances) {
      const auto found = std::ranges::find(neighbours_[of], neighbour, &Neighbour::buffer);
      if (found != neighbours_[of].end()) found->overlapping = distances;
    };
    set(handover.input, handover.output, leads);
    set(handover.output, handover.input, leads.subtracted_from(0));
  }

  Packing refine(Order order, bool from_top) const {
    Packing latest = pack(order, from_top);
    Packing best = latest;
    for (int64_t round = 0; round < std::min(kMaxRounds, kMaxRefinementWork / work_); ++round) {
      const auto turn = std::ranges::find(order, latest.furthest);
      const auto is_neighbour = [&](uint32_t other) {
        const auto& all = neighbours_[*turn];
        return std::ranges::find(all, other, &Neighbour::buffer) != all.end();
      };
      const auto earlier = std::find_if(order.begin(), turn, is_neighbour);
      if (earlier == turn) break;  // It is alone, so nothing smaller is possible.
      std::rotate(earlier, turn, turn + 1);
      latest = pack(order, from_top);
      if (latest.bytes < best.bytes) best = latest;
    }
    return best;
  }

  ArenaPlan finish(const Packing& packing) const {
    ArenaPlan plan{{}, static_cast<uint64_t>(packing.bytes)};
    for (size_t i = 0; i < sizes_.size(); ++i) {
      const int64_t start = packing.starts[i];
      plan.offsets.push_back(packing.from_top ? packing.bytes - start - sizes_[i] : start);
    }
    return plan;
  }

 private:
  static constexpr int64_t kUnplaced = -1;

  Packing pack(const Order& order, bool from_top) const {
    Packing packing{std::vector<int64_t>(sizes_.size(), kUnplaced), 0, 0, from_top};
    std::vector<Neighbour> placed;
    const auto start_of = [&](const Neighbour& other) { return packing.starts[other.buffer]; };
    for (const uint32_t next : order) {
      placed = neighbours_[next];
      std::erase_if(placed, [&](const Neighbour& other) { return start_of(other) == kUnplaced; });
      std::ranges::sort(placed, {}, start_of);
      int64_t start = 0;
      for (int64_t checked = kUnplaced; checked != start;) {
        checked = start;
        for (const Neighbour& other : placed) start = first_fit(packing, next, start, other);
      }
      packing.starts[next] = start;
      if (start + sizes_[next] > packing.bytes) {
        packing.bytes = start + sizes_[next];
        packing.furthest = next;
      }
    }
    return packing;
  }

  // The first start from `start` on at which `buffer` does not disturb `other`.
  int64_t first_fit(const Packing& packing, uint32_t buffer, int64_t start,
                    const Neighbour& other) const {
    const int64_t other_start = packing.starts[other.buffer];
    const int64_t other_size = sizes_[other.buffer];
    const int64_t distance = start - other_start;
    if (distance <= -sizes_[buffer] || distance >= other_size) return start;
    const auto [low, high, step] =
        packing.from_top ? other.overlapping.subtracted_from(other_size - sizes_[buffer])
                         : other.overlapping;
    const int64_t allowed = low + round_up(std::max<int64_t>(distance - low, 0), step);
    return other_start + (allowed <= high ? std::min(allowed, other_size) : other_size);
  }

  std::vector<int64_t> sizes_;
  std::vector<std::vector<Neighbour>> neighbours_;
  int64_t work_ = 0;
};

struct Sweep {
  ArenaPlan plan;
  size_t pairs = 0;  // Of buffers that are alive together.
};

// Gives each buffer in turn the smallest slot that is free and large enough, or else a new one.
Sweep sweep(std::span<const Lifetime> buffers, const Order& by_birth) {
  using Slot = std::pair<uint64_t, uint64_t>;  // Bytes and offset.
  std::multimap<uint32_t, Slot> taken_until;
  std::multimap<uint64_t, uint64_t> free_slots;
  Sweep result{{std::vector<uint64_t>(buffers.size())}};
  for (const uint32_t next : by_birth) {
    while (!taken_until.empty() && taken_until.begin()->first < buffers[next].first) {
      free_slots.insert(taken_until.extract(taken_until.begin()).mapped());
    }
    Slot slot{align_up(uint64_t{buffers[next].bytes}), result.plan.bytes};
    if (const auto found = free_slots.lower_bound(slot.first); found != free_slots.end()) {
      slot = *found;
      free_slots.erase(found);
    } else {
      result.plan.bytes += slot.first;
    }
    result.plan.offsets[next] = slot.second;
    result.pairs += taken_until.size();
    taken_until.emplace(buffers[next].last, slot);
  }
  return result;
}

}  // namespace

ArenaPlan plan_arena(std::span<const Lifetime> buffers, std::span<const Handover> handovers) {
  if (buffers.empty()) return {};
  const auto order_by = [&](auto key) {
    return sorted_indices(
        buffers.size(), [&](uint32_t a, uint32_t b) { return key(buffers[a]) < key(buffers[b]); });
  };
  const Order forward = order_by([](const Lifetime& b) { return b.first; });
  if (Sweep swept = sweep(buffers, forward); swept.pairs > kMaxPairs) return std::move(swept.plan);
  const Order backward = order_by([](const Lifetime& b) { return ~b.last; });
  const Order large_forward =
      order_by([](const Lifetime& b) { return std::pair(~b.bytes, b.first); });
  const Order large_backward =
      order_by([](const Lifetime& b) { return std::pair(~b.bytes, ~b.last); });

  Planner planner(buffers, forward);
  // Along a chain that is long enough, the leads add up to more than overlapping saves.
  const Packing apart = planner.refine(large_forward, false);
  for (const Handover& handover : handovers) planner.allow(handover);
  const Packing packings[] = {apart, planner.refine(forward, true), planner.refine(backward, false),
                              planner.refine(large_forward, true),
                              planner.refine(large_backward, false)};
  return planner.finish(*std::ranges::min_element(packings, {}, &Packing::bytes));
}

}  // namespace neutronkit
