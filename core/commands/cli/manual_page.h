#pragma once

#include <span>
#include <string>

#include "commands/cli/syntax.h"

namespace unpin {

/// unpin(1), in roff.
std::string manual_page(std::span<const VerbSyntax> verbs);

}  // namespace unpin
