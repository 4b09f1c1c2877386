#include "commands/run/catch_count.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "analysis/queries/finding_names.h"
#include "base/text.h"
#include "commands/debuggee.h"
#include "commands/delivery.h"
#include "commands/run/count_hunt.h"

namespace unpin {
namespace {

bool can_be_caught(const Finding& finding) {
  return finding.lost_references != 0 && finding.origin && !finding.fixes.front().calls.empty();
}

bool is_being_stepped(Debuggee& debuggee) {
  const std::unique_ptr<Stepping>& stepping = debuggee.stepping();
  return stepping != nullptr && !stepping->recorder.is_empty() &&
         stepping->process == debuggee.live_process();
}

Result<const Finding*> finding_to_catch(const std::vector<Finding>& findings,
                                        std::span<const std::string> names) {
  auto found = std::ranges::find_if(findings, can_be_caught);
  if (!names.empty()) {
    found = std::ranges::find(findings, names.front(), &Finding::signature);
    const uint64_t number = number_in(names.front()).value_or(0);
    if (found == findings.end() && number != 0 && number <= findings.size())
      found = findings.begin() + static_cast<ptrdiff_t>(number - 1);
    if (found == findings.end())
      return fail(fmt::format("There is no finding '{}'.", names.front()), "See `unpin steps`.");
    if (found->lost_references == 0) {
      return fail(fmt::format("Finding {} is not a leaked reference count.", names.front()),
                  "Its fix in `unpin steps` says where to look.");
    }
  }
  if (found != findings.end() && can_be_caught(*found)) return &*found;
  return fail("No watched step has shown a call that leaks a reference count.",
              "A step is watched once the counts have risen twice: try `unpin step 3`.");
}

LeakingCall leaking_call_of(const Finding& finding, const NativeOrigin& origin,
                            const ObservedCounts& counts) {
  const auto blamed = std::ranges::find(origin.frames, origin.library,
                                        [](const auto& frame) { return file_name(frame.file); });
  LeakingCall call{.line = finding.fixes.front().calls.front(), .instruction = blamed->instruction};
  if (const auto taker = counts.taker_at({call.line.file, call.line.line}, call.instruction)) {
    call.callee = taker->code;
    call.is_standard = taker->is_standard;
    if (taker->sign != StoreLog::Sign::Returned) call.rank = taker->rank;
  }
  return call;
}

std::string describe_native_frame(const Traps::Frame& frame) {
  std::string text = format_address(frame.instruction) + " ";
  if (!frame.function.empty()) {
    text +=
        fmt::format("{} + {} ", frame.function, raw(frame.instruction) - raw(frame.function_start));
  }
  return fmt::format("{}in {}{}{}", text, frame.library, frame.source.empty() ? "" : ", ",
                     frame.source);
}

std::string summary_of_catch(const Catch& caught, std::string_view type) {
  switch (caught.at) {
    case Catch::At::Take:
      return fmt::format(
          "Stopped just after the instruction that {}takes the leaked reference to the {}. Its "
          "count, "
          "at {}, is now {}.",
          caught.others.empty() ? "" : "most likely ", type, format_address(caught.count),
          caught.value);
    case Catch::At::Birth:
      return fmt::format(
          "Stopped just after the call that makes the {}. It returns the reference that is never "
          "released.",
          type);
    case Catch::At::StartWithoutObject:
      return fmt::format(
          "Stopped at the start of the function that returns the {} with a count too many. There "
          "is "
          "no count to watch before the object is made.",
          type);
    case Catch::At::StartWithoutWatchpoint: break;
  }
  return fmt::format(
      "Stopped at the start of the function that leaks a reference to the {}. LLDB could set no "
      "hardware watchpoint: `watchpoint list` shows those in use, and some virtual machines have "
      "none.",
      type);
}

std::string catch_to_text(const Catch& caught, const std::string& summary,
                          const NativeOrigin& origin) {
  constexpr size_t kWidth = 100, kMostPythonFrames = 6;
  std::string text;
  for (const std::string& line : wrap(summary, kWidth)) text += line + "\n";
  for (const Traps::Frame& frame : caught.frames)
    text += "  " + describe_native_frame(frame) + "\n";
  size_t shown = 0;
  for (const NativeOrigin::Frame& frame : origin.frames) {
    if (frame.instruction == Address::Null && ++shown <= kMostPythonFrames)
      text += fmt::format("  {} at {}:{}\n", frame.function, frame.file, frame.line);
  }
  if (!caught.others.empty())
    text +=
        "A count does not say which reference is released, so it may instead be one taken here:\n";
  for (const Traps::Frame& frame : caught.others)
    text += "  " + describe_native_frame(frame) + "\n";
  return text;
}

std::string catch_to_json(const Catch& caught, const std::string& summary, const Location& line) {
  const auto list = [](std::span<const Traps::Frame> frames) {
    const auto or_null = [](const std::string& text) {
      return text.empty() ? nlohmann::json() : nlohmann::json(text);
    };
    nlohmann::json all = nlohmann::json::array();
    for (const Traps::Frame& frame : frames) {
      all.push_back({{"address", format_address(frame.instruction)},
                     {"function", or_null(frame.function)},
                     {"library", frame.library},
                     {"source", or_null(frame.source)}});
    }
    return all;
  };
  const nlohmann::json json{{"schema", 1},
                            {"summary", summary},
                            {"watched", caught.at == Catch::At::Take},
                            {"frames", list(caught.frames)},
                            {"other_takes", list(caught.others)},
                            {"site", {{"file", line.file}, {"line", line.line}}}};
  return json.dump(2) + "\n";
}

Result<ExitStatus> catch_count_of(const Finding& finding, const NativeOrigin& origin,
                                  const Request& request, Host& host) {
  const Stepping& stepping = *host.debuggee()->stepping();
  const LeakingCall call = leaking_call_of(finding, origin, stepping.watcher.counts());
  const Result<Catch> caught = host.debuggee()->take_control().and_then([&](auto traps) {
    return hunt_count(call, stepping.agent, stepping.watcher.orders(), *traps, host.progress());
  });
  if (!caught) return fail(caught.error());
  const std::string summary = summary_of_catch(
      *caught, class_name(stepping.recorder.series().last(), finding.traces.front().start));
  return deliver(request.json ? catch_to_json(*caught, summary, call.line)
                              : catch_to_text(*caught, summary, origin),
                 request, host);
}

}  // namespace

Result<ExitStatus> run_catch(const Request& request, Host& host) {
  Debuggee* debuggee = host.debuggee();
  if (debuggee == nullptr) {
    return fail("`catch` works in LLDB, which keeps the program stopped.",
                "Start `unpin lldb`, and give `unpin run` and `unpin step 3` there first.");
  }
  if (request.operands.size() > 1)
    return fail("`catch` takes one finding.", "See `unpin help catch`.");
  if (!is_being_stepped(*debuggee)) {
    return fail("No program is being stepped.",
                "Start with `unpin run --at WHERE -- python repro.py`, then `unpin step 3`.");
  }
  const StepsReport report = debuggee->stepping()->recorder.report(request, false, host.progress());
  return check_output(request)
      .and_then([&] { return finding_to_catch(report.findings, request.operands); })
      .and_then([&](const Finding* finding) {
        return catch_count_of(*finding, finding->origin.value_or(NativeOrigin()), request, host);
      });
}

void offer_to_catch(Debuggee& debuggee, std::vector<Finding>& findings) {
  if (!is_being_stepped(debuggee)) return;
  for (Finding& finding : findings) {
    if (!can_be_caught(finding)) continue;
    finding.fixes.front().advice +=
        fmt::format(" To stop where it is taken: unpin catch {}", finding.signature);
  }
}

}  // namespace unpin
