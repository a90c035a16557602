#include "switches.h"

namespace neutronkit::test {

bool is_built_with(std::string_view macro) {
  return macro == TESTED_SWITCH;
}

}  // namespace neutronkit::test
