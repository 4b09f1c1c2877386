#pragma once

#include <sys/types.h>

#include <functional>
#include <vector>

#include "base/process_name.h"

namespace unpin {

struct NamedProcess {
  pid_t pid = 0;
  ProcessName name;
};

/// Those of `root` and its descendants that are wanted, without unpin's own, each under a name that
/// no other has. Ranks come first.
std::vector<NamedProcess> name_tree(pid_t root, const std::function<bool(pid_t)>& is_wanted);

}  // namespace unpin
