#pragma once

#include <string>

#include "analysis/diagnosis/leaks.h"
#include "analysis/queries/buffer_list.h"
#include "analysis/queries/what_if.h"
#include "analysis/queries/why.h"

// Programs depend on these fields: add freely, but never rename or remove (docs/json.md).
namespace unpin {

std::string to_json(const Snapshot& snapshot, const LeakReport& report);
std::string to_json(const Snapshot& snapshot, const BufferList& list);
std::string to_json(const Snapshot& snapshot, const WhyReport& report);
std::string to_json(const Snapshot& snapshot, const WhatIfReport& report);

/// The receipt of a verb that wrote a file.
std::string written_to_json(const Snapshot& snapshot, const std::string& path, uint64_t file_bytes);

}  // namespace unpin
