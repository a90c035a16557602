// Parsing and writing payloads.
#include "runtime/format/payload.h"

#include <gtest/gtest.h>

#include <stdexcept>

#include "compiler/codegen/payload_writer.h"
#include "samples.h"

namespace neutronkit::test {
namespace {

std::string refusal(const ByteVector& bytes) {
  return parse_payload(AlignedBytes(bytes).view()).status().message;
}

testing::AssertionResult says(const std::string& message, const char* words) {
  if (message.find(words) != std::string::npos) return testing::AssertionSuccess();
  return testing::AssertionFailure() << '"' << message << '"';
}

NxpPayload with_many_ports(uint8_t count) {
  NxpPayload layout = {.input_arguments = count,
                       .input_flags = ByteVector(count, 1),
                       .output_flags = ByteVector(count, 0),
                       .input_map = {},
                       .output_map = {}};
  for (int i = count - 1; i >= 0; --i) layout.input_map.push_back(i);
  layout.output_map = layout.input_map;
  return layout;
}

PayloadSpec spec_of(const Payload& payload) {
  PayloadSpec spec = {
      payload.microcode, payload.weights, payload.kernels, {}, {}, payload.input_argument_count,
      payload.version};
  for (uint32_t index = 0; index < payload.port_count(); ++index) {
    const auto [argument, channels_last] = payload.port(index);
    if (index < payload.input_count) {
      spec.inputs.push_back({argument, channels_last});
    } else {
      spec.outputs.push_back({argument - payload.input_argument_count, channels_last});
    }
  }
  return spec;
}

TEST(Payload, ReadsTheSizesWhereEachVersionHasThem) {
  for (const uint8_t version : {0, 1}) {
    const AlignedBytes bytes(NxpPayload{
        .version = version, .profile_bytes = 0x80000020, .debug_bytes = 7, .prefetch_bytes = 9}
                                 .bytes());
    const Payload payload = read_payload(bytes.view());
    EXPECT_FALSE(payload.is_open);
    EXPECT_EQ(payload.microcode.size, 100U);
    EXPECT_EQ(payload.weights.size, 50U);
    EXPECT_EQ(payload.weights.data[0], 'W');
    EXPECT_EQ(payload.kernels.data[0], 'K');
    EXPECT_EQ(payload.scratch_bytes, 1000U);
    EXPECT_EQ(payload.profile_bytes, version == 1 ? 32U : 0U);
    EXPECT_EQ(payload.debug_bytes, version == 1 ? 7U : 0U);
    EXPECT_EQ(payload.prefetch_bytes, 9U);
  }
}

TEST(Payload, WriterGivesTheLayoutOfNxpAtEveryHeaderLength) {
  for (const uint8_t count : {0, 1, 3, 4, 7, 8, 255}) {
    const ByteVector bytes = with_many_ports(count).bytes();
    const Payload payload = read_payload({bytes.data(), bytes.size()});
    EXPECT_EQ(payload.argument_count(), 2U * count);
    EXPECT_EQ(write_payload(spec_of(payload)), bytes);
  }
}

TEST(Payload, KnowsTheTensorSizesOfAnOpenProgram) {
  const AlignedBytes bytes(sample_payload());
  const Payload payload = read_payload(bytes.view());
  EXPECT_TRUE(payload.is_open);
  EXPECT_EQ(payload.port_bytes(0), 18U);
  EXPECT_EQ(payload.port_bytes(3), 5U);
  EXPECT_TRUE(load_program(payload.microcode, payload.weights).ok());
}

TEST(Payload, RefusesInconsistentHeaders) {
  EXPECT_TRUE(says(refusal(NxpPayload{.input_flags = {2}}.bytes()), "layout flag"));
  EXPECT_TRUE(says(refusal(NxpPayload{.input_arguments = 0}.bytes()), "map entry"));
  EXPECT_TRUE(says(refusal(NxpPayload{.output_flags = {0, 0}, .output_map = {1, 1}}.bytes()),
                   "two outputs"));
  EXPECT_TRUE(says(refusal(NxpPayload{.scratch_bytes = 0xFFFFFFF9}.bytes()), "1 GiB"));
  EXPECT_TRUE(says(refusal(NxpPayload{.debug_bytes = 0x40000001}.bytes()), "1 GiB"));
  for (const auto& [word, value, words] : {std::tuple{0, 0x6E4D4364, "no microcode"},
                                           {6, 56, "shorter"},
                                           {13, 2, "disagree"},
                                           {14, 0x101, "disagree"}}) {
    ByteVector bytes = NxpPayload{}.bytes();
    set_microcode_word(bytes, word, value);
    EXPECT_TRUE(says(refusal(bytes), words));
  }
}

TEST(Payload, ChecksumCoversTheHeaderOfAnOpenProgram) {
  ByteVector bytes = sample_payload();
  bytes[3] = 0;  // The first input's layout flag.
  EXPECT_TRUE(says(refusal(bytes), "checksum"));
}

TEST(Payload, WriterRefusesWhatCouldNotBeReadBack) {
  const ByteVector nxp = NxpPayload{}.bytes();
  const PayloadSpec good = spec_of(read_payload({nxp.data(), nxp.size()}));
  const auto error_after = [](PayloadSpec spec, const auto& change) -> std::string {
    change(spec);
    try {
      write_payload(spec);
      return "";
    } catch (const std::invalid_argument& error) {
      return error.what();
    }
  };
  using Spec = PayloadSpec;
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s.inputs.resize(256); }), "limit is 255"));
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s.inputs[0].position = -1; }), "-1"));
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s.version = 3; }), "version 3"));
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s.weights.size = 49; }), "50 bytes of weights"));
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s.microcode.size += 16; }), "of microcode"));
  EXPECT_TRUE(says(error_after(good, [](Spec& s) { s = {}; }), "ends within"));

  ByteVector open = sample_payload();
  const PayloadSpec open_spec = spec_of(read_payload({open.data(), open.size()}));
  EXPECT_TRUE(says(error_after(open_spec, [](Spec& s) { s.version = 0; }), "version 1"));
  open[open_spec.weights.data - open.data()] ^= 1;
  EXPECT_TRUE(says(error_after(open_spec, [](Spec&) {}), "checksum"));
}

}  // namespace
}  // namespace neutronkit::test
