#pragma once

#include <string>
#include <string_view>

#include "base/progress.h"
#include "base/result.h"
#include "snapshot/snapshot.h"

// The .unpin file; docs/file-format.md is its specification.
namespace unpin {

std::string encode_snapshot(const Snapshot& snapshot, Progress& progress);

/// `name` is for messages. The result has been validated.
Result<Snapshot> decode_snapshot(std::string_view file, std::string_view name, Progress& progress);

/// Returns the size of the file.
Result<uint64_t> save_snapshot(const Snapshot& snapshot, const std::string& path,
                               Progress& progress);
Result<Snapshot> load_snapshot(const std::string& path, Progress& progress);

/// All that a file would have of it, for comparing two.
std::vector<char> stored_bytes_of(const GpuState& gpu);

}  // namespace unpin
