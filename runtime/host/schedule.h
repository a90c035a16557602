// A Program as the steps that the vector kernels take: its instructions with their constants
// packed, and the changes of format between them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

#include "runtime/format/program.h"
#include "runtime/kernels/kernel.h"
#include "runtime/kernels/x86/jobs.h"

namespace neutronkit::host {

// The kernels of one instruction set.
struct VectorKernels {
  const x86::Target& packed;  // For the layers that are prepared at load.
  const KernelSet& plain;     // For the rest.
};

// A tensor in one format. kScratch means the plan's own arena.
struct Value {
  Place place;
  size_t offset;  // In the weights or the arena; of an input or output, its index.
  size_t bytes;
};

struct Step {
  std::function<void(const Buffers&)> run;
  uint32_t inputs[kMaxInputs];  // Indices of values; then kNoTensor.
  uint32_t output;
  bool in_place;      // The output may replace an input of its size that it is the last to read.
  uint32_t finished;  // How many instructions are done once this step is.
};

struct Schedule {
  std::vector<Value> values;  // Without arena offsets.
  std::vector<Step> steps;
  size_t margin_bytes = 0;  // Steps read up to this far outside their values in the arena.
};

Schedule schedule_program(const Program& program, const VectorKernels& kernels);

}  // namespace neutronkit::host
