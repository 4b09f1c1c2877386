#include "analysis/growth/finding_growth.h"

#include "analysis/diagnosis/native_leaks.h"
#include "analysis/diagnosis/verdict.h"
#include "analysis/growth/bounded_growth.h"
#include "analysis/growth/native_growth.h"

namespace unpin {
namespace {

// A leak that would pass the threshold within this many steps is no longer minor.
constexpr double kHorizon = 100;
constexpr uint64_t kHarmlessOnce = 16;  // times the threshold

/// A search can give a buffer to the wrong native holder in one snapshot, and the first instances
/// may be blamed on another edge than many are. The buffers' own ages fill such dips. They count
/// only if they make the growth even, since a reused address makes a buffer look older than it is.
std::optional<std::vector<Point>> with_dips_filled(std::vector<Point> own,
                                                   std::span<const Point> by_age) {
  const size_t last = own.size() - 1;
  if (last < 2) return std::nullopt;
  // The newest link of a chain is in another finding, so the others joined a step after birth.
  const bool lags =
      by_age[last].value == by_age[last - 1].value && own[last].value > own[last - 1].value;
  for (size_t index = lags ? 1 : 0; index <= last; ++index)
    own[index].value = std::max(own[index].value, by_age[lags ? index - 1 : index].value);
  return rises_evenly(own) ? std::optional(own) : std::nullopt;
}

/// Buffers that only pass to another holder are not given back.
bool ever_frees(std::span<const Point> bytes, std::span<const Step> steps) {
  for (size_t index = 1; index < bytes.size(); ++index) {
    if (bytes[index].value < bytes[index - 1].value && steps[index].freed_bytes != 0) return true;
  }
  return false;
}

/// Whether every buffer that the finding had at an earlier step is still there.
bool keeps_everything(std::span<const Point> bytes, std::span<const Point> by_age) {
  return std::ranges::equal(bytes, by_age, std::less_equal(), &Point::value, &Point::value);
}

/// Free lists in the interpreter keep counts on its own classes, which nothing would free anyway.
bool counts_a_standard_class(const Snapshot& snapshot, const Finding& finding) {
  return finding.kind == Kind::Refcount && !finding.targets.empty() &&
         std::ranges::all_of(finding.targets, [&](NodeId node) {
           return snapshot.shape(node) == Shape::Class &&
                  origin_of(snapshot, node) == Origin::Standard;
         });
}

/// A second holder that comes and goes, such as `best`, moves buffers to another finding and back.
/// All that the first edge holds is then the steadier measure.
uint64_t steadiest_key(const Series& series, const Finding& finding) {
  if (finding.holders.empty()) return key_of(finding);
  const EdgeClass* edge = &finding.holders.front();
  const std::vector<Point> own = series.by_signature().points(key_of(finding), &Tally::bytes);
  const std::vector<Point> all = series.by_signature().points(key_of(*edge), &Tally::bytes);
  const bool has_most =
      own.back().value > own.front().value && all.back().value > all.front().value &&
      2 * (own.back().value - own.front().value) > all.back().value - all.front().value;
  return has_most && is_leak(judge(all).trend) ? key_of(*edge) : key_of(finding);
}

/// The last snapshot is analysed again with its growing objects, and may then group its buffers in
/// another way. The history of a signature is then of other buffers.
bool is_regrouped(const Series& series, const Finding& finding) {
  return finding.kind == Kind::Retained && !finding.targets.empty() &&
         tally_of(series.by_signature().latest(), key_of(finding)).bytes != finding.bytes;
}

Growth growth_by_age(const Series& series, const Finding& finding) {
  const std::vector<Point> bytes = series.bytes_by_age(finding.targets);
  const TrendFit course = judge(bytes);
  // Ages show no release, so a buffer that each step replaces looks like one rise.
  Growth growth{.trend = is_leak(course.trend) ? course.trend : Trend::Flat,
                .bytes = course.per_step,
                .adds_buffers = true,
                .steps_without_release = course.steps_without_release,
                .peak_bytes = course.peak.value,
                .peak_step = course.peak.step};
  for (const Point& point : bytes) growth.history.push_back(point.value);
  return growth;
}

}  // namespace

Growth growth_of(const Series& series, const Finding& finding) {
  if (counts_a_standard_class(series.last(), finding)) return {};
  if (is_regrouped(series, finding)) return growth_by_age(series, finding);
  const uint64_t key = steadiest_key(series, finding);
  const auto points = [&](uint64_t Tally::* amount) {
    return series.by_signature().points(key, amount);
  };
  std::vector<Point> bytes = points(&Tally::bytes);
  TrendFit course = judge(bytes);
  const bool adds_buffers = is_leak(judge(points(&Tally::items)).trend);
  if (course.trend == Trend::EveryStep && !adds_buffers && bytes.size() < kBeyondChance &&
      !rises_evenly(bytes)) {
    course = {Trend::Unsure, 0, course.steps_without_release, course.peak};
  }
  Growth growth{.adds_buffers = adds_buffers};
  if (course.trend != Trend::EveryStep && !finding.targets.empty()) {
    if (auto filled = with_dips_filled(bytes, series.bytes_by_age(finding.targets))) {
      bytes = std::move(*filled);
      course = judge(bytes);
      growth.adds_buffers = true;
    }
  }
  const std::vector<Point> by_age = series.bytes_by_age(finding.targets);
  if (course.trend == Trend::Sawtooth &&
      (!ever_frees(bytes, series.judged_steps()) || keeps_everything(bytes, by_age)))
    course.trend = Trend::Flat;
  // A model's weights move between findings as the calls that use them come and go.
  if (course.trend == Trend::Unsure && by_age.front().value >= bytes.back().value)
    course.trend = Trend::Flat;
  const FixEdge* edge = finding.first_edge();
  growth.has_paused = course.has_paused && edge != nullptr && !edge->edges.bounded &&
                      keeps_everything(bytes, by_age);
  growth.bytes = course.per_step;
  growth.peak_bytes = course.peak.value;
  growth.peak_step = course.peak.step;
  for (const Point& point : bytes) growth.history.push_back(point.value);

  const TrendFit objects = judge(points(&Tally::objects));
  const TrendFit references = judge(points(&Tally::references));
  const TrendFit native =
      judge_native_bytes(finding, points(&Tally::native_bytes), points(&Tally::items));
  for (const TrendFit& other : {objects, references, native}) {
    if (!is_leak(course.trend) && is_leak(other.trend)) course = other;
  }
  growth.trend = course.trend;
  growth.steps_without_release = course.steps_without_release;
  if (!is_leak(growth.trend)) return growth;
  growth.entries = judge(points(&Tally::entries)).per_step;
  growth.objects = objects.per_step;
  growth.object_bytes = judge(points(&Tally::object_bytes)).per_step;
  growth.native_bytes = is_leak(native.trend) ? native.per_step : 0;
  growth.references = references.per_step;
  return growth;
}

void judge_by_growth(const Snapshot& snapshot, const GrowthOptions& options, uint64_t judged_steps,
                     Finding& finding) {
  Growth& growth = *finding.growth;
  const bool is_reachable = finding.kind == Kind::Retained;
  if (is_leak(growth.trend)) finding.is_working_memory = false;
  // A test that asks for no new objects means just that.
  if (is_reachable && is_leak(growth.trend) && options.only == Only::Everything) {
    const uint64_t room = options.host_room.value_or(snapshot.process.spare_bytes);
    if (fills_a_container_that_fits(snapshot, room, finding)) growth.trend = Trend::Filling;
    if (!remedy_for_native_cache(finding.cpp_namespace).empty()) growth.trend = Trend::Filling;
    if (is_state_of_a_call(snapshot, finding)) growth.trend = Trend::EndsWithCall;
  }

  const bool waits = awaits_collector(snapshot, finding);
  const double ahead = is_leak(growth.trend) && !waits ? kHorizon : 0;
  const double weight = std::max(static_cast<double>(growth.peak_bytes) + ahead * growth.bytes,
                                 static_cast<double>(finding.object_bytes + finding.native_bytes) +
                                     ahead * (growth.object_bytes + growth.native_bytes));
  const bool was_plain =
      is_reachable && finding.bytes == 0 && (finding.native_bytes == 0 || finding.objects != 0);
  if (!finding.is_one_of_many &&
      (was_plain || is_leak(growth.trend) || growth.trend == Trend::Sawtooth))
    finding.is_minor = weight < static_cast<double>(options.leaks.min_bytes);
  // What was lost once, as a library was loaded, does no further harm.
  if (finding.is_native() && !rises_repeatedly(growth.trend))
    finding.is_minor |= finding.native_bytes / kHarmlessOnce < options.leaks.min_bytes;
  finding.verdict = verdict_on(snapshot, finding, {judged_steps, options.program_ended});
}

}  // namespace unpin
