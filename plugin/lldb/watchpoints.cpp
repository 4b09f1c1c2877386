#include "watchpoints.h"

#include <fmt/format.h>
#include <lldb/API/SBAddress.h>
#include <lldb/API/SBBreakpoint.h>
#include <lldb/API/SBFrame.h>
#include <lldb/API/SBLineEntry.h>
#include <lldb/API/SBModule.h>
#include <lldb/API/SBSymbol.h>
#include <lldb/API/SBWatchpoint.h>

#include <optional>

#include "base/text.h"
#include "running.h"

namespace unpin {
namespace {

// plugin/python/unpin/_count_log.py sends these.
constexpr uint32_t kBeforeCall = kBeacon + 1, kAfterCall = kBeacon + 2;
constexpr uint32_t kDeepestBacktrace = 48;

class DebuggerTraps final : public Traps {
 public:
  explicit DebuggerTraps(lldb::SBDebugger& debugger)
      : target_(debugger.GetSelectedTarget()),
        process_(target_.GetProcess()),
        synchronous_(debugger),
        beacon_(debugger) {}
  DebuggerTraps(const DebuggerTraps&) = delete;
  DebuggerTraps& operator=(const DebuggerTraps&) = delete;
  ~DebuggerTraps() override { clear(); }

  bool is_ready() const { return beacon_.is_set(); }

  Result<Event> run(Progress& progress) override {
    while (true) {
      const lldb::SBError error = resume(process_, progress, "running to the call");
      if (process_.GetState() == lldb::eStateExited) return Event{.at = Event::At::Exit};
      if (error.Fail()) {
        return fail(
            fmt::format("LLDB cannot continue the process: {}.", text_of(error.GetCString())),
            "See whether `continue` can.");
      }
      if (std::optional<Event> event = what_stopped_it()) return *event;
    }
  }

  bool watch(Address count) override {
    clear();
    lldb::SBError error;
    lldb::SBWatchpoint set = target_.WatchAddress(raw(count), sizeof(uint32_t), false, true, error);
    if (set.IsValid()) watchpoint_ = set.GetID();
    return set.IsValid() && error.Success();
  }

  bool break_at(Address instruction) override {
    clear();
    const lldb::SBBreakpoint set = target_.BreakpointCreateByAddress(raw(instruction));
    breakpoint_ = set.GetID();
    return set.IsValid();
  }

  void clear() override {
    if (watchpoint_) target_.DeleteWatchpoint(*std::exchange(watchpoint_, std::nullopt));
    if (breakpoint_) target_.BreakpointDelete(*std::exchange(breakpoint_, std::nullopt));
  }

  uint32_t read_count(Address count) override {
    lldb::SBError error;
    return process_.ReadUnsignedFromMemory(raw(count), sizeof(uint32_t), error);
  }

  Frame describe(Address instruction) override {
    lldb::SBAddress address = target_.ResolveLoadAddress(raw(instruction));
    return frame_of(instruction, address.GetModule(), address.GetSymbol(), address.GetLineEntry());
  }

  std::vector<Frame> backtrace(Address outermost) override {
    std::vector<Frame> frames;
    lldb::SBThread thread = process_.GetSelectedThread();
    for (uint32_t index = 0; index < kDeepestBacktrace; ++index) {
      lldb::SBFrame frame = thread.GetFrameAtIndex(index);
      if (!frame.IsValid()) break;
      if (frame.IsInlined()) continue;
      frames.push_back(frame_of(Address{frame.GetPC()}, frame.GetModule(), frame.GetSymbol(),
                                frame.GetLineEntry()));
      if (outermost != Address::Null && frames.back().function_start == outermost) break;
    }
    return frames;
  }

 private:
  Frame frame_of(Address instruction, const lldb::SBModule& module, lldb::SBSymbol symbol,
                 const lldb::SBLineEntry& line) {
    Frame frame{.instruction = instruction,
                .image = Address{module.GetObjectFileHeaderAddress().GetLoadAddress(target_)},
                .library = printable(text_of(module.GetFileSpec().GetFilename()))};
    if (symbol.IsValid()) {
      frame.function_start = Address{symbol.GetStartAddress().GetLoadAddress(target_)};
      // LLDB makes up a name for a function of a stripped file.
      if (!symbol.IsSynthetic()) frame.function = printable(text_of(symbol.GetName()));
    }
    if (line.IsValid() && line.GetLine() != 0) {
      frame.source = printable(
          fmt::format("{}:{}", text_of(line.GetFileSpec().GetFilename()), line.GetLine()));
    }
    return frame;
  }

  std::optional<Event> event_of(lldb::SBThread& thread) const {
    if (beacon_.stopped(thread)) {
      const uint32_t number = argument_of(thread, "arg2");
      switch (argument_of(thread, "arg1")) {
        case kBeacon: return Event{Event::At::Step, number};
        case kBeforeCall: return Event{Event::At::BeforeCall, number};
        case kAfterCall: return Event{Event::At::AfterCall, number};
        default: return std::nullopt;
      }
    }
    const bool is_watched =
        watchpoint_ && thread.GetStopReason() == lldb::eStopReasonWatchpoint &&
        thread.GetStopReasonDataAtIndex(0) == static_cast<uint64_t>(*watchpoint_);
    if (is_watched || (breakpoint_ && is_at_breakpoint(thread, *breakpoint_)))
      return Event{.at = Event::At::Trap};
    return Event{.at = Event::At::Other, .reason = describe_stop(thread)};
  }

  /// Nothing if the process should just go on.
  std::optional<Event> what_stopped_it() {
    bool is_explained = false;
    for (uint32_t index = 0; index < process_.GetNumThreads(); ++index) {
      lldb::SBThread thread = process_.GetThreadAtIndex(index);
      const lldb::StopReason reason = thread.GetStopReason();
      if (reason == lldb::eStopReasonNone || reason == lldb::eStopReasonInvalid) continue;
      is_explained = true;
      if (std::optional<Event> event = event_of(thread)) {
        process_.SetSelectedThread(thread);
        return event;
      }
    }
    if (is_explained) return std::nullopt;
    return Event{.at = Event::At::Other, .reason = "it was interrupted"};
  }

  lldb::SBTarget target_;
  lldb::SBProcess process_;
  Synchronous synchronous_;
  Beacon beacon_;
  std::optional<lldb::watch_id_t> watchpoint_;
  std::optional<lldb::break_id_t> breakpoint_;
};

}  // namespace

Result<std::unique_ptr<Traps>> traps_in(lldb::SBDebugger& debugger) {
  if (debugger.GetSelectedTarget().GetProcess().GetState() != lldb::eStateStopped)
    return fail("The process is not stopped.", "Stop it with `process interrupt`, then try again.");
  auto traps = std::make_unique<DebuggerTraps>(debugger);
  if (!traps->is_ready())
    return fail("LLDB cannot set the breakpoint for steps.", "Use `unpin run` in a shell.");
  return traps;
}

}  // namespace unpin
