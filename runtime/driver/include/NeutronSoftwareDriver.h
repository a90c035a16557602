// What neutronkit's software driver offers beyond the Neutron driver's ABI. NXP's has none of it.
#ifndef NEUTRONKIT_NEUTRON_SOFTWARE_DRIVER_H_
#define NEUTRONKIT_NEUTRON_SOFTWARE_DRIVER_H_

#include "NeutronDriver.h"

#ifdef __cplusplus
extern "C" {
#endif

// What neutronGetModelContextSize() returns, for contexts in static memory.
#define NEUTRONKIT_CONTEXT_BYTES (32 * sizeof(void*))

// Whether neutronInit() is in effect.
bool neutronkitIsInitialized(void);

// Why the latest failed call failed: a constant sentence. On a PC each thread has its own.
const char* neutronkitErrorMessage(void);

// The clock behind time limits, profiles and traces: nanoseconds that never go back. Null restores
// the default, which on a microcontroller stands still. Set it while no model is running.
void neutronkitSetClock(uint64_t (*nanoseconds)(void));

#ifdef __cplusplus
}
#endif

#endif  // NEUTRONKIT_NEUTRON_SOFTWARE_DRIVER_H_
