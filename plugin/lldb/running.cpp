#include "running.h"

#include <lldb/API/SBBreakpoint.h>
#include <lldb/API/SBCommandInterpreter.h>
#include <lldb/API/SBCommandReturnObject.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBValue.h>

#include <array>
#include <csignal>
#include <future>

#include "base/text.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

// Skipping the prologue has put a breakpoint in the middle of an instruction.
constexpr const char* kSetBreakpoint =
    "breakpoint set --name getpriority --skip-prologue false --language c";

volatile std::sig_atomic_t was_interrupted = 0;

/// While a process runs, LLDB hands Ctrl-C to the reader of its input, which cannot run during a
/// command. So the key is taken from the signal.
class CtrlC {
 public:
  CtrlC() {
    was_interrupted = 0;
    struct sigaction action{};
    action.sa_handler = [](int) { was_interrupted = 1; };
    action.sa_flags = SA_RESTART;
    ::sigaction(SIGINT, &action, &previous_);
  }
  CtrlC(const CtrlC&) = delete;
  CtrlC& operator=(const CtrlC&) = delete;
  ~CtrlC() { ::sigaction(SIGINT, &previous_, nullptr); }

 private:
  struct sigaction previous_{};
};

/// Shows progress until `stopped` is ready. True if it stopped the process for Ctrl-C.
bool watch(lldb::SBProcess& process, const std::future<void>& stopped, Progress& progress,
           const char* activity) try {
  while (stopped.wait_for(20ms) != std::future_status::ready) {
    if (was_interrupted != 0) throw Interrupted();
    progress.at(activity);
  }
  return false;
} catch (const Interrupted&) {
  do {
    process.SendAsyncInterrupt();
  } while (stopped.wait_for(2s) != std::future_status::ready);
  return true;
}

}  // namespace

Beacon::Beacon(lldb::SBDebugger& debugger) : target_(debugger.GetSelectedTarget()) {
  lldb::SBCommandReturnObject result;
  debugger.GetCommandInterpreter().HandleCommand(kSetBreakpoint, result);
  if (result.Succeeded())
    id_ = target_.GetBreakpointAtIndex(target_.GetNumBreakpoints() - 1).GetID();
}

bool Beacon::stopped(lldb::SBThread& thread) const { return is_at_breakpoint(thread, id_); }

bool is_at_breakpoint(lldb::SBThread& thread, lldb::break_id_t id) {
  if (thread.GetStopReason() != lldb::eStopReasonBreakpoint) return false;
  for (uint32_t index = 0; index < thread.GetStopReasonDataCount(); index += 2) {
    if (thread.GetStopReasonDataAtIndex(index) == static_cast<uint64_t>(id)) return true;
  }
  return false;
}

uint32_t argument_of(lldb::SBThread& thread, const char* name) {
  return static_cast<uint32_t>(thread.GetFrameAtIndex(0).FindRegister(name).GetValueAsUnsigned());
}

lldb::SBError resume(lldb::SBProcess& process, Progress& progress, const char* activity) {
  const CtrlC ctrl_c;
  std::promise<void> stop;
  const std::future<void> stopped = stop.get_future();
  std::future<bool> interrupted =
      std::async(std::launch::async, [&] { return watch(process, stopped, progress, activity); });
  const lldb::SBError error = process.Continue();
  stop.set_value();
  if (interrupted.get()) throw Interrupted();
  return error;
}

std::string describe_stop(lldb::SBThread& thread) {
  std::array<char, 256> description{};
  thread.GetStopDescription(description.data(), description.size());
  const std::string function = text_of(thread.GetFrameAtIndex(0).GetFunctionName());
  return printable(description.data() + (function.empty() ? "" : " in " + function));
}

}  // namespace unpin
