#include "commands/run/followed_process.h"

#include <fmt/format.h>

#include "capture/sampler/samples.h"
#include "commands/delivery.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

uint64_t bytes_of_objects(const Snapshot& snapshot) {
  uint64_t bytes = 0;
  for (const NodeId node : snapshot.nodes()) bytes += snapshot.size[node];
  return bytes;
}

/// What holders and plain objects have gained between the last two snapshots.
uint64_t bytes_gained_in(const Series& series, uint64_t objects_before) {
  uint64_t bytes = 0;
  for (const Change& change : series.steps().back().changes)
    bytes += std::max<int64_t>(change.bytes + change.native_bytes, 0);
  return std::max(bytes,
                  std::max(bytes_of_objects(series.last()), objects_before) - objects_before);
}

}  // namespace

bool finds_step(const Request& request) {
  return request.at.empty() && !request.every && !request.peak && !request.on_oom && !request.cupti;
}

bool follows_children(const Request& request) {
  return !request.no_children && !request.peak && (finds_step(request) || !request.at.empty());
}

FollowedProcess::FollowedProcess(const Request& request, const Recorder& model, const Agent& agent,
                                 ProcessRole role, bool is_multiprocessing)
    : request_(request),
      model_(model),
      agent_(agent),
      role_(std::move(role)),
      is_multiprocessing_(is_multiprocessing) {
  if (role_.kind != ProcessRole::Kind::Main)
    own_agent_.emplace(agent.for_process(static_cast<pid_t>(role_.pid)));
}

void FollowedProcess::connect(std::shared_ptr<Connection> connection) {
  connection_ = std::move(connection);
  role_.pid = connection_->peer();
  target_.reset();
  if (present_ != nullptr && present_->place.kind != StepPlace::Kind::Named) move_to({});
  connection_->answer(own_agent_ ? fmt::format("folder {}", role_.pid) : "go");
}

bool FollowedProcess::move_to(StepPlace place) {
  if (present_ != nullptr && !role_.folder.empty()) {
    const auto index = std::ranges::distance(
        tracks_.begin(),
        std::ranges::find(tracks_, present_, [](const Track& each) { return &each; }));
    present_->recorder.move_files_to(fmt::format("{}/aside-{}-{}", role_.folder, role_.pid, index));
  }
  const auto known = std::ranges::find_if(tracks_, [&](const Track& track) {
    return track.place.kind == place.kind && track.place.at == place.at;
  });
  const bool is_new = known == tracks_.end();
  if (is_new) {
    const std::optional<ProcessName> rank =
        role_.kind == ProcessRole::Kind::Rank ? role_.name : request_.rank;
    // Below this, the samples of small blocks are noise.
    constexpr uint64_t kLeastMeasurable = 1U << 20U;
    tracks_.push_back({std::move(place), model_.sibling(role_.folder, rank),
                       Pacer(std::max(leak_options(request_).min_bytes, kLeastMeasurable))});
  }
  present_ = is_new ? &tracks_.back() : &*known;
  present_->recorder.move_files_to(role_.folder);
  released_at_ = Clock::now();
  return is_new;
}

Track& FollowedProcess::track() {
  if (present_ == nullptr) move_to({});
  return *present_;
}

void FollowedProcess::forget_tracks() {
  const std::optional<StepPlace> place =
      present_ == nullptr ? std::nullopt : std::optional(present_->place);
  settle_files(nullptr, false);
  tracks_.clear();
  present_ = nullptr;
  if (place) move_to(*place);
}

void FollowedProcess::settle_files(Track* chosen, bool is_first) {
  for (Track& track : tracks_) {
    if (&track == chosen) continue;
    track.recorder.remove_files();
    track.workers.remove_files();
  }
  if (is_first) role_.folder = model_.folder();
  if (chosen != nullptr) chosen->recorder.move_files_to(role_.folder);
}

bool FollowedProcess::is_paced() const {
  return present_ != nullptr && present_->place.is_chosen() && !request_.steps;
}

bool FollowedProcess::is_due() const {
  return !request_.every || present_ == nullptr ||
         Clock::now() >= present_->last_snapshot + *request_.every;
}

uint64_t FollowedProcess::measure(Host& host) {
  if (target_ == nullptr) {
    Result<std::unique_ptr<Target>> opened = host.open_process(pid());
    if (!opened) return 0;
    target_ = std::move(*opened);
    sampler_table_ = sampler::find_table(*target_);
  }
  // Resident memory is a poorer measure: it has no device, and hides what reuses freed blocks.
  return sampler_table_ == Address::Null ? target_->resident_bytes()
                                         : sampler::sampled_bytes(*target_, sampler_table_);
}

