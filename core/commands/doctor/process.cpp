#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "commands/doctor/checks.h"
#include "snapshot/gpu_state.h"

namespace unpin::doctor {

std::vector<Check> check_process(const Result<Snapshot>& snapshot) {
  if (!snapshot) return {{"interpreter", fail(snapshot.error())}};
  const ProcessInfo& process = snapshot->process;
  std::vector<Check> checks{
      {"interpreter", fmt::format("Python {} in process {}, with {}.", process.python, process.pid,
                                  counted(snapshot->node_count(), "object"))},
      {"runtimes", process.runtimes.empty()
                       ? "No tensor library is imported; large bytes and bytearrays still count."
                       : fmt::format("{}.", fmt::join(process.runtimes, ", "))}};
  for (const std::string& warning : process.warnings) {
    checks.push_back({"capture", fail(warning,
                                      "The findings still hold for what was read; docs/support.md "
                                      "says what is supported.")});
  }
  const GpuState* gpu = snapshot->gpu.get();
  if (gpu != nullptr && !(gpu->boards.empty() && gpu->segments.empty() && gpu->ledger_gap)) {
    checks.push_back({"ledger", gpu->ledger_gap ? Result<std::string>(fail(*gpu->ledger_gap))
                                                : "The process keeps a CUPTI ledger."});
  }
  return checks;
}

}  // namespace unpin::doctor
