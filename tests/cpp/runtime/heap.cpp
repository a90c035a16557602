// Replaces every form of `new` and `delete`, since a sanitizer's would not forward to the rest.
#include "heap.h"

#include <cstddef>
#include <cstdlib>
#include <new>

namespace neutronkit::test {

thread_local Heap heap;

namespace {

void* try_take(size_t size, std::align_val_t alignment) noexcept {
  const bool fails = heap.fail_after == 0;
  if (heap.fail_after >= 0) --heap.fail_after;
  if (fails) return nullptr;
  void* block = nullptr;
  const auto bytes = static_cast<size_t>(alignment);
  if (posix_memalign(&block, bytes < 16 ? 16 : bytes, size) != 0) return nullptr;
  ++heap.allocations;
  ++heap.live_blocks;
  return block;
}

void* take(size_t size, std::align_val_t alignment) {
  void* const block = try_take(size, alignment);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void give_back(void* block) noexcept {
  heap.live_blocks -= block != nullptr;
  std::free(block);
}

}  // namespace
}  // namespace neutronkit::test

using neutronkit::test::give_back;
using neutronkit::test::take;
using neutronkit::test::try_take;
using std::align_val_t;
using std::nothrow_t;

// clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses)
#define NK_REPLACE(NEW, DELETE) \
  void* operator NEW(size_t size) { return take(size, {}); } \
  void* operator NEW(size_t size, align_val_t alignment) { return take(size, alignment); } \
  void* operator NEW(size_t size, const nothrow_t&) noexcept { return try_take(size, {}); } \
  void* operator NEW(size_t size, align_val_t alignment, const nothrow_t&) noexcept { \
    return try_take(size, alignment); \
  } \
  void operator DELETE(void* block) noexcept { give_back(block); } \
  void operator DELETE(void* block, size_t) noexcept { give_back(block); } \
  void operator DELETE(void* block, align_val_t) noexcept { give_back(block); } \
  void operator DELETE(void* block, size_t, align_val_t) noexcept { give_back(block); }
// NOLINTEND(bugprone-macro-parentheses)
NK_REPLACE(new, delete)
NK_REPLACE(new[], delete[])
// clang-format on
