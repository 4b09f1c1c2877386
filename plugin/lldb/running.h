#pragma once

#include <lldb/API/SBDebugger.h>
#include <lldb/API/SBProcess.h>
#include <lldb/API/SBTarget.h>
#include <lldb/API/SBThread.h>

#include <string>

#include "base/progress.h"

// Lets the selected process run during a command, until the agent or something else stops it.
namespace unpin {

/// The agent calls getpriority(kBeacon, step), which does nothing (plugin/python/unpin/_marker.py).
inline constexpr uint32_t kBeacon = 0x756E70;

inline std::string text_of(const char* text) { return text == nullptr ? "" : text; }

/// While it lasts, launching and continuing return when the process has stopped.
class Synchronous {
 public:
  explicit Synchronous(lldb::SBDebugger& debugger)
      : debugger_(debugger), was_async_(debugger.GetAsync()) {
    debugger.SetAsync(false);
  }
  Synchronous(const Synchronous&) = delete;
  Synchronous& operator=(const Synchronous&) = delete;
  ~Synchronous() { debugger_.SetAsync(was_async_); }

 private:
  lldb::SBDebugger& debugger_;
  bool was_async_;
};

/// The breakpoint on the agent's signals, for as long as this lasts.
class Beacon {
 public:
  explicit Beacon(lldb::SBDebugger& debugger);
  Beacon(const Beacon&) = delete;
  Beacon& operator=(const Beacon&) = delete;
  ~Beacon() { target_.BreakpointDelete(id_); }

  bool is_set() const { return id_ != LLDB_INVALID_BREAK_ID; }
  bool stopped(lldb::SBThread& thread) const;

 private:
  lldb::SBTarget target_;
  lldb::break_id_t id_ = LLDB_INVALID_BREAK_ID;
};

bool is_at_breakpoint(lldb::SBThread& thread, lldb::break_id_t id);

/// `name` is "arg1" or "arg2", of a thread that is at the start of a function.
uint32_t argument_of(lldb::SBThread& thread, const char* name);

/// Returns when the process has stopped, and throws Interrupted if Ctrl-C stopped it.
/// Only this thread can continue the process: from LLDB 21, lldb-dap holds the target's lock on it.
lldb::SBError resume(lldb::SBProcess& process, Progress& progress, const char* activity);

std::string describe_stop(lldb::SBThread& thread);

}  // namespace unpin
