#pragma once

#include <string>

#include "analysis/retention/describe.h"

namespace unpin {

/// A site's file as the file system spells it. A snapshot has only the printable form, in which
/// control characters and bytes that are not UTF-8 are escapes.
std::string path_of(const Location& site);

}  // namespace unpin
