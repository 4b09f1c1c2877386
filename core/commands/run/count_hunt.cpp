#include "commands/run/count_hunt.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace unpin {
namespace {

// A leak may skip steps, and each change of a count costs the debugger some milliseconds.
constexpr size_t kMostHuntedSteps = 12, kMostWatchedChanges = 400;
constexpr size_t kMostOtherTakes = 8;

bool has_instruction_of(const std::vector<Traps::Frame>& frames, const Traps::Frame& frame) {
  return std::ranges::count(frames, frame.instruction, &Traps::Frame::instruction) != 0;
}

class CountHunt {
 public:
  CountHunt(const LeakingCall& call, const Agent& agent, const std::string& orders, Traps& traps)
      : call_(call),
        agent_(agent),
        traps_(traps),
        image_(traps.describe(call.instruction).image),
        orders_(fmt::format("{}trap {} {} {} {}\n", orders, call.line.line, raw(call.callee),
                            call.rank.value_or(0), unescape_invisible(call.line.file))) {
    if (!call.rank)
      at_ = call.callee == Address::Null ? Catch::At::Birth : Catch::At::StartWithoutObject;
  }

  Result<Catch> run(Progress& progress) && {
    using At = Traps::Event::At;
    agent_.ask_to_watch(orders_);
    for (size_t steps = 0; steps < kMostHuntedSteps;) {
      const Result<Traps::Event> event = traps_.run(progress);
      if (!event) return fail(event.error());
      switch (event->at) {
        case At::Step:
          if (++steps < kMostHuntedSteps) agent_.ask_to_watch(orders_);
          break;
        case At::BeforeCall:
          if (event->number == call_.line.line) arm();
          break;
        case At::AfterCall: disarm(event->number != 0); break;
        case At::Trap:
          if (std::optional<Catch> caught = examine_trap()) return std::move(*caught);
          break;
        case At::Exit:
          return fail("The program ended before the count was caught, which takes two more calls.",
                      "Give it more steps to make, and start again with `unpin run`.");
        case At::Other:
          return fail(fmt::format("The process stopped before the call: {}.", event->reason),
                      "`unpin catch` starts again from there.");
      }
    }
    return fail(
        fmt::format("In {} steps, no instruction of that call was seen to keep a count.",
                    kMostHuntedSteps),
        fmt::format("Try `breakpoint set --address {}`.", format_address(call_.instruction)));
  }

 private:
  void arm() {
    ledger_ = {};
    count_ = agent_.trapped_count();
    if (at_ == Catch::At::Take) {
      if (count_ == Address::Null) return;
      value_ = traps_.read_count(count_);
      if (traps_.watch(count_)) return;
      at_ = Catch::At::StartWithoutWatchpoint;
    }
    traps_.break_at(call_.instruction);
  }

  void disarm(bool has_taken) {
    traps_.clear();
    if (!has_taken || !sought_.empty()) return;
    const std::vector<CountLedger::Stack> kept = ledger_.unreleased();
    if (kept.empty()) return;
    sought_ = kept.front();
    for (const CountLedger::Stack& other : ledger_.takes()) {
      // Without optimisation, every take is in one function, and only its callers differ.
      const auto own = std::ranges::find_if(
          other, [&](const Traps::Frame& frame) { return !has_instruction_of(sought_, frame); });
      if (own != other.end() && others_.size() < kMostOtherTakes &&
          !has_instruction_of(others_, *own))
        others_.push_back(*own);
    }
  }

  /// The interpreter's code is everywhere on a stack, so only the callee itself counts then.
  bool is_of_callee(const Traps::Frame& frame) const {
    return call_.is_standard ? frame.function_start == call_.callee : frame.image == image_;
  }

  std::optional<Catch> examine_trap() {
    const auto is_own = [&](const Traps::Frame& frame) { return is_of_callee(frame); };
    const uint32_t before = value_;
    if (at_ == Catch::At::Take) value_ = traps_.read_count(count_);
    if (at_ == Catch::At::Take && value_ == before) return std::nullopt;
    std::vector<Traps::Frame> frames = traps_.backtrace(call_.callee);
    const auto outermost = std::find_if(frames.rbegin(), frames.rend(), is_own);
    if (at_ != Catch::At::Take) {
      frames.erase(outermost == frames.rend() ? frames.end() : outermost.base(), frames.end());
      return Catch{at_, std::move(frames)};
    }
    if (outermost == frames.rend()) return std::nullopt;
    frames.erase(outermost.base(), frames.end());
    CountLedger::Stack own(std::ranges::find_if(frames, is_own), frames.end());
    if (value_ > before && is_same_path(own, sought_))
      return Catch{at_, std::move(frames), std::move(others_), count_, value_};
    if (!sought_.empty()) return std::nullopt;
    if (value_ > before) {
      ledger_.take(std::move(own));
    } else {
      ledger_.release(own);
    }
    if (ledger_.changes() >= kMostWatchedChanges) traps_.clear();
    return std::nullopt;
  }

  const LeakingCall& call_;
  const Agent& agent_;
  Traps& traps_;
  Address image_;
  std::string orders_;
  Catch::At at_ = Catch::At::Take;
  Address count_{};
  uint32_t value_ = 0;
  CountLedger ledger_;
  CountLedger::Stack sought_;  // empty until a whole call has been seen
  std::vector<Traps::Frame> others_;
};

}  // namespace

Result<Catch> hunt_count(const LeakingCall& call, const Agent& agent, const std::string& orders,
                         Traps& traps, Progress& progress) try {
  return CountHunt(call, agent, orders, traps).run(progress);
} catch (const Interrupted&) {
  return fail("Interrupted before the call.", "`unpin catch` starts again from there.");
}

}  // namespace unpin
