// Which build of the driver or the delegate this test executable is linked with.
#pragma once

#include <string_view>

namespace neutronkit::test {

bool is_built_with(std::string_view macro);

}  // namespace neutronkit::test
