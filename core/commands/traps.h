#pragma once

#include <string>
#include <vector>

#include "base/ids.h"
#include "base/progress.h"
#include "base/result.h"

namespace unpin {

/// A debugger's control of a process in which the agent traps calls (launch/agent.h). It sets one
/// watchpoint or breakpoint at a time, and leaves nothing set when it is destroyed.
class Traps {
 public:
  struct Frame {
    Address instruction{};
    Address function_start{};  // null if it is not known
    Address image{};           // where its library starts
    std::string function;
    std::string library;  // the name of its file
    std::string source;   // "FILE:LINE", if there is debug information
  };

  struct Event {
    enum class At : uint8_t { Step, BeforeCall, AfterCall, Trap, Exit, Other };
    At at = At::Other;
    uint32_t number = 0;  // before a call, its line; after it, whether it took the watched count
    std::string reason;   // for Other
  };

  virtual ~Traps() = default;

  virtual Result<Event> run(Progress& progress) = 0;

  /// Traps each change of the 32 bits at `count`. False if no hardware watchpoint is to be had.
  virtual bool watch(Address count) = 0;
  virtual bool break_at(Address instruction) = 0;
  virtual void clear() = 0;

  virtual uint32_t read_count(Address count) = 0;
  virtual Frame describe(Address instruction) = 0;
  /// Of the thread that stopped, the innermost first, without the calls that were inlined. It
  /// ends early at the function that starts at `outermost`.
  virtual std::vector<Frame> backtrace(Address outermost) = 0;
};

}  // namespace unpin
