#include <fmt/format.h>

#include "analysis/diagnosis/native_leaks.h"
#include "analysis/fixes/wording.h"
#include "snapshot/host_state.h"

namespace unpin::advice {

std::string free_blocks(const Snapshot& snapshot, const Finding& finding) {
  if (!finding.origin) {
    return snapshot.host->totals.front().was_sampled != 0
               ? "Native code allocated these blocks and lost the pointers. None of them was "
                 "sampled, so run more steps to see where."
               : "Native code allocated these blocks and lost the pointers, so they are never "
                 "freed. For the library, the function and the Python line, start the program as "
                 "`unpin run --at WHERE -- python ...`, which samples allocations.";
  }
  if (const std::string_view remedy = remedy_for_native_cache(finding.cpp_namespace);
      !remedy.empty() && finding.kind != Kind::Refcount)
    return std::string(remedy);
  const NativeOrigin& origin = *finding.origin;
  const std::string place = origin.function.empty()
                                ? origin.library
                                : fmt::format("{} in {}", origin.function, origin.library);
  if (finding.kind != Kind::Refcount) {
    return fmt::format(
        "{} allocates these blocks, and native code keeps them. Look for that library's call to "
        "close, free or clear what it made, or for a limit on its cache.",
        place);
  }
  return fmt::format(
      "{} allocates these blocks, and nothing calls {} on them. If its interface leaves that to "
      "the "
      "caller, add the call. If not, the bug is in native code: try another release, or do this "
      "work in a process that you restart from time to time.",
      place, finding.blocks.front().is_mapped ? "munmap()" : "free()");
}

}  // namespace unpin::advice
