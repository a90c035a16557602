// The ExecuTorch backend "NeutronBackend". It registers itself before main(), so most applications
// never include this header.
#ifndef NEUTRONKIT_NEUTRON_DELEGATE_H_
#define NEUTRONKIT_NEUTRON_DELEGATE_H_

#include <stdbool.h>

#ifdef __cplusplus
extern "C" {
#endif

// Registers the backend unless that has been done. False if ExecuTorch refused it: another backend
// has the name, or the table is full. Any reference to this function, such as the linker option
// `-u neutronkitRegisterDelegate`, keeps the registration in a static link.
bool neutronkitRegisterDelegate(void);

#ifdef __cplusplus
}
#endif

#endif  // NEUTRONKIT_NEUTRON_DELEGATE_H_
