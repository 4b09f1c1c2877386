#include "commands/run/track.h"

#include <fmt/format.h>

#include "base/text.h"

namespace unpin {

using namespace std::chrono_literals;

bool supersedes(const Track& later, const Track& earlier) {
  constexpr int kMuchLonger = 3;
  if (later.passes == 0 || !earlier.place.is_chosen() || !later.place.is_chosen())
    return later.passes != 0 && later.place.kind <= earlier.place.kind;
  if (later.is_long_enough() != earlier.is_long_enough()) {
    const bool is_better = later.place.kind < earlier.place.kind;
    return later.is_long_enough()
               ? later.place.kind <= earlier.place.kind || later.time > earlier.time
               : is_better && earlier.time < 1s;
  }
  // The times of very short loops are noise.
  if (later.place.kind == earlier.place.kind)
    return earlier.time < 100ms || 2 * earlier.time <= 3 * later.time;
  return later.place.kind < earlier.place.kind ||
         later.time > std::max<Track::Duration>(kMuchLonger * earlier.time, 1s);
}

Track* main_track(std::list<Track>& tracks) {
  Track* best = nullptr;
  for (Track& track : tracks) {
    if (best == nullptr || supersedes(track, *best)) best = &track;
  }
  return best;
}

std::vector<std::string> doubts_about_tracks(const std::list<Track>& tracks, const Track& chosen,
                                             const Request& request) {
  constexpr uint64_t kLeastWorkAfter = 32U << 20U;
  std::vector<std::string> doubts;
  if (!chosen.place.is_chosen()) return doubts;
  if (chosen.bytes_gained_after >= kLeastWorkAfter) {
    doubts.push_back(fmt::format(
        "Memory grew by {} after the last step, where unpin found none. Give --at or --every.",
        format_bytes(chosen.bytes_gained_after)));
  }
  Request plain = request;
  plain.wants_patches = false;
  Progress quiet;
  bool is_later = false;
  for (const Track& track : tracks) {
    // What grew before the program's work began is its data.
    const bool was_set_up =
        !is_later && (track.place.is_inner ||
                      (chosen.place.kind == StepPlace::Kind::Loop ? 10 * track.time < chosen.time
                                                                  : track.time < 3 * chosen.time));
    is_later |= &track == &chosen;
    if (&track == &chosen || was_set_up || !track.is_long_enough()) continue;
    const StepsReport report = track.recorder.report(plain, false, quiet);
    const auto leak = std::ranges::find_if(report.findings, [](const Finding& finding) {
      return finding.fails_check() && is_leak(finding.growth->trend);
    });
    if (leak == report.findings.end()) continue;
    doubts.push_back(fmt::format("{} grew at {}, which ran {}. To judge that, give --at {}",
                                 holder_of(*leak), track.place.description,
                                 is_later ? "later" : "earlier", printable(track.place.at)));
  }
  return doubts;
}

}  // namespace unpin
