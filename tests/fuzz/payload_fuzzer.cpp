// Fuzzes the payload parser: with the input as a payload, and as a list of edits to a valid one.
#include <cstring>

#include "choices.h"
#include "runtime/format/crc32.h"
#include "runtime/format/payload.h"
#include "samples.h"

namespace neutronkit::fuzz {
namespace {

using test::AlignedBytes;
using test::ByteVector;

// Uses all that the delegate would of a payload that was taken.
void parse(const ByteVector& input) {
  const AlignedBytes bytes(input);
  const Result<Payload> result = parse_payload(bytes.view());
  if (result.status().fault == Fault::kVersion) {
    const VersionMismatch version = version_mismatch(bytes.view());
    require(version.found != version.supported, "a refused version is not the supported one");
  }
  if (!result.ok()) return;

  const Payload& payload = result.value();
  for (const Bytes section :
       {payload.header, payload.microcode, payload.weights, payload.kernels}) {
    require(bytes.holds(section.data, section.size), "each section lies in the payload");
    require((section.data - bytes.data()) % kAlignment == 0, "each section is aligned");
  }
  std::vector<bool> is_written(payload.argument_count());
  for (uint32_t index = 0; index < payload.port_count(); ++index) {
    const uint32_t argument = payload.port(index).argument;
    const bool is_output = index >= payload.input_count;
    require(argument < payload.argument_count(), "each port has an argument");
    require((argument >= payload.input_argument_count) == is_output, "inputs are not outputs");
    require(!is_written[argument], "each output has its own argument");
    is_written[argument] = is_output;
    if (payload.is_open) payload.port_bytes(index);
  }
  require(payload.workspace_bytes(8) > payload.scratch_bytes, "the workspace's size did not wrap");
}

ByteVector edited_sample(Choices& choices) {
  static const ByteVector kSamples[] = {test::NxpPayload{.version = 0}.bytes(),
                                        test::NxpPayload{.input_arguments = 3,
                                                         .input_flags = {1, 0},
                                                         .output_flags = {0, 1},
                                                         .input_map = {2, 0},
                                                         .output_map = {1, 0}}
                                            .bytes(),
                                        test::sample_payload()};
  ByteVector payload = kSamples[choices.between(0, 2)];
  for (int edits = choices.between(0, 4); edits > 0; --edits) {
    if (choices.one_in(2)) {
      uint8_t& byte = payload[choices.between(0, 15)];
      byte = choices.replacement_for(byte);
    } else {
      const int32_t index = choices.between(0, 15);
      uint32_t word;
      std::memcpy(&word, &payload[16 + 4 * index], sizeof word);
      test::set_microcode_word(payload, index, choices.replacement_for(word));
    }
  }
  test::set_microcode_word(payload, 3, crc32({payload.data(), 16}));  // Bypasses the checksum.
  if (choices.one_in(4)) payload.resize(choices.between(0, payload.size()));
  return payload;
}

}  // namespace
}  // namespace neutronkit::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  neutronkit::fuzz::Choices choices(data, size);
  neutronkit::fuzz::parse({data, data + size});
  neutronkit::fuzz::parse(neutronkit::fuzz::edited_sample(choices));
  return 0;
}
