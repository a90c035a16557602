// _core.outline_program: where a Program's activations lie, for the report's graph and charts.
#include <nanobind/nanobind.h>

#include <stdexcept>

#include "runtime/format/program.h"

namespace nb = nanobind;
using namespace nb::literals;

namespace neutronkit {
namespace {

nb::list outline(const nb::bytes& microcode, const nb::bytes& weights) {
  const auto view = [](const nb::bytes& bytes) {
    return Bytes{static_cast<const uint8_t*>(bytes.data()), bytes.size()};
  };
  const auto loaded = load_program(view(microcode), view(weights));
  if (!loaded.ok()) throw std::invalid_argument(loaded.status().message);
  const Program program = loaded.value();
  const auto operand = [&](uint32_t index) {
    return nb::make_tuple(index, program.tensors[index].offset, program.tensors[index].bytes);
  };
  nb::list instructions;
  for (const Instruction& instruction : program) {
    nb::list reads;
    uint64_t weight_bytes = 0;
    for (const uint32_t index : instruction.inputs) {
      if (index == kNoTensor) break;
      if (program.tensors[index].place == Place::kWeights) {
        weight_bytes += program.tensors[index].bytes;
      } else {
        reads.append(operand(index));
      }
    }
    instructions.append(nb::make_tuple(reads, operand(instruction.output), weight_bytes));
  }
  return instructions;
}

}  // namespace

void bind_outline(nb::module_& module) {
  module.def("outline_program", outline, "microcode"_a, "weights"_a);
}

}  // namespace neutronkit
