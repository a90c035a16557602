#include "compiler/graph/refusal.h"

#include <array>
#include <charconv>

namespace neutronkit {

Piece::Piece(const char* words) : text(words) {}
Piece::Piece(std::string_view words) : text(words) {}
Piece::Piece(const std::string& words) : text(words) {}
Piece::Piece(int64_t number) : text(std::to_string(number)) {}
Piece::Piece(ElementType type) : text(name_of(type)) {}

Piece::Piece(double number) {
  std::array<char, 32> digits{};
  char* const first = digits.data();
  text.assign(
      first,
      std::to_chars(first, first + digits.size(), number, std::chars_format::general, 6).ptr);
}

Piece::Piece(const Dims& dims) : text("[") {
  for (const int64_t size : dims) {
    if (text.size() > 1) text += ", ";
    text += std::to_string(size);
  }
  text += ']';
}

std::string join(std::initializer_list<Piece> pieces) {
  std::string text;
  for (const Piece& piece : pieces) text += piece.text;
  return text;
}

}  // namespace neutronkit
