// Plans are checked pair by pair against the planner's contract.
#include "compiler/codegen/memory_planner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace neutronkit {
namespace {

struct Problem {
  std::vector<Lifetime> buffers;
  std::vector<Handover> handovers;
};

Problem chain(const std::vector<uint32_t>& sizes, Overlap overlap) {
  Problem problem;
  for (uint32_t i = 0; i < sizes.size(); ++i) {
    problem.buffers.push_back({i, i + 1, sizes[i]});
    if (i > 0) problem.handovers.push_back({i - 1, i, overlap});
  }
  return problem;
}

Problem random_problem(uint32_t seed) {
  std::mt19937 engine(seed);
  const auto below = [&](uint32_t limit) -> uint32_t { return engine() % limit; };
  Problem problem;
  for (uint32_t i = 0, count = 1 + below(30); i < count; ++i) {
    problem.buffers.push_back({i, i + 1 + (below(3) == 0 ? below(8) : 0), 1 + below(2000)});
    for (uint32_t input = 0; input < i; ++input) {
      if (problem.buffers[input].last != i || below(4) == 0) continue;
      problem.handovers.push_back({input, i, {below(2) * below(1000), 1 + below(2) * below(40)}});
    }
  }
  return problem;
}

TEST(MemoryPlanner, BuffersMeetOnlyAsTheirHandoversAllow) {
  int overlaps = 0;
  for (uint32_t seed = 0; seed < 500; ++seed) {
    const auto [buffers, handovers] = random_problem(seed);
    const ArenaPlan plan = plan_arena(buffers, handovers);
    for (uint32_t later = 0; later < buffers.size(); ++later) {
      ASSERT_EQ(plan.offsets[later] % 16, 0U) << "seed " << seed;
      ASSERT_LE(plan.offsets[later] + buffers[later].bytes, plan.bytes) << "seed " << seed;
      for (uint32_t earlier = 0; earlier < later; ++earlier) {
        const auto lead = static_cast<int64_t>(plan.offsets[earlier] - plan.offsets[later]);
        const bool apart = lead >= buffers[later].bytes || -lead >= buffers[earlier].bytes;
        if (apart || buffers[earlier].last < buffers[later].first) continue;
        ++overlaps;
        ASSERT_TRUE(std::ranges::any_of(handovers,
                                        [&](const Handover& h) {
                                          return h.input == earlier && h.output == later &&
                                                 lead >= h.overlap.lead_bytes &&
                                                 lead % h.overlap.period_bytes == 0;
                                        }))
            << "seed " << seed;
      }
    }
  }
  EXPECT_GT(overlaps, 1000);
}

TEST(MemoryPlanner, AChainNeedsOneBufferAndItsLeads) {
  const Problem problem = chain({8000, 8000, 8000, 8000, 8000}, {64, 1});
  EXPECT_EQ(plan_arena(problem.buffers, problem.handovers).bytes, 8000U + 4 * 64);
}

TEST(MemoryPlanner, ALongChainNeverNeedsMoreThanTwoBuffers) {
  const Problem problem = chain(std::vector<uint32_t>(10'000, 1024), {48, 1});
  EXPECT_LE(plan_arena(problem.buffers, problem.handovers).bytes, 2048U);
}

// As in an unrolled recurrence that returns every step: each state lives to the end.
TEST(MemoryPlanner, TensOfThousandsOfLiveBuffersStillShareWhatTheyCan) {
  constexpr uint32_t kSteps = 30'000;
  std::vector<Lifetime> buffers;
  for (uint32_t step = 0; step < kSteps; ++step) {
    buffers.push_back({2 * step, 2 * step + 1, 64});
    buffers.push_back({2 * step + 1, 2 * kSteps, 16});
  }
  const ArenaPlan plan = plan_arena(buffers);
  EXPECT_EQ(plan.bytes, 64 + 16 * kSteps);
  for (uint32_t step = 0; step < kSteps; ++step) {
    ASSERT_EQ(plan.offsets[2 * step], 0U);
    ASSERT_EQ(plan.offsets[2 * step + 1], 64 + 16 * step);
  }
}

}  // namespace
}  // namespace neutronkit
