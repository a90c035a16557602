// Failure as a return value, for code that runs without exceptions or a heap.
#pragma once

#include <cstddef>
#include <cstdint>

namespace neutronkit {

enum class Fault : uint8_t {
  kNone,
  kMalformed,  // Truncated, damaged or inconsistent.
  kForeign,    // Well formed, but made for another driver.
  kVersion,    // Written in a format version that this build does not know.
};

struct [[nodiscard]] Status {
  Fault fault = Fault::kNone;
  const char* message = "";  // A string constant.

  constexpr bool ok() const { return fault == Fault::kNone; }
};

constexpr Status malformed(const char* message) {
  return {Fault::kMalformed, message};
}

// A value, or the reason why there is none. T is cheap to default-construct.
template <class T>
class [[nodiscard]] Result {
 public:
  constexpr Result(const T& value) : value_(value) {}
  constexpr Result(Status failure) : status_(failure) {}

  constexpr bool ok() const { return status_.ok(); }
  constexpr Status status() const { return status_; }
  constexpr const T& value() const { return value_; }

 private:
  T value_{};
  Status status_;
};

// Borrowed bytes.
struct Bytes {
  const uint8_t* data = nullptr;
  size_t size = 0;
};

// Sections, tensors in scratch and staged constants all start on multiples of this.
constexpr uint32_t kAlignment = 16;

template <class T>
constexpr T align_up(T bytes) {
  return (bytes + (kAlignment - 1)) & ~T{kAlignment - 1};
}

}  // namespace neutronkit

// Returns early with the Status of `expression` if that is a failure.
#define NK_CHECK(expression)                             \
  do {                                                   \
    const ::neutronkit::Status nk_status = (expression); \
    if (!nk_status.ok()) return nk_status;               \
  } while (false)

// Declares `name` as the value of a Result, or returns early with its failure.
#define NK_TRY(name, expression)                          \
  const auto name##_result = (expression);                \
  if (!name##_result.ok()) return name##_result.status(); \
  const auto& name = name##_result.value() /* NOLINT(bugprone-macro-parentheses) */
