// What the fuzz targets share: their entry point, and reading decisions from the fuzzer's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <iterator>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace neutronkit::fuzz {

inline void require(bool condition, const char* claim) {
  if (condition) return;
  std::fprintf(stderr, "not true: %s\n", claim);
  std::abort();
}

// Once the bytes are used up, every choice is its lowest.
class Choices {
 public:
  Choices(const uint8_t* data, size_t size) : next_(data), end_(data + size) {}

  // From `low` to `high`, both included.
  int32_t between(int32_t low, int32_t high) {
    const uint64_t count = int64_t{high} - low + 1;
    uint64_t value = 0;
    for (uint64_t range = 1; range < count; range <<= 8) value = value << 8 | byte();
    return static_cast<int32_t>(low + static_cast<int64_t>(value % count));
  }
  bool one_in(int32_t count) { return between(1, count) == count; }
  int32_t any() { return between(INT32_MIN, INT32_MAX); }

  // A neighbour of `old`, a value at some edge, or any.
  uint32_t replacement_for(uint32_t old) {
    static constexpr uint32_t kEdges[] = {0,        1U << 7,  1U << 8,  1U << 16, 1U << 23,
                                          1U << 27, 1U << 28, 1U << 30, 1U << 31};
    switch (between(0, 2)) {
      case 0:
        return old + between(-4, 4);
      case 1:
        return kEdges[between(0, std::size(kEdges) - 1)] + between(-16, 16);
      default:
        return any();
    }
  }

 private:
  uint8_t byte() { return next_ != end_ ? *next_++ : 0; }

  const uint8_t* next_;
  const uint8_t* end_;
};

}  // namespace neutronkit::fuzz
