// Error codes of the Neutron driver's C ABI. Written for neutronkit; the file's name, the symbols
// and their values are those of NXP's SDK, so that a source builds against either.
#ifndef NEUTRONKIT_NEUTRON_ERRORS_H_
#define NEUTRONKIT_NEUTRON_ERRORS_H_

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

// Bits 0-2 are the component, 3-7 its category, and 8-30 a code within that.
typedef int32_t NeutronError;

#define ENONE 0

#define GET_ERROR_COMPONENT(error) ((error) & 0x7)
#define GET_ERROR_CATEGORY(error) (((error) >> 3) & 0x1F)
#define GET_ERROR_CODE(error) (((error) >> 8) & 0x7FFFFF)
#define GEN_NEUTRON_ERROR(component, category, code) \
  ((NeutronError)(((component) & 0x7) | (((category) & 0x1F) << 3) | (((code) & 0x7FFFFF) << 8)))

enum {
  ERROR_COMPONENT_LIBRARY = 1,
  ERROR_COMPONENT_FIRMWARE = 2,
  ERROR_COMPONENT_DRIVER = 3,
};

enum {
  ERROR_CATEGORY_FW_GENERIC = 0,
  ERROR_CATEGORY_FW_UCODE = 1,
  ERROR_CATEGORY_FW_BUFFER_OVERFLOW = 2,
  ERROR_CATEGORY_FW_NULL_POINTER = 3,
  ERROR_CATEGORY_FW_INTR_ERROR = 4,
  ERROR_CATEGORY_FW_DMAPI_ERROR = 5,
};

enum {
  ERROR_CATEGORY_DRIVER_GENERIC = 0,
  ERROR_CATEGORY_DRIVER_UNSUPPORTED = 1,
  ERROR_CATEGORY_DRIVER_UCODE = 2,
  ERROR_CATEGORY_DRIVER_INVALID = 3,
  ERROR_CATEGORY_DRIVER_BAD_HANDLE = 4,
  ERROR_CATEGORY_DRIVER_NO_MEMORY = 5,
  ERROR_CATEGORY_DRIVER_INTERNAL_FAULT = 6,
  ERROR_CATEGORY_DRIVER_UNKNOWN_ARCH = 7,
  ERROR_CATEGORY_DRIVER_TRACE_NOT_RUN = 8,
  ERROR_CATEGORY_DRIVER_TIMEOUT = 9,
};

// Names such as "DRIVER" and "TIMEOUT". They are constants, though the ABI omits `const`.
char* getNeutronErrorComponent(NeutronError error);
char* getNeutronErrorCategory(NeutronError error);

#ifdef __cplusplus
}
#endif

#endif  // NEUTRONKIT_NEUTRON_ERRORS_H_
