#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/finding.h"

// Phrases on native blocks and native stacks, for every format.
namespace unpin {

/// "6 blocks of 4.0 MiB", for the largest few kinds.
std::vector<std::string> describe_blocks(const Finding& finding);

/// "Allocated by make_image in libdetect.so", or who took a leaked count.
std::string heading_of_origin(const Finding& finding);

/// The frames from the native call out to the user's line, the innermost first.
std::vector<std::string> describe_frames(const NativeOrigin& origin);

/// `notes_on`, after the blocks and the stack as paragraphs, for a format that cannot list those.
std::vector<std::string> notes_with_origin(const Finding& finding);

}  // namespace unpin
