// Two models in one program, used through their headers alone. Prints what the test checks.
#include <stdio.h>
#include <string.h>

#include "NeutronDriver.h"
#include "nk_direct.h"
#include "nk_other.h"

NEUTRONKIT_ALIGNED static uint8_t scratch[NK_DIRECT_SCRATCH_BYTES + NK_OTHER_SCRATCH_BYTES];
static int8_t gains[NK_DIRECT_INPUT0_ELEMENTS], image[NK_DIRECT_INPUT1_ELEMENTS];
static int8_t scores[NK_DIRECT_OUTPUT0_ELEMENTS], map[NK_DIRECT_OUTPUT1_ELEMENTS];
static int8_t other_input[NK_OTHER_INPUT0_ELEMENTS], other_output[NK_OTHER_OUTPUT0_ELEMENTS];

static void show(const char* label, NeutronkitStatus status) {
  printf("%s: %s\n", label, status.code == 0 ? "ok" : status.message);
}

static void show_values(const char* label, const int8_t* values, int count, float scale, int zero) {
  printf("%s:", label);
  for (int i = 0; i < count; ++i) printf(" %.9g", scale * (float)(values[i] - zero));
  printf("\n");
}

// Quantizes a float tensor from standard input, whose axes are in the model's order.
static void read_input(int8_t* stored, const int* shape, const int* order, float scale, int zero) {
  int strides[4];
  for (int place = 3, stride = 1; place >= 0; stride *= shape[order[place--]]) {
    strides[order[place]] = stride;
  }
  for (int i = 0; i < shape[0] * shape[1] * shape[2] * shape[3]; ++i) {
    int at = 0;
    for (int axis = 3, rest = i; axis >= 0; rest /= shape[axis--]) {
      at += rest % shape[axis] * strides[axis];
    }
    float value = 0;
    if (scanf("%f", &value) != 1) return;
    const int steps = (int)(value / scale + (value < 0 ? -0.5F : 0.5F)) + zero;
    stored[at] = (int8_t)(steps < -128 ? -128 : steps > 127 ? 127 : steps);
  }
}

#define READ_INPUT(stored, port)                                                             \
  read_input(stored, (const int[])port##_SHAPE, (const int[])port##_DIM_ORDER, port##_SCALE, \
             port##_ZERO_POINT)
#define SHOW_OUTPUT(stored, port) \
  show_values(#stored, stored, port##_ELEMENTS, port##_SCALE, port##_ZERO_POINT)

int main(void) {
  const size_t exact = NK_DIRECT_SCRATCH_BYTES;
  show("before neutronInit", nk_direct_init());
  neutronInit();
  show("before init", nk_direct_run(gains, image, scores, map, scratch, exact));
  show("first self-test", nk_direct_self_test(gains, image, scores, map, scratch, exact).status);
  show("second self-test",
       nk_other_self_test(other_input, other_output, scratch, NK_OTHER_SCRATCH_BYTES).status);
  show("short scratch", nk_direct_run(gains, image, scores, map, scratch, exact - 1));
  show("unaligned scratch", nk_direct_run(gains, image, scores, map, scratch + 4, exact));
  show("null input", nk_direct_run(NULL, image, scores, map, scratch, exact));

  READ_INPUT(gains, NK_DIRECT_INPUT0);
  READ_INPUT(image, NK_DIRECT_INPUT1);
  memset(scratch, 0x5A, sizeof scratch);
  show("first run", nk_direct_run(gains, image, scores, map, scratch, exact));
  show("second run", nk_direct_run(gains, image, scores, map, scratch, exact));
  printf("beyond the scratch: %s\n", memcmp(scratch + exact, "ZZZZZZZZ", 8) ? "written" : "ok");
  printf("layout: %s %s\n", NK_DIRECT_INPUT1_LAYOUT, NK_DIRECT_OUTPUT1_LAYOUT);
  SHOW_OUTPUT(scores, NK_DIRECT_OUTPUT0);
  SHOW_OUTPUT(map, NK_DIRECT_OUTPUT1);
  nk_direct_deinit();
  show("after deinit", nk_direct_run(gains, image, scores, map, scratch, exact));
  return 0;
}
