// The Plan of the x86 instruction sets.
#pragma once

#include <memory>

#include "runtime/host/plan.h"
#include "runtime/host/schedule.h"

namespace neutronkit::host {

// The CPU must be able to run `kernels`.
std::unique_ptr<Plan> make_vector_plan(const Program& program, const VectorKernels& kernels);

}  // namespace neutronkit::host
