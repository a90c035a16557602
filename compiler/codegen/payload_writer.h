// Joins a header, microcode, weights and kernels into the payload that the delegate reads.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/format/payload.h"

namespace neutronkit {

// One of the NPU's inputs or outputs.
struct PortSpec {
  int64_t position;  // Among the delegate call's input arguments, or among its outputs.
  bool channels_last;
};

struct PayloadSpec {
  Bytes microcode;  // NXP's, or an open Program.
  Bytes weights;
  Bytes kernels;
  std::vector<PortSpec> inputs;  // Both in the NPU's order.
  std::vector<PortSpec> outputs;
  int64_t input_argument_count = 0;
  int64_t version = kPayloadVersion;
};

// An open Program's checksums are extended to cover the new header. Throws std::invalid_argument
// unless `parse_payload` would take the result and find the same sections in it.
std::vector<uint8_t> write_payload(const PayloadSpec& spec);

// `parse_payload`, throwing std::invalid_argument with the reason.
Payload read_payload(Bytes bytes);

}  // namespace neutronkit
