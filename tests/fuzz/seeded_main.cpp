// Takes libFuzzer's place in ordinary builds: feeds a target the same random inputs every time.
// Usage: TARGET RUNS
#include <random>
#include <vector>

#include "choices.h"

int main(int argc, char** argv) {
  const unsigned long runs = argc == 2 ? std::strtoul(argv[1], nullptr, 10) : 0;
  neutronkit::fuzz::require(runs > 0, "the argument is a number of runs");
  for (unsigned long seed = 0; seed < runs; ++seed) {
    std::minstd_rand random(seed + 1);
    std::vector<uint8_t> input(seed % 512);
    for (uint8_t& byte : input) byte = random() >> 12;
    LLVMFuzzerTestOneInput(input.data(), input.size());
  }
}
