#pragma once

#include <map>

#include "patch/patch.h"
#include "snapshot/snapshot.h"

namespace unpin {

/// Reads each of a program's files once, and only if it can be what the program runs.
class SourceFiles {
 public:
  explicit SourceFiles(const ProcessInfo& process) : started_at_ms_(process.started_at_ms) {}

  /// An error's cause says why the file gets no edit.
  const Result<std::shared_ptr<const SourceFile>>& open(const std::string& path);

 private:
  Result<std::shared_ptr<const SourceFile>> read(const std::string& path) const;

  uint64_t started_at_ms_;
  std::map<std::string, Result<std::shared_ptr<const SourceFile>>> files_;
};

}  // namespace unpin
