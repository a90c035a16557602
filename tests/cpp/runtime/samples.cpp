#include "samples.h"

#include <cstring>

#include "compiler/codegen/payload_writer.h"

namespace neutronkit::test {
namespace {

constexpr int8_t kWeights[2][3] = {{1, 2, -1}, {0, -3, 1}};
constexpr int32_t kBiases[2] = {4, -7};

int8_t looked_up(uint8_t value) {
  return static_cast<int8_t>(3 - value);
}

void append_padded(ByteVector& payload, const ByteVector& section) {
  payload.insert(payload.end(), section.begin(), section.end());
  while (payload.size() % 16 != 0) payload.push_back(0);
}

}  // namespace

ByteVector NxpPayload::bytes() const {
  const auto inputs = static_cast<uint8_t>(input_flags.size());
  const auto outputs = static_cast<uint8_t>(output_flags.size());
  ByteVector header = {inputs, outputs, input_arguments};
  for (const ByteVector& part : {input_flags, output_flags, input_map, output_map, {version}}) {
    for (const uint8_t byte : part) header.push_back(byte);
  }
  std::vector<uint32_t> words = {0x64434D6E,   1, 2, 3, 4, 5, microcode_bytes, weight_bytes, 0,
                                 scratch_bytes};
  if (version == 1) words.insert(words.end(), {profile_bytes, debug_bytes});
  words.insert(words.end(), {prefetch_bytes, inputs, outputs});
  ByteVector microcode(microcode_bytes, 'M');
  std::memcpy(microcode.data(), words.data(), 4 * words.size());

  ByteVector payload;
  for (const ByteVector& section :
       {header, microcode, ByteVector(weight_bytes, 'W'), ByteVector(kernel_bytes, 'K')}) {
    append_padded(payload, section);
  }
  return payload;
}

void set_microcode_word(ByteVector& payload, size_t index, uint32_t value) {
  std::memcpy(&payload.at(16 + 4 * index), &value, sizeof value);
}

Assembly sample_program(const AssemblyOptions& options) {
  Assembler assembler;
  const auto image = assembler.input(kPixels * 3);
  const auto vector = assembler.input(kVectorBytes);
  const auto image_out = assembler.output(kPixels * 2);
  const auto vector_out = assembler.output(kVectorBytes);

  std::vector<int8_t> entries(256);
  for (int value = 0; value < 256; ++value) entries[value] = looked_up(value);
  const auto table = assembler.constant(entries);
  const Rescale one = {1 << 30, 1};
  const auto weights = assembler.constant(std::as_bytes(std::span(kWeights)));
  const auto channels =
      assembler.constant(std::vector<Channel>{{kBiases[0], one}, {kBiases[1], one}});

  const auto middle = assembler.temporary(kPixels * 3);
  assembler.emit(Opcode::kTable, {image, table}, middle).table = {kPixels * 3};
  assembler.emit(Opcode::kConv, {middle, weights, channels}, image_out).conv = {
      {1, 1, kPixels, 3, 1, kPixels, 2, 1, 1, 1, 1, 1, 1, 0, 0}, 1, 0, {0, -128, 127}};
  assembler.emit(Opcode::kTable, {vector, table}, vector_out).table = {kVectorBytes};
  return assembler.finish(options);
}

ByteVector sample_payload(const AssemblyOptions& options) {
  const Assembly program = sample_program(options);
  return write_payload({.microcode = {program.microcode.data(), program.microcode.size()},
                        .weights = {program.weights.data(), program.weights.size()},
                        .kernels = {},
                        .inputs = {{0, true}, {1, false}},
                        .outputs = {{0, true}, {1, false}},
                        .input_argument_count = 2});
}

ByteVector expected_image(const ByteVector& image) {
  ByteVector result;
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    for (int out = 0; out < 2; ++out) {
      int sum = kBiases[out];
      for (int in = 0; in < 3; ++in) sum += kWeights[out][in] * looked_up(image[pixel * 3 + in]);
      result.push_back(std::clamp(sum, -128, 127));
    }
  }
  return result;
}

ByteVector expected_vector(const ByteVector& vector) {
  ByteVector result;
  for (const uint8_t value : vector) result.push_back(looked_up(value));
  return result;
}

ByteVector pattern(size_t count, size_t seed) {
  ByteVector values(count);
  for (size_t i = 0; i < count; ++i) values[i] = (i * 7 + seed * 3) % 31;
  return values;
}

}  // namespace neutronkit::test
