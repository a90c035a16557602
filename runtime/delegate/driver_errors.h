// Turns what a Neutron driver says into ExecuTorch's errors.
#pragma once

#include "NeutronDriver.h"
#include "runtime/delegate/require.h"

namespace neutronkit::delegate {

// Error::Ok for ENONE. Otherwise logs one line that names `function`, and returns the error that
// fits the category; `invalid` is the one for data that the driver calls invalid.
Error check_driver(NeutronError error, const char* function,
                   Error invalid = Error::InvalidArgument);

// NXP's driver cannot be asked, and is taken to be.
bool driver_is_initialized();

}  // namespace neutronkit::delegate
