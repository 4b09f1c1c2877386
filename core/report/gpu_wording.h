#pragma once

#include <string>
#include <vector>

#include "analysis/gpu/gpu_report.h"

// Phrases that the GPU's text report and the viewer's panel share.
namespace unpin {

/// "NVIDIA H100 · 79.6 GiB, of which 7.1 GiB is free".
std::string describe_board(const Board& board);

/// The amount, or "unknown".
std::string amount_of(const BreakdownLine& line);

/// For each line, the strokes that tie it to its parent, such as "│  └ ".
std::vector<std::string> tree_strokes(std::span<const BreakdownLine> lines);

/// The pool's shape, and what empty_cache() and gc.collect() would do, as sentences.
std::vector<std::string> remarks_on(const DeviceAccount& account);

/// What a holder's share is of: the device's size or, if that is unknown, its tensors.
uint64_t whole_of(const DeviceAccount& account);
std::string share_of(const DeviceAccount& account, const DeviceHolder& holder);

/// "150 entries in `outputs`, 276.5 MiB each, all with a `grad_fn`".
std::string describe_holder(const DeviceHolder& holder);

/// Its type and the start of its message.
std::string describe_error(const OutOfMemory& error);

/// What to say when a report has no device.
std::string why_no_device(const GpuReport& report);

}  // namespace unpin
