// A delegate's payload: a header that maps the call's arguments to the NPU's inputs and outputs,
// then microcode, weights and kernels, each padded to 16 bytes. docs/formats.md has the layout.
// The microcode is NXP's or an open Program; both keep their sizes in the same header words.
#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/format/result.h"

namespace neutronkit {

constexpr uint32_t kPayloadVersion = 1;  // The newest; version 0 is read too.
constexpr uint32_t kMaxPorts = 255;      // Of each kind: counts are single bytes.

// The driver takes scratch, profile and debug buffers after the outputs, in that order.
constexpr uint32_t kExtraOutputs = 3;

// One of the NPU's inputs or outputs.
struct Port {
  uint32_t argument;   // Its index among all the arguments of the delegate call.
  bool channels_last;  // The NPU has the tensor's axis 1 last.
};

// A view of checked bytes, which must outlive it.
struct Payload {
  Bytes header;  // With its padding; the other sections are without theirs.
  Bytes microcode;
  Bytes weights;
  Bytes kernels;  // All that follows the weights: no size is stored.

  bool is_open = false;  // The microcode is a Program, not NXP's.
  uint8_t version = 0;
  uint8_t input_count = 0;
  uint8_t output_count = 0;
  uint8_t input_argument_count = 0;  // Above input_count when the converter dropped an input.

  uint32_t scratch_bytes = 0;
  uint32_t profile_bytes = 0;
  uint32_t debug_bytes = 0;
  uint32_t prefetch_bytes = 0;

  // Ports are the inputs and then the outputs, in the NPU's order.
  uint32_t port_count() const { return input_count + output_count; }
  uint32_t argument_count() const { return input_argument_count + output_count; }
  Port port(uint32_t index) const;
  // For an open payload only: NXP's microcode does not tell.
  uint32_t port_bytes(uint32_t index) const;

  // The driver's two arrays of buffer addresses.
  uint32_t pointer_table_bytes(uint32_t pointer_bytes) const {
    return align_up((port_count() + kExtraOutputs) * pointer_bytes);
  }
  // What one call needs besides its arguments and their transposed copies.
  uint64_t workspace_bytes(uint32_t pointer_bytes) const {
    return uint64_t{pointer_table_bytes(pointer_bytes)} + align_up(scratch_bytes) +
           align_up(profile_bytes) + align_up(debug_bytes) + align_up(prefetch_bytes);
  }
};

constexpr uint32_t payload_header_bytes(uint32_t port_count) {
  return align_up(4 + 2 * port_count);
}

// Checks every length, count, flag and map entry, and an open payload's header against its
// checksum. What lies inside the microcode and the weights is for the driver to check.
// `bytes` may have any alignment.
Result<Payload> parse_payload(Bytes bytes);

struct VersionMismatch {
  uint32_t found;
  uint32_t supported;
};

// For bytes that `parse_payload` refused with Fault::kVersion.
VersionMismatch version_mismatch(Bytes bytes);

}  // namespace neutronkit
