// CRC-32 as zlib computes it.
#pragma once

#include <cstdint>

#include "runtime/format/result.h"

namespace neutronkit {

// Pass an earlier result as `crc` to continue it.
uint32_t crc32(Bytes bytes, uint32_t crc = 0);

}  // namespace neutronkit
