#pragma once

#include <string_view>

namespace unpin {
struct Snapshot;
}

// Each takes any bytes and returns whether they were accepted. A fault ends the program.
namespace unpin::fuzz {

/// A .unpin file, apart from its size and checksum, which are put right.
bool snapshot(std::string_view input);

/// A core file or a minidump, and also a library's file.
bool dump(std::string_view input);

/// A list of words to overwrite in the core that $UNPIN_FUZZ_CORE names.
bool heap(std::string_view input);

/// Runs every analysis and every format.
void report_on(const Snapshot& snapshot);

}  // namespace unpin::fuzz
