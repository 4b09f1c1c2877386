#pragma once

#include <span>
#include <string>

#include "report/diagram/picture.h"

namespace unpin {

/// One box for each finding, numbered from `first_number`: its cycle stands out, the edges to cut
/// are marked, and tensors carry their bytes.
std::string to_dot(const Snapshot& snapshot, std::span<const Finding> findings,
                   size_t first_number = 1, std::span<const std::string> warnings = {});

/// The graph alone, with no box and no caption.
std::string to_dot(const Picture& picture);

}  // namespace unpin
