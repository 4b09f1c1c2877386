#include "analysis/growth/series.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnose.h"
#include "analysis/diagnosis/holder_names.h"
#include "analysis/retention/generated_names.h"
#include "base/parallel.h"

namespace unpin {
namespace {

constexpr size_t kMostChanges = 6;

int64_t difference(uint64_t now, uint64_t before) { return static_cast<int64_t>(now - before); }

Change change_of(std::string label, const Tally& now, const Tally& before) {
  // Sampling, and the search for holders, move a little between findings at every step.
  constexpr int64_t kLeastNativeChange = 512 << 10;
  const int64_t native = difference(now.native_bytes, before.native_bytes);
  return {.label = std::move(label),
          .bytes = difference(now.bytes, before.bytes),
          .entries = difference(now.entries, before.entries),
          .objects = difference(now.objects, before.objects),
          .native_bytes = std::abs(native) < kLeastNativeChange ? 0 : native};
}

void keep_largest(std::vector<Change>& changes) {
  std::ranges::sort(changes, {}, [](const Change& change) {
    return std::tuple(-std::abs(change.bytes) - std::abs(change.native_bytes),
                      -std::abs(change.entries), -std::abs(change.objects),
                      std::string_view(change.label));
  });
  changes.resize(std::min(changes.size(), kMostChanges));
  changes.shrink_to_fit();
}

void remember_stores(const Finding& finding, Hindsight& hindsight) {
  for (const Fix& fix : finding.fixes) {
    for (const FixEdge& edge : fix.edges) {
      if (edge.observation) hindsight.observations[edge.edges.identity] = *edge.observation;
    }
  }
}

}  // namespace

uint64_t key_of(const Finding& finding) { return std::stoull(finding.signature, nullptr, 16); }

uint64_t key_of(const EdgeClass& edges) {
  constexpr uint64_t kNoSignature = uint64_t{1} << 63U;
  // A mapping's keys and its entries are one holder.
  const std::string_view holder = edges.is_entries() ? edges.container.identity : edges.identity;
  return std::hash<std::string>()(without_addresses(holder)) | kNoSignature;
}

std::string holder_of(const Finding& finding) {
  if (finding.is_native())
    return finding.origin ? "native blocks from " + finding.origin->stem() : "leaked native blocks";
  if (finding.kind == Kind::Refcount) return "a leaked reference count";
  if (finding.fixes.empty()) {
    if (finding.kind != Kind::Retained) return "a dead cycle";
    return finding.rest == HolderGroup::Rest::Native ? "native code" : "Python's own internals";
  }
  std::vector<std::string_view> labels;
  for (const FixEdge& edge : finding.fixes.front().edges) labels.emplace_back(edge.edges.label);
  return fmt::format("{}", fmt::join(labels, " and "));
}

uint64_t Step::bytes_on(std::string_view device) const {
  const auto found = std::ranges::find(devices, device, &Device::name);
  return found == devices.end() ? 0 : found->bytes;
}

StepAnalysis::StepAnalysis(std::shared_ptr<const Snapshot> snapshot, Progress& progress)
    : snapshot(std::move(snapshot)) {
  const auto find_holders = [&] {
    RetentionGraph retention(*this->snapshot, progress);
    report = diagnose(retention, {.all = true, .merges = false});
    ages.emplace(retention.snapshot(), retention.as_captured().region);
    gpu = account_for_gpus(retention, 0);
  };
  const auto count = [&](Progress& own) {
    census.emplace(*this->snapshot, Counting(*this->snapshot).rooting, own);
  };
  side_by_side(progress, find_holders, count, "counting objects");
}

void Series::set_baseline(const Snapshot& snapshot) {
  baseline_ = steps_.size();
  host_at_baseline_ = snapshot.host;
  gpu_at_baseline_ = gpu_;
}

void Series::repeat(Step step) {
  if (step.is_warmup) set_baseline(*last_);
  step.is_repeat = true;
  step.objects = steps_.back().objects;
  step.devices = steps_.back().devices;
  hindsight_.ages.repeat(step.is_warmup);
  add_tallies(step.number, by_signature_.latest(), step.is_warmup);
  by_place_.add_changes(step.number, {}, step.is_warmup);
  steps_.push_back(std::move(step));
}

void Series::add(StepAnalysis analysis, Step step) {
  auto& [snapshot, report, census, gpu, ages] = analysis;
  gpu_ = std::move(gpu);

  const bool is_baseline = steps_.empty() || step.is_warmup;
  if (is_baseline) set_baseline(*snapshot);
  if (last_ != nullptr) compare_processes(snapshot->process);
  step.captured_at = snapshot->process.captured_at;
  step.resident_bytes = snapshot->process.resident_bytes;
  step.is_watched = !snapshot->stores.empty() && last_ != nullptr && last_->stores.empty();
  step.objects = snapshot->node_count();
  for (const DeviceSummary& device : report.devices) {
    step.devices.push_back({std::string(snapshot->strings[device.total.device]), device.total.bytes,
                            device.total.buffers});
  }
  hindsight_.ages.add(*ages, is_baseline);
  add_findings(std::move(report.findings), step, is_baseline);
  add_census(std::move(census).value(), *snapshot, step, is_baseline);
  keep_largest(step.changes);
  note_births(*snapshot, step);
  steps_.push_back(std::move(step));
  last_ = std::move(snapshot);
}

void Series::add_findings(std::vector<Finding> findings, Step& step, bool is_baseline) {
  History::Tallies tallies;
  for (Finding& finding : findings) {
    const Tally tally{.bytes = finding.bytes,
                      .items = finding.targets.size(),
                      .entries = finding.instances,
                      .objects = finding.objects,
                      .object_bytes = finding.object_bytes,
                      .references = finding.lost_references,
                      .native_bytes = finding.native_bytes};
    tallies[key_of(finding)] += tally;
    for (const EdgeClass& edges : finding.holders) tallies[key_of(edges)] += tally;
    remember_stores(finding, hindsight_);
    Finding& peak = peaks_[key_of(finding)];
    if (!peak.signature.empty() && peak.bytes >= finding.bytes) continue;
    peak = {.signature = finding.signature,
            .kind = finding.kind,
            .verdict = finding.verdict,
            .rest = finding.rest,
            .bytes = finding.bytes,
            .fixes = std::move(finding.fixes),
            .former_signatures = std::move(finding.former_signatures),
            .former_fixes = std::move(finding.former_fixes),
            .holders = std::move(finding.holders),
            .confidence = finding.confidence,
            .evidence = std::move(finding.evidence),
            .blocks = std::move(finding.blocks),
            .origin = std::move(finding.origin)};
  }
  for (const auto& [key, peak] : peaks_) {
    Change change =
        change_of(holder_of(peak), tally_of(tallies, key), tally_of(by_signature_.latest(), key));
    if (steps_.empty() || (!change.is_of_payload() && change.objects == 0)) continue;
    change.signature = peak.signature;
    change.brief_label = brief_holder_of(peak);
    if (!peak.fixes.empty()) {
      for (const FixEdge& edge : peak.fixes.front().edges)
        std::ranges::copy(edge.containers, std::back_inserter(change.containers));
    }
    step.changes.push_back(std::move(change));
  }
  add_tallies(step.number, std::move(tallies), is_baseline);
}

void Series::add_tallies(uint64_t step, History::Tallies tallies, bool is_baseline) {
  if (is_baseline)
    std::erase_if(peaks_, [&](const auto& peak) { return !tallies.contains(peak.first); });
  by_signature_.add(step, std::move(tallies), is_baseline);
}

/// Lists the containers whose length changed. New objects need no line, as they are in one of
/// those.
void Series::add_census(Census census, const Snapshot& snapshot, Step& step, bool is_baseline) {
  const std::vector<Census::Difference> differences =
      census_ ? census.differences_from(*census_) : std::vector<Census::Difference>();
  census_ = std::move(census);
  const std::vector<Change> of_buffers = step.changes;
  std::vector<History::Update> updates;
  for (const auto& [key, id, before] : differences) {
    updates.push_back({key, before, id == PlaceId::None ? Tally() : census_->places()[id].tally});
    if (id == PlaceId::None) continue;
    const Place& place = census_->places()[id];
    const Shape shape = snapshot.shape(place.sample);
    if (before.items != place.tally.items || before.entries == place.tally.entries ||
        shape == Shape::Native || shape == Shape::Code || shape == Shape::Tuple)
      continue;
    const std::string name = census_->name_of(snapshot, id);
    const auto is_in_it = [&](const Change& known) {
      return std::ranges::find(known.containers, name) != known.containers.end();
    };
    if (std::ranges::none_of(of_buffers, is_in_it))
      step.changes.push_back(
          {.label = name, .entries = difference(place.tally.entries, before.entries)});
  }
  by_place_.add_changes(step.number, updates, is_baseline);
}

void Series::note_births(const Snapshot& snapshot, Step& step) {
  absl::flat_hash_map<BufferKey, size_t> born(snapshot.buffers.size());
  for (const Buffer& buffer : snapshot.buffers) {
    const BufferKey key{snapshot.address[buffer.node], buffer.data, buffer.bytes};
    const auto known = born_.find(key);
    born.emplace(key, known == born_.end() ? steps_.size() : known->second);
  }
  for (const auto& [key, birth] : born_) {
    if (!born.contains(key)) step.freed_bytes += std::get<uint64_t>(key);
  }
  born_ = std::move(born);
}

std::vector<Point> Series::bytes_by_age(std::span<const NodeId> buffers) const {
  std::vector<Point> points;
  for (const Step& step : judged_steps()) points.push_back({step.number});
  for (const NodeId node : buffers) {
    const Buffer* buffer = last_->buffer(node);
    if (buffer == nullptr) continue;
    const size_t birth = born_.at({last_->address[node], buffer->data, buffer->bytes});
    points[std::max(birth, baseline_) - baseline_].value += buffer->bytes;
  }
  for (size_t index = 1; index < points.size(); ++index)
    points[index].value += points[index - 1].value;
  return points;
}

void Series::compare_processes(const ProcessInfo& next) {
  const auto warn = [&](const char* warning) {
    if (std::ranges::find(warnings_, warning) == warnings_.end()) warnings_.emplace_back(warning);
  };
  if (next.pid != last_->process.pid)
    warn("The snapshots are of different processes, so a difference need not be growth.");
  if (next.captured_at < last_->process.captured_at)
    warn("The snapshots are not in the order in which they were taken. Give the oldest first.");
}

void Series::forget_file(const std::string& file) {
  for (Step& step : steps_) {
    if (step.file == file) step.file.clear();
  }
}

}  // namespace unpin
