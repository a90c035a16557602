// Padding as a part of other operators.
#pragma once

#include "compiler/graph/composer.h"

namespace neutronkit {

// Gives `x` itself if nothing is added. Refuses negative amounts, and more than a mirror can show.
ValueId append_pad(Composer& c, ValueId x, const op::Pad& pad, const Dims& after);

}  // namespace neutronkit
