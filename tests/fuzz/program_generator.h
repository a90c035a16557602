// Makes valid Programs from a fuzzer's choices. Mutated bytes alone seldom pass the verifier,
// because shapes and tensor sizes have to change together.
#pragma once

#include "choices.h"
#include "compiler/codegen/assembler.h"

namespace neutronkit::fuzz {

// A few instructions of any opcode on small tensors, with parameters up to the verifier's limits.
Assembly generate_program(Choices& choices);

}  // namespace neutronkit::fuzz