bool FollowedProcess::count_steps(uint64_t passes, Host& host) {
  Track& now = track();
  now.last_step = Clock::now();
  if (now.passes != 0) {
    now.time += now.last_step - released_at_;
    now.longest_step = std::max(now.longest_step, now.last_step - released_at_);
  }
  if (now.place.kind != StepPlace::Kind::Named || is_multiprocessing_)
    now.bytes_in_use = measure(host);
  if (now.passes == 0) {
    now.bytes_at_start = now.bytes_in_use;
    now.first_step = now.last_step;
  }
  now.passes += passes;
  if (is_timed(request_) && !now.recorder.wants(now.passes)) now.last_snapshot = now.last_step;
  if (!now.recorder.wants(now.passes) || has_all_steps()) return false;
  return is_paced() ? now.pacer.is_due(now.passes, now.bytes_in_use)
                    : now.recorder.is_empty() || is_due();
}

Result<> FollowedProcess::take_snapshot(Host& host, Progress& progress) {
  Track& now = track();
  Result<Snapshot> snapshot = host.open_process(pid()).and_then(
      [&](const auto& target) { return now.watcher.look(agent(), *target, progress); });
  now.last_snapshot = Clock::now();
  if (!snapshot) return fail(snapshot.error());
  if (!request_.no_children) snapshot->process.python_children = 0;
  const uint64_t objects_before =
      bytes_of_objects(now.recorder.is_empty() ? *snapshot : now.recorder.series().last());
  now.recorder.record(std::move(*snapshot), now.passes, progress);
  if (!is_timed(request_)) now.watcher.consider(agent(), now.recorder, request_);
  now.time_in_snapshots += Clock::now() - now.last_step;
  now.pacer.note_snapshot({.step = now.passes,
                           .bytes_in_use = now.bytes_in_use,
                           .gained = bytes_gained_in(now.recorder.series(), objects_before),
                           .needs_next_step = agent().is_asked_to_watch(),
                           .is_cheap = now.time_in_snapshots < 2s + now.time / 20});
  return {};
}

void FollowedProcess::note_exit(uint64_t passes, Host& host) {
  if (present_ == nullptr) return;
  Track& last = *present_;
  last.passes += passes;
  // A program may do its work where no step was found, after a loop that only set it up.
  constexpr int kMuchLonger = 10;
  if (last.place.kind == StepPlace::Kind::Loop && passes == 0 &&
      Clock::now() - released_at_ > kMuchLonger * last.time)
    last.bytes_gained_after = std::max(measure(host), last.bytes_in_use) - last.bytes_in_use;
}

void FollowedProcess::release(bool finishes) {
  is_held_ = false;
  released_at_ = Clock::now();
  if (!is_connected()) return;
  const bool has_snapshot = present_ != nullptr && !present_->recorder.is_empty();
  std::string answer = "go";
  if (finishes) {
    answer = "finish";
  } else if (has_snapshot && !is_due()) {
    const std::chrono::duration<double> rest =
        present_->last_snapshot + *request_.every - Clock::now();
    answer = fmt::format("rest {}", rest.count());
  } else if (is_paced()) {
    answer = fmt::format("skip {}", present_->pacer.steps_to_skip(present_->passes));
  } else if (has_all_steps() && !is_settled()) {
    answer = fmt::format("skip {}", present_->passes / 8);
  }
  connection_->answer(answer);
}

bool FollowedProcess::has_all_steps() const {
  return present_ != nullptr && request_.steps && present_->recorder.measured() >= *request_.steps;
}

bool FollowedProcess::is_settled() const {
  constexpr uint64_t kMostGrowth = 256U << 20U;
  const StepPlace::Kind kind = present_->place.kind;
  if (kind != StepPlace::Kind::Loop && kind != StepPlace::Kind::Method && !is_multiprocessing_)
    return true;
  // A script that the program runs in passing must not be cut short.
  const bool is_child_script = role_.kind == ProcessRole::Kind::Worker && !is_multiprocessing_;
  return present_->time >= (is_child_script ? 10s : 1s) ||
         present_->bytes_in_use > present_->bytes_at_start + kMostGrowth;
}

bool FollowedProcess::is_stepping() const {
  return is_connected() && present_ != nullptr && present_->passes != 0 &&
         (is_held_ || Clock::now() < std::max(present_->last_step, released_at_) + 2s +
                                         2 * present_->longest_step);
}

}  // namespace unpin
