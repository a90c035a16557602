// The driver on a microcontroller: no heap and no clock, and Programs are interpreted in place.
#include "runtime/driver/platform.h"
#include "runtime/kernels/linked/linked.h"

namespace neutronkit::driver {

void* allocate(size_t /*bytes*/) {
  return nullptr;
}

void release(void* /*memory*/) {}

uint64_t default_clock_ns() {
  return 0;
}

const char*& error_message() {
  static const char* message = "";
  return message;
}

const KernelSet& kernels() {
  return neutronkit_kernels;
}

NeutronError attach_engine(Context& context) {
  for (const Instruction& instruction : context.program) {
    if (kernels()[instruction.opcode] == nullptr) {
      return fail(ERROR_CATEGORY_DRIVER_UNSUPPORTED, Reason::kMissingKernel,
                  "the model needs a kernel that this firmware's kernel selection leaves out");
    }
  }
  return ENONE;
}

void detach_engine(Context& /*context*/) {}

bool run_engine(Context& /*context*/) {
  return false;  // Not reached: no context has an Engine.
}

}  // namespace neutronkit::driver
