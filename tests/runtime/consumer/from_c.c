// The driver's headers are plain C, and its library needs no ExecuTorch.
#include <stdio.h>

#include "NeutronSoftwareDriver.h"

int main(void) {
  const NeutronError error = neutronResume();
  printf("%s %s: %s\n", getNeutronErrorComponent(error), getNeutronErrorCategory(error),
         neutronkitErrorMessage());
  return neutronInit();
}
