#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/progress.h"
#include "capture/target/target.h"
#include "snapshot/snapshot.h"

// Each check says what it found, or what is wrong and the remedy. None changes anything.
namespace unpin::doctor {

struct Check {
  std::string name;
  Result<std::string> outcome;
};

/// What decides whether this process may attach to others.
struct TracingRights {
  uint64_t yama_scope = 0;
  bool has_capability = false;
  bool calls_are_filtered = false;

  static TracingRights ours();
};

Result<std::string> check_tracing(const TracingRights& rights);
/// `lldb` on the PATH, or else the newest `lldb-N`.
std::optional<std::string> find_lldb();
/// Loads `plugin` in the LLDB that is on the PATH.
Result<std::string> check_lldb(const std::string& plugin, Progress& progress);
Result<std::string> check_graphviz(Progress& progress);
Result<std::string> check_display();
Result<std::string> check_cupti(const std::string& agent);
Result<std::string> check_nvml();

/// From a capture of the process, or from why there is none.
std::vector<Check> check_process(const Result<Snapshot>& snapshot);

std::string to_text(const std::vector<Check>& checks);
std::string to_json(const std::vector<Check>& checks);

}  // namespace unpin::doctor
