#pragma once

#include <lldb/API/SBDebugger.h>

#include "commands/debuggee.h"

namespace unpin {

/// Launches and steps the selected process. Between commands it leaves nothing set, so `continue`
/// and the user's breakpoints work as always.
class Stepper final : public Debuggee {
 public:
  explicit Stepper(const lldb::SBDebugger& debugger) : debugger_(debugger) {}

  uint64_t live_process() override;
  Result<> launch(std::span<const std::string> command, const Agent& agent) override;
  std::vector<std::string> usual_command() override;
  Result<Stop> run_to_next_step(Progress& progress) override;
  Result<std::unique_ptr<Traps>> take_control() override;
  std::unique_ptr<Stepping>& stepping() override;

 private:
  lldb::SBDebugger debugger_;
};

}  // namespace unpin
