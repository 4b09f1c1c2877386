#include "stepper.h"

#include <fmt/format.h>
#include <lldb/API/SBEnvironment.h>
#include <lldb/API/SBLaunchInfo.h>
#include <lldb/API/SBProcess.h>
#include <lldb/API/SBStringList.h>
#include <lldb/API/SBTarget.h>
#include <lldb/API/SBThread.h>

#include <array>
#include <map>

#include "base/child_process.h"
#include "base/file.h"
#include "running.h"
#include "watchpoints.h"

namespace unpin {
namespace {

/// Nothing if the process should just go on.
std::optional<Debuggee::Stop> examine(lldb::SBProcess& process, const Beacon& beacon) {
  using At = Debuggee::Stop::At;
  std::optional<Debuggee::Stop> stop;
  bool is_explained = false;
  for (uint32_t index = 0; index < process.GetNumThreads(); ++index) {
    lldb::SBThread thread = process.GetThreadAtIndex(index);
    const lldb::StopReason reason = thread.GetStopReason();
    if (reason == lldb::eStopReasonNone || reason == lldb::eStopReasonInvalid) continue;
    is_explained = true;
    if (beacon.stopped(thread)) {
      const uint32_t kind = argument_of(thread, "arg1");
      if (kind != kBeacon && kind != sampler::kPeakBeacon) continue;
      process.SetSelectedThread(thread);
      return Debuggee::Stop{.at = kind == kBeacon ? At::Step : At::Allocation,
                            .step = argument_of(thread, "arg2")};
    }
    if (reason != lldb::eStopReasonExec && !stop) {
      process.SetSelectedThread(thread);
      stop = {.at = At::Other, .reason = describe_stop(thread)};
    }
  }
  return is_explained ? stop : Debuggee::Stop{.at = At::Other, .reason = "it was interrupted"};
}

/// LLDB starts only binaries, so a script, such as a pyenv shim, goes through `env`.
Result<std::vector<std::string>> as_binary(std::span<const std::string> command) {
  std::vector<std::string> words(command.begin(), command.end());
  words[0] = words[0].find('/') == std::string::npos ? find_program(words[0]).value_or("")
                                                     : expand_home(words[0]);
  std::string start;
  if (!File::open_for_reading(words[0]).read_into(start, 4) || start.empty()) {
    return fail(fmt::format("Cannot find the program '{}'.", command[0]),
                "Give the interpreter first, as in `-- python3 repro.py`.");
  }
  if (!start.starts_with("\x7f"
                         "ELF"))
    words.insert(words.begin(), "/usr/bin/env");
  return words;
}

std::string program_of(lldb::SBTarget& target) {
  std::array<char, 4096> path{};
  target.GetExecutable().GetPath(path.data(), path.size());
  return path.data();
}

}  // namespace

uint64_t Stepper::live_process() {
  lldb::SBProcess process = debugger_.GetSelectedTarget().GetProcess();
  const lldb::StateType state = process.GetState();
  const bool is_gone = !process.IsValid() || state == lldb::eStateExited ||
                       state == lldb::eStateDetached || state == lldb::eStateConnected;
  return is_gone ? 0 : process.GetUniqueID();
}

std::vector<std::string> Stepper::usual_command() {
  lldb::SBTarget target = debugger_.GetSelectedTarget();
  if (program_of(target).empty()) return {};
  std::vector<std::string> words{program_of(target)};
  lldb::SBLaunchInfo usual = target.GetLaunchInfo();
  for (uint32_t index = 0; index < usual.GetNumArguments(); ++index)
    words.push_back(text_of(usual.GetArgumentAtIndex(index)));
  return words;
}

Result<> Stepper::launch(std::span<const std::string> command, const Agent& agent) {
  lldb::SBTarget target = debugger_.GetSelectedTarget();
  std::vector<std::string> words;
  if (!command.empty()) {
    Result<std::vector<std::string>> binary = as_binary(command);
    if (!binary) return fail(binary.error());
    words = std::move(*binary);
    // The selected target has the user's breakpoints.
    if (program_of(target) != words[0]) target = debugger_.CreateTarget(words[0].c_str());
    debugger_.SetSelectedTarget(target);
  }
  if (program_of(target).empty()) {
    return fail("LLDB has no program to start.",
                "Give one: unpin run --at WHERE -- python repro.py");
  }
  lldb::SBLaunchInfo usual = target.GetLaunchInfo();
  if (command.empty()) words = usual_command();
  if (Result<> fit = check_python_options(words); !fit) return fit;

  Environment environment;
  lldb::SBStringList entries = target.GetEnvironment().GetEntries();
  for (uint32_t index = 0; index < entries.GetSize(); ++index)
    environment.emplace_back(entries.GetStringAtIndex(index));
  agent.enter(environment);
  const auto pointers_to = [](std::span<const std::string> texts) {
    std::vector<const char*> pointers(texts.size() + 1);
    std::ranges::transform(texts, pointers.begin(), &std::string::c_str);
    return pointers;
  };
  lldb::SBLaunchInfo info = usual;
  info.SetArguments(pointers_to(std::span(words).subspan(1)).data(), false);
  info.SetEnvironmentEntries(pointers_to(environment).data(), false);
  // Containers forbid turning ASLR off.
  info.SetLaunchFlags((usual.GetLaunchFlags() | lldb::eLaunchFlagStopAtEntry) &
                      ~static_cast<uint32_t>(lldb::eLaunchFlagDisableASLR));
  const Synchronous synchronous(debugger_);
  lldb::SBError error;
  target.Launch(info, error);
  if (error.Success()) return {};
  return fail(fmt::format("LLDB cannot start {}: {}.", words[0], text_of(error.GetCString())),
              "See whether `process launch` can; or use `unpin run` in a shell.");
}

Result<Debuggee::Stop> Stepper::run_to_next_step(Progress& progress) {
  lldb::SBProcess process = debugger_.GetSelectedTarget().GetProcess();
  if (process.GetState() != lldb::eStateStopped)
    return fail("The process is not stopped.", "Stop it with `process interrupt`, then try again.");
  const Synchronous synchronous(debugger_);
  const Beacon beacon(debugger_);
  if (!beacon.is_set())
    return fail("LLDB cannot set the breakpoint for steps.", "Use `unpin run` in a shell.");
  while (true) {
    const lldb::SBError error = resume(process, progress, "running to the next step");
    if (process.GetState() == lldb::eStateExited)
      return Stop{.at = Stop::At::Exit, .status = process.GetExitStatus()};
    if (error.Fail()) {
      return fail(fmt::format("LLDB cannot continue the process: {}.", text_of(error.GetCString())),
                  "Steps need a live process, not a core file.");
    }
    if (std::optional<Stop> stop = examine(process, beacon)) return *stop;
  }
}

Result<std::unique_ptr<Traps>> Stepper::take_control() { return traps_in(debugger_); }

std::unique_ptr<Stepping>& Stepper::stepping() {
  static std::map<lldb::user_id_t, std::unique_ptr<Stepping>> by_debugger;
  return by_debugger[debugger_.GetID()];
}

}  // namespace unpin
