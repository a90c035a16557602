#include "runtime/format/crc32.h"

#include <cstddef>

namespace neutronkit {
namespace {

// Entry [s][v] is the remainder of the `Bits`-bit value v followed by s zero bytes.
template <int Slices, int Bits>
struct Remainders {
  uint32_t of[Slices][1 << Bits] = {};

  constexpr Remainders() {
    for (int slice = 0; slice < Slices; ++slice) {
      for (uint32_t value = 0; value < (1U << Bits); ++value) {
        uint32_t crc = value;
        for (int bit = 0; bit < Bits + 8 * slice; ++bit) {
          crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
        }
        of[slice][value] = crc;
      }
    }
  }
};

}  // namespace

// A microcontroller takes half a byte a step from 64 bytes of table; a PC, eight from 8 KB.
uint32_t crc32(Bytes bytes, uint32_t crc) {
  crc = ~crc;
  size_t i = 0;
  if constexpr (sizeof(void*) == 8) {
    static constexpr Remainders<8, 8> kWide;
    for (; i + 8 <= bytes.size; i += 8) {
      uint32_t next = 0;
      for (int k = 0; k < 8; ++k) {
        const uint32_t carried = k < 4 ? crc >> (8 * k) : 0;
        next ^= kWide.of[7 - k][(bytes.data[i + k] ^ carried) & 0xFF];
      }
      crc = next;
    }
  }
  static constexpr Remainders<1, 4> kNarrow;
  for (; i < bytes.size; ++i) {
    crc ^= bytes.data[i];
    crc = (crc >> 4) ^ kNarrow.of[0][crc & 15];
    crc = (crc >> 4) ^ kNarrow.of[0][crc & 15];
  }
  return ~crc;
}

}  // namespace neutronkit
