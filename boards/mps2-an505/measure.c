// Counts instructions by QEMU's virtual clock, which `-icount shift=7` advances by 128 ns for each.
#include <stddef.h>

#include "board.h"

#define COUNTER_100_HZ (*(volatile uint32_t*)0x50302014)
#define COUNTER_20_MHZ (*(volatile uint32_t*)0x50302018)

enum { kTicksPerHundredInstructions = 256, kTicksPerSlowTick = 200000 };

static const uint32_t kUnusedStack = 0xA5C3E187;

extern uint32_t board_stack_limit[];

// Not cloned for its callers' arguments, so that every call has the same overhead.
__attribute__((noipa)) static BoardCost measure(void (*function)(void*), void* context) {
  volatile uint32_t* frame = NULL;
  __asm__ volatile("mov %0, sp" : "=r"(frame));
  volatile uint32_t* word = board_stack_limit;
  while (word < frame) *word++ = kUnusedStack;

  const uint32_t slow_start = COUNTER_100_HZ;
  const uint32_t start = COUNTER_20_MHZ;
  function(context);
  const uint32_t wrapped_ticks = COUNTER_20_MHZ - start;
  const int64_t rough_ticks = (int64_t)(COUNTER_100_HZ - slow_start) * kTicksPerSlowTick;

  for (word = board_stack_limit; word < frame && *word == kUnusedStack;) ++word;
  // The fast counter wraps after 1.67 billion instructions; the slow one tells how often it did.
  const uint64_t ticks = (uint64_t)(rough_ticks + (int32_t)(wrapped_ticks - (uint32_t)rough_ticks));
  return (BoardCost){
      (ticks * 100 + kTicksPerHundredInstructions / 2) / kTicksPerHundredInstructions,
      (uint32_t)(frame - word) * sizeof *word};
}

static void do_nothing(void* context) {
  (void)context;
}

enum { kKnownLoopInstructions = 2001 };

__attribute__((naked)) static void known_loop(__attribute__((unused)) void* context) {
  __asm__(
      "movw r0, #1000\n"
      "1: subs r0, #1\n"
      "bne 1b\n"
      "bx lr");
}

BoardCost board_measure(void (*function)(void*), void* context) {
  const uint64_t overhead = measure(do_nothing, NULL).instructions;
  const uint64_t known = measure(known_loop, NULL).instructions - overhead;
  BoardCost cost = measure(function, context);
  cost.instructions = known == kKnownLoopInstructions ? cost.instructions - overhead : 0;
  return cost;
}
