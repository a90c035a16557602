// Fuzzes the verifier and what it protects. A generated Program has some of its words changed and
// its checksum renewed. If it is still taken, it runs on the interpreter and on every plan that
// this CPU has; if it was left unchanged, they must all agree.
#include <cstring>
#include <random>

#include "aligned_bytes.h"
#include "program_generator.h"
#include "runtime/host/plan.h"
#include "runtime/interpreter/interpreter.h"
#include "runtime/kernels/scalar/scalar.h"

namespace neutronkit::fuzz {
namespace {

using test::AlignedBytes;
using test::ByteVector;

void change_a_word(Choices& choices, ByteVector& section) {
  if (section.size() < 4) return;
  uint8_t* const place = &section[4 * choices.between(0, section.size() / 4 - 1)];
  uint32_t word;
  std::memcpy(&word, place, sizeof word);
  word = choices.replacement_for(word);
  std::memcpy(place, &word, sizeof word);
}

// A valid Program may take gigabytes or hours, which is no finding.
bool is_affordable(const Program& program) {
  uint64_t steps = program.header->scratch_bytes;
  for (uint32_t i = 0; i < program.header->tensor_count; ++i) steps += program.tensors[i].bytes;
  for (const Instruction& instruction : program) {
    if (instruction.opcode > Opcode::kAveragePool) continue;
    const bool is_conv = instruction.opcode <= Opcode::kDepthwise;
    const Window& w = is_conv ? instruction.conv.window : instruction.pool.window;
    steps += uint64_t{program.tensors[instruction.output].bytes} * w.kernel_height *
             w.kernel_width * (is_conv ? w.in_channels / instruction.conv.groups : 1);
  }
  return steps < 1'000'000;
}

// The contents of the inputs and outputs after `engine(inputs, outputs)`.
template <class Engine>
std::vector<ByteVector> run(const Program& program, const Engine& engine) {
  std::minstd_rand random(program.header->checksum);
  std::vector<ByteVector> buffers(program.header->input_count + program.header->output_count);
  std::vector<void*> pointers;
  for (ByteVector& buffer : buffers) {
    buffer.resize(program.tensors[pointers.size()].bytes);
    for (uint8_t& byte : buffer) byte = random() >> 8;
    pointers.push_back(buffer.data());
  }
  engine(pointers.data(), pointers.data() + program.header->input_count);
  return buffers;
}

void run_everywhere(const Program& program, bool must_agree) {
  const auto expected = run(program, [&](void** inputs, void** outputs) {
    const AlignedBytes scratch(program.header->scratch_bytes);
    interpret(program, scalar::kKernels, {inputs, outputs, scratch.data()});
  });
  for (const std::string_view isa : host::available_isas()) {
    const auto plan = host::make_plan(program, isa);
    const auto actual = run(program, [&](void** inputs, void** outputs) {
      plan->make_runner()->run(inputs, outputs, nullptr);
    });
    require(!must_agree || actual == expected, "each plan gives the interpreter's bytes");
  }
}

void fuzz(Choices& choices) {
  const int changes = choices.between(0, 3);
  Assembly sections = generate_program(choices);
  for (int i = 0; i < changes; ++i) {
    change_a_word(choices, choices.one_in(8) ? sections.weights : sections.microcode);
  }
  const AlignedBytes microcode(sections.microcode), weights(sections.weights);
  auto& header = *reinterpret_cast<ProgramHeader*>(microcode.data());
  header.checksum = program_checksum(
      microcode.view(), {weights.data(), std::min<size_t>(weights.size(), header.weight_bytes)});

  const Result<Program> program = load_program(microcode.view(), weights.view());
  if (program.ok() && is_affordable(program.value())) run_everywhere(program.value(), changes == 0);
}

}  // namespace
}  // namespace neutronkit::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  neutronkit::fuzz::Choices choices(data, size);
  neutronkit::fuzz::fuzz(choices);
  return 0;
}
