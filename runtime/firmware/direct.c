// The direct form: the calls that ExecuTorch's delegate would make, on any Neutron driver.
#include <string.h>

#include "NeutronDriver.h"
#include "NeutronFirmware.h"

enum { kAlignment = 16 };

// Only the software driver can say more than a code.
__attribute__((weak)) const char* neutronkitErrorMessage(void);

static NeutronkitStatus refuse(const char* message) {
  return (NeutronkitStatus){NEUTRONKIT_REFUSED, message};
}

static NeutronkitStatus check(NeutronError error, const char* failure) {
  if (error == ENONE) return (NeutronkitStatus){0, ""};
  const char* reason = neutronkitErrorMessage != NULL ? neutronkitErrorMessage() : "";
  return (NeutronkitStatus){error, *reason != '\0' ? reason : failure};
}

NeutronkitStatus neutronkitPrepare(const NeutronkitPartition* partition, void* context,
                                   size_t context_bytes, void** handle) {
  *handle = NULL;
  if (context_bytes < neutronGetModelContextSize()) {
    return refuse("the model's CONTEXT_BYTES must be at least neutronGetModelContextSize()");
  }
  const NeutronError error = neutronModelPrepare(&partition->config, &context);
  if (error == ENONE) *handle = context;
  return check(error, "neutronModelPrepare failed");
}

static void copy_now(void* destination, void* source, uint32_t bytes, uint32_t channel) {
  (void)channel;
  memcpy(destination, source, bytes);
}

static void wait_for_nothing(uint32_t channel) {
  (void)channel;
}

NeutronkitStatus neutronkitStageWeights(void) {
  static NeutronConfig config = {.copy = copy_now, .wait = wait_for_nothing};
  return check(neutronSetConfig(&config), "neutronSetConfig failed");
}

NeutronkitStatus neutronkitRun(const NeutronkitPartition* partition, void* handle, void** buffers,
                               void* scratch, size_t scratch_bytes) {
  if (handle == NULL) return refuse("the model is not initialized");
  const size_t profile_at = partition->scratch_bytes;
  const size_t debug_at = profile_at + partition->profile_bytes;
  const size_t prefetch_at = debug_at + partition->debug_bytes;
  if (scratch_bytes < prefetch_at + partition->prefetch_bytes) {
    return refuse(partition->scratch_shortage);
  }
  if (scratch == NULL || (uintptr_t)scratch % kAlignment != 0) {
    return refuse("the scratch must be memory that is aligned to 16 bytes");
  }
  void** extras = buffers + partition->input_count + partition->output_count;
  for (void** buffer = buffers; buffer != extras; ++buffer) {
    if (*buffer == NULL) return refuse("an input or an output is null");
  }

  uint8_t* const memory = scratch;
  extras[0] = memory;
  extras[1] = memory + profile_at;
  extras[2] = memory + debug_at;
  const NeutronDataConfig data = {
      .inputs = (const void**)buffers,
      .outputs = buffers + partition->input_count,
      .scratchWeights = partition->prefetch_bytes != 0 ? memory + prefetch_at : NULL};
  return check(neutronRunBlocking(handle, &data), "neutronRunBlocking failed");
}

void neutronkitUnprepare(void** handle) {
  if (*handle != NULL) (void)neutronModelUnprepare(*handle);
  *handle = NULL;
}
