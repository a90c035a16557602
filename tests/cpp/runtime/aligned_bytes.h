// Bytes on a 16-byte boundary in a heap block of exactly their size, so that ASan sees an overrun.
#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <new>
#include <vector>

#include "runtime/format/result.h"

namespace neutronkit::test {

using ByteVector = std::vector<uint8_t>;

constexpr uint8_t kGarbage = 0xA5;

class AlignedBytes {
 public:
  explicit AlignedBytes(size_t size)
      : data_(static_cast<uint8_t*>(::operator new(size, std::align_val_t{kAlignment}))),
        size_(size) {
    std::fill_n(data(), size, kGarbage);
  }
  explicit AlignedBytes(const ByteVector& bytes) : AlignedBytes(bytes.size()) {
    std::copy(bytes.begin(), bytes.end(), data());
  }

  uint8_t* data() const { return data_.get(); }
  size_t size() const { return size_; }
  Bytes view() const { return {data(), size_}; }
  bool holds(const void* pointer, size_t bytes) const {
    const auto offset = reinterpret_cast<uintptr_t>(pointer) - reinterpret_cast<uintptr_t>(data());
    return offset <= size_ && bytes <= size_ - offset;
  }

 private:
  struct Release {
    void operator()(uint8_t* data) const { ::operator delete(data, std::align_val_t{kAlignment}); }
  };
  std::unique_ptr<uint8_t, Release> data_;
  size_t size_;
};

}  // namespace neutronkit::test
