#pragma once

#include <string>
#include <vector>

#include "analysis/retention/describe.h"
#include "base/result.h"

namespace unpin {

struct SourceLine {
  uint32_t number = 0;
  std::string text;  // printable
};

/// A site's line and its neighbours, from a Python file that has not changed since `captured_at`.
/// Only the cause of an error is filled in.
Result<std::vector<SourceLine>> source_around(const Location& site, uint64_t captured_at);

}  // namespace unpin
