#include "growth/verdict.h"

namespace unpin {
namespace {

// A leak that would pass the threshold within this many steps is no longer minor.
constexpr double kHorizon = 100;
// Batches of random sizes ascend this many times in a row less than once in 700 runs.
constexpr size_t kBeyondChance = 6;

/// A search can give a buffer to the wrong native holder in one snapshot, and a first instance may
/// be blamed on another edge than many are. The buffers' own ages fill such dips. They never
/// replace the signature's figures, since a reused address makes a buffer look older than it is.
std::vector<Point> with_dips_filled(std::vector<Point> points, std::span<const Point> by_age) {
  for (size_t index = 0; index < points.size(); ++index)
    points[index].value = std::max(points[index].value, by_age[index].value);
  return points;
}

const FixEdge* first_edge(const Finding& finding) {
  return finding.fixes.empty() || finding.fixes.front().edges.empty()
             ? nullptr
             : &finding.fixes.front().edges.front();
}

/// A KV cache: the frame of a library's call holds it, or each step replaces it by a longer one.
bool ends_with_a_call(const Snapshot& snapshot, const Finding& finding) {
  const auto is_in_frame = [&](const Trace& trace) {
    return trace.from == Trace::From::Root && (snapshot.shape(trace.start) == Shape::Frame ||
                                               snapshot.shape(trace.start) == Shape::Generator);
  };
  const FixEdge* edge = first_edge(finding);
  if (edge == nullptr || finding.traces.empty() ||
      !std::ranges::all_of(finding.traces, is_in_frame))
    return false;
  const bool is_librarys = !edge->evidence.in_user_code &&
                           origin_of(snapshot, finding.traces.front().start) == Origin::Library;
  return is_librarys || (finding.growth->bytes > 0 && !finding.growth->adds_buffers);
}

/// A cache that is keyed by the leaked objects has a limit too, but nobody meant it for them.
bool is_bounded(const Snapshot& snapshot, const Finding& finding) {
  const FixEdge* edge = first_edge(finding);
  if (edge != nullptr && edge->reason == Reason::CacheKey) return false;
  if (edge != nullptr && edge->edges.bounded) return true;
  const auto is_limited = [&](const Hop& hop) { return snapshot.has(hop.from, NodeFlag::Bounded); };
  return (edge == nullptr || !edge->edges.is_entries()) && !finding.traces.empty() &&
         std::ranges::any_of(finding.traces.front().path, is_limited);
}

bool is_log_of_numbers(const Snapshot& snapshot, const Finding& finding) {
  return finding.kind == Kind::Retained && std::ranges::all_of(finding.targets, [&](NodeId node) {
           return snapshot.shape(node) == Shape::Scalar || snapshot.shape(node) == Shape::Integer;
         });
}

}  // namespace

Growth growth_of(const Series& series, const Finding& finding) {
  const auto points = [&](uint64_t Tally::* amount) {
    return series.by_signature().points(key_of(finding), amount);
  };
  std::vector<Point> bytes = points(&Tally::bytes);
  Course course = judge(bytes);
  const bool adds_buffers = is_leak(judge(points(&Tally::items)).trend);
  if (course.trend == Trend::EveryStep && !adds_buffers && bytes.size() < kBeyondChance &&
      !rises_evenly(bytes)) {
    course = {Trend::Unsure, 0, course.steps_without_release, course.peak};
  }
  Growth growth{.adds_buffers = adds_buffers};
  if (course.trend != Trend::EveryStep && !finding.targets.empty()) {
    std::vector<Point> filled = with_dips_filled(bytes, series.bytes_by_age(finding.targets));
    if (const Course mended = judge(filled);
        mended.trend == Trend::EveryStep && rises_evenly(filled)) {
      course = mended;
      bytes = std::move(filled);
      growth.adds_buffers = true;
    }
  }
  growth.bytes = course.per_step;
  growth.peak_bytes = course.peak.value;
  growth.peak_step = course.peak.step;
  for (const Point& point : bytes) growth.history.push_back(point.value);

  const Course objects = judge(points(&Tally::objects));
  const Course references = judge(points(&Tally::references));
  for (const Course& other : {objects, references}) {
    if (!is_leak(course.trend) && is_leak(other.trend)) course = other;
  }
  growth.trend = course.trend;
  growth.steps_without_release = course.steps_without_release;
  if (!is_leak(growth.trend)) return growth;
  growth.entries = judge(points(&Tally::entries)).per_step;
  growth.objects = objects.per_step;
  growth.object_bytes = judge(points(&Tally::object_bytes)).per_step;
  growth.references = references.per_step;
  return growth;
}

void give_verdict(const Snapshot& snapshot, const GrowthOptions& options, uint64_t judged_steps,
                  Finding& finding) {
  Growth& growth = *finding.growth;
  const FixEdge* edge = first_edge(finding);
  const bool is_container = edge != nullptr && edge->reason == Reason::Entries;
  const bool is_reachable = finding.kind == Kind::Retained;
  if (is_reachable && is_leak(growth.trend)) {
    if (is_bounded(snapshot, finding)) growth.trend = Trend::Filling;
    if (options.program_ended && ends_with_a_call(snapshot, finding))
      growth.trend = Trend::EndsWithCall;
  }

  const bool waits = finding.kind == Kind::Cycle && snapshot.process.collector_enabled;
  const double ahead = is_leak(growth.trend) && !waits ? kHorizon : 0;
  const double weight =
      std::max(static_cast<double>(growth.peak_bytes) + ahead * growth.bytes,
               static_cast<double>(finding.object_bytes) + ahead * growth.object_bytes);
  const bool was_plain = is_reachable && finding.bytes == 0;
  if (was_plain || is_leak(growth.trend) || growth.trend == Trend::Sawtooth)
    finding.is_minor = weight < static_cast<double>(options.leaks.min_bytes);
  if (!is_reachable) return;

  if (is_leak(growth.trend)) {
    const bool is_harmless = finding.is_minor && is_log_of_numbers(snapshot, finding);
    finding.verdict = is_harmless ? Verdict::Suspect : Verdict::Leak;
  } else if (growth.trend == Trend::Unsure) {
    finding.verdict = Verdict::Suspect;
  } else if (growth.trend == Trend::EndsWithCall || (is_container && judged_steps > 1)) {
    // The steps have answered what one snapshot could not.
    finding.verdict = Verdict::Held;
  }
}

}  // namespace unpin
