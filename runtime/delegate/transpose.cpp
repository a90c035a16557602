// Transposes elements of any size.
#include "runtime/delegate/transpose.h"

#include <cstring>

namespace neutronkit::delegate {

void transpose(const uint8_t* source, uint8_t* target, size_t rows, size_t columns,
               size_t element_bytes) {
  for (size_t row = 0; row < rows; ++row) {
    for (size_t column = 0; column < columns; ++column, source += element_bytes) {
      std::memcpy(target + (column * rows + row) * element_bytes, source, element_bytes);
    }
  }
}

}  // namespace neutronkit::delegate
