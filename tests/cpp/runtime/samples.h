// Payloads for the runtime's tests.
#pragma once

#include <cstdint>
#include <vector>

#include "aligned_bytes.h"
#include "compiler/codegen/assembler.h"

namespace neutronkit::test {

// A payload with a header of NXP's kind, laid out here without the product's writer.
struct NxpPayload {
  uint8_t version = 1;
  uint8_t input_arguments = 1;
  ByteVector input_flags = {0}, output_flags = {0};
  ByteVector input_map = {0}, output_map = {0};
  uint32_t microcode_bytes = 100, weight_bytes = 50, kernel_bytes = 1;
  uint32_t scratch_bytes = 1000, profile_bytes = 0, debug_bytes = 0, prefetch_bytes = 0;

  ByteVector bytes() const;
};

// Changes a word of the microcode in a payload whose header has 16 bytes.
void set_microcode_word(ByteVector& payload, size_t index, uint32_t value);

// An open program of three instructions. Its inputs are an image of kPixels x 3 channels-last
// bytes and a vector; its outputs an image of kPixels x 2, and a vector.
constexpr int32_t kPixels = 6;
constexpr int32_t kVectorBytes = 5;
constexpr uint32_t kSampleInstructions = 3;
Assembly sample_program(const AssemblyOptions& options = {});
ByteVector sample_payload(const AssemblyOptions& options = {});

// What the program computes.
ByteVector expected_image(const ByteVector& image);
ByteVector expected_vector(const ByteVector& vector);

// `count` small values that differ with `seed`.
ByteVector pattern(size_t count, size_t seed = 0);

}  // namespace neutronkit::test
