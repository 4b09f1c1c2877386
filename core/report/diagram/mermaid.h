#pragma once

#include <string>

#include "report/diagram/picture.h"

namespace unpin {

/// A flowchart in the colours of the other pictures. It has no backtick, so any fence can hold it.
std::string to_mermaid(const Picture& picture);

}  // namespace unpin
