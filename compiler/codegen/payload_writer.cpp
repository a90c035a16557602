// Writes a payload, and proves it by parsing it again.
#include "compiler/codegen/payload_writer.h"

#include <cstring>
#include <stdexcept>
#include <string>

#include "runtime/format/crc32.h"
#include "runtime/format/program.h"

namespace neutronkit {
namespace {

uint8_t header_byte(int64_t value, const char* meaning) {
  if (value < 0 || value > kMaxPorts) {
    throw std::invalid_argument("a payload cannot hold " + std::to_string(value) + " as " +
                                meaning + ": the limit is " + std::to_string(kMaxPorts));
  }
  return static_cast<uint8_t>(value);
}

std::vector<uint8_t> make_header(const PayloadSpec& spec) {
  std::vector<PortSpec> ports = spec.inputs;
  ports.insert(ports.end(), spec.outputs.begin(), spec.outputs.end());
  std::vector<uint8_t> header = {
      header_byte(std::ssize(spec.inputs), "its number of inputs"),
      header_byte(std::ssize(spec.outputs), "its number of outputs"),
      header_byte(spec.input_argument_count, "its number of input arguments")};
  for (const PortSpec& port : ports) header.push_back(port.channels_last ? 1 : 0);
  for (const PortSpec& port : ports) header.push_back(header_byte(port.position, "a map entry"));
  header.push_back(header_byte(spec.version, "its version"));
  header.resize(align_up(header.size()));
  return header;
}

void append_padded(std::vector<uint8_t>& payload, Bytes section) {
  payload.insert(payload.end(), section.data, section.data + section.size);
  payload.resize(align_up(payload.size()));
}

// Does nothing to NXP's microcode. A Program that is already damaged is not given a new checksum.
void seal(uint8_t* microcode, const PayloadSpec& spec, uint32_t header_checksum) {
  ProgramHeader header;
  if (spec.microcode.size < sizeof header) return;
  std::memcpy(&header, microcode, sizeof header);
  if (header.magic != kProgramMagic) return;
  if (header.checksum != program_checksum(spec.microcode, spec.weights)) {
    throw std::invalid_argument("the program and its weights do not match their checksum");
  }
  header.payload_header_checksum = header_checksum;
  std::memcpy(microcode, &header, sizeof header);
  header.checksum = program_checksum({microcode, spec.microcode.size}, spec.weights);
  std::memcpy(microcode, &header, sizeof header);
}

void check_stated_size(const char* section, size_t stated, size_t given) {
  if (stated > given || align_up(stated) != align_up(given)) {
    throw std::invalid_argument("the microcode's header states " + std::to_string(stated) +
                                " bytes of " + section + ", but there are " +
                                std::to_string(given));
  }
}

}  // namespace

std::vector<uint8_t> write_payload(const PayloadSpec& spec) {
  std::vector<uint8_t> payload = make_header(spec);
  const size_t header_bytes = payload.size();
  for (const Bytes section : {spec.microcode, spec.weights, spec.kernels}) {
    append_padded(payload, section);
  }
  seal(payload.data() + header_bytes, spec, crc32({payload.data(), header_bytes}));

  const Payload parsed = read_payload({payload.data(), payload.size()});
  check_stated_size("microcode", parsed.microcode.size, spec.microcode.size);
  check_stated_size("weights", parsed.weights.size, spec.weights.size);
  return payload;
}

Payload read_payload(Bytes bytes) {
  const Result<Payload> payload = parse_payload(bytes);
  if (payload.ok()) return payload.value();
  std::string message = std::string("the Neutron payload is unusable: ") + payload.status().message;
  if (payload.status().fault == Fault::kVersion) {
    const VersionMismatch version = version_mismatch(bytes);
    message += " " + std::to_string(version.found) + ", and this neutronkit reads version " +
               std::to_string(version.supported);
  }
  throw std::invalid_argument(message);
}

}  // namespace neutronkit
