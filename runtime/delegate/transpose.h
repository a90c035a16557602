// Transposes a dense matrix: the step between an image's [channels][pixels] and [pixels][channels].
#pragma once

#include <cstddef>
#include <cstdint>

namespace neutronkit::delegate {

// target[column][row] = source[row][column]. The buffers may have any alignment, must not overlap,
// and are not touched beyond their ends.
void transpose(const uint8_t* source, uint8_t* target, size_t rows, size_t columns,
               size_t element_bytes);

}  // namespace neutronkit::delegate
