#include "commands/run/family.h"

#include "base/file.h"
#include "capture/target/proc_files.h"

namespace unpin {
namespace {

using PlaceKind = StepPlace::Kind;

bool descends_from(pid_t pid, pid_t ancestor) {
  while (pid > 1 && pid != ancestor)
    pid = static_cast<pid_t>(proc_number(read_or_empty(proc_path(pid, "status")), "PPid"));
  return pid == ancestor;
}

std::vector<NamedProcess> whole_tree(pid_t root) {
  return name_tree(root, [](pid_t) { return true; });
}

/// A rank may be slow to start. A fork's environment is its parent's, and says nothing.
bool is_about_to_greet(pid_t pid) {
  return !is_forked_copy(pid) &&
         read_or_empty(proc_path(pid, "environ")).find("UNPIN_STARTED_AS=child") !=
             std::string::npos;
}

/// Nothing for a process that has made no step.
std::optional<PlaceKind> kind_of_steps(const FollowedProcess& process) {
  const Track* track = process.present_track();
  return track == nullptr || track->passes == 0 ? std::nullopt : std::optional(track->place.kind);
}

bool is_ranked(const FollowedProcess& process) {
  return process.role().kind == ProcessRole::Kind::Rank;
}

}  // namespace

Family::Family(const Request& request, const Recorder& model, const Agent& agent, pid_t root)
    : request_(request),
      model_(model),
      agent_(agent),
      root_(root),
      no_steps_{{}, model.sibling("", std::nullopt), Pacer(0)} {
  processes_.emplace_back(
      request, model, agent,
      ProcessRole{.name = request.rank.value_or(ProcessName()), .folder = model.folder()}, false);
}

void Family::greet(const std::shared_ptr<Connection>& connection, std::string_view started_as) {
  // A test suite may start thousands, which mostly end without a step.
  processes_.remove_if([&](FollowedProcess& process) {
    return &process != &first() && !process.is_connected() && reported_track(process) == nullptr;
  });
  NamedProcess named{connection->peer()};
  if (follows_children(request_) && named.pid != root_) {
    const std::vector<NamedProcess> tree = whole_tree(root_);
    const auto found = std::ranges::find(tree, named.pid, &NamedProcess::pid);
    if (found != tree.end()) named = *found;
  }
  const bool is_rank = named.name.is_rank() && named.name != request_.rank;
  if (started_as == "first" && !is_rank && !first().is_connected()) {
    first().connect(connection);
  } else if (follows_children(request_)) {
    if (!is_rank) named.name.pid = named.pid;
    const ProcessRole role{is_rank ? ProcessRole::Kind::Rank : ProcessRole::Kind::Worker,
                           named.name, static_cast<uint64_t>(named.pid),
                           folder_of_relative(model_.folder(), named)};
    processes_.emplace_back(request_, model_, agent_, role, started_as == "worker")
        .connect(connection);
  } else {
    connection->answer("stop");
  }
}

FollowedProcess* Family::owner_of(const Connection& connection) {
  const auto owner = std::ranges::find_if(processes_, [&](const FollowedProcess& process) {
    return process.is_connected() && &process.connection() == &connection;
  });
  return owner == processes_.end() ? nullptr : &*owner;
}

const FollowedProcess* Family::leader_of(FollowedProcess& process) {
  if (process.role().kind != ProcessRole::Kind::Worker) return nullptr;
  const auto leader = std::ranges::find_if(processes_, [&](const FollowedProcess& other) {
    return &other != &process && other.is_stepping() &&
           kind_of_steps(other) <= process.track().place.kind &&
           descends_from(process.pid(), other.pid());
  });
  return leader == processes_.end() ? nullptr : &*leader;
}

void Family::read_workers_of(FollowedProcess& leader, Host& host, Progress& progress) {
  if (request_.no_children) return;
  const auto makes_own_steps = [&](pid_t pid) {
    const auto child = std::ranges::find(processes_, pid, &FollowedProcess::pid);
    if (child == processes_.end()) return is_about_to_greet(pid);
    const std::optional<PlaceKind> kind = kind_of_steps(*child);
    if (is_ranked(*child) || (kind && kind < kind_of_steps(leader))) return true;
    child->forget_tracks();
    return false;
  };
  Track& track = leader.track();
  track.workers.retire_ended(request_, progress);
  track.workers.look(leader.pid(), track.passes, model_, host, progress, makes_own_steps);
}

bool Family::leads(FollowedProcess& process) {
  const std::optional<PlaceKind> kind = kind_of_steps(process);
  return kind && std::ranges::none_of(processes_, [&](const FollowedProcess& other) {
           const bool outranks = is_ranked(other) && !is_ranked(process) && kind == PlaceKind::Loop;
           return other.is_connected() && kind_of_steps(other) &&
                  (kind_of_steps(other) < kind || outranks);
         });
}

bool Family::has_all_steps() {
  if (!follows_children(request_)) return first().has_all_steps();
  for (FollowedProcess& process : processes_) {
    if (process.is_connected() && (is_ranked(process) || leads(process)) && !process.is_held())
      return false;
  }
  // A rank may not even have started Python yet.
  return std::ranges::none_of(processes_, is_ranked) ||
         std::ranges::none_of(whole_tree(root_), [&](const NamedProcess& named) {
           return named.name.is_rank() && named.name != request_.rank && !has_exited(named.pid) &&
                  std::ranges::count(processes_, named.name, [](const FollowedProcess& each) {
                    return each.role().name;
                  }) == 0;
         });
}

Track* Family::reported_track(FollowedProcess& process) const {
  Track* track = main_track(process.tracks());
  const bool is_unsure =
      track != nullptr && track->place.kind == PlaceKind::Method && agent_.near_names().ambiguity();
  return track == nullptr || track->passes == 0 || is_unsure ? nullptr : track;
}

Family::Subject Family::subject() {
  std::optional<Subject> best;
  const auto order = [](const Subject& each) {
    const ProcessRole& role = each.process->role();
    // Beside ranks, a loop is their launcher's.
    const PlaceKind kind = each.track->place.kind;
    return std::tuple(each.track->recorder.is_empty(), kind,
                      kind == PlaceKind::Loop && !is_ranked(*each.process), role.kind,
                      role.name.rank, !each.track->is_long_enough());
  };
  for (FollowedProcess& process : processes_) {
    const Subject each{&process, reported_track(process)};
    if (each.track != nullptr && (!best || order(each) < order(*best))) best = each;
  }
  return best.value_or(Subject{&first(), &no_steps_});
}

void Family::settle_files() {
  const FollowedProcess* chosen = subject().process;
  for (FollowedProcess& process : processes_) {
    // Only a loop of a launcher could be in the way of a child that makes the steps.
    const bool is_displaced = &process == &first() && chosen != &process && !is_ranked(*chosen);
    process.settle_files(is_displaced ? nullptr : reported_track(process), &process == chosen);
  }
}

void Family::add_to(StepsReport& report, bool ran_to_its_end, Progress& progress) {
  const auto [chosen, chosen_track] = subject();
  const StepPlace& place = chosen_track->place;
  if (place.is_chosen()) report.chosen_step = {place.description, place.at};
  report.role = chosen->role();
  std::ranges::move(doubts_about_tracks(chosen->tracks(), *chosen_track, request_),
                    std::back_inserter(report.doubts));
  std::vector<const Track*> tracks{chosen_track};
  for (FollowedProcess& process : processes_) {
    const Track* track = reported_track(process);
    if (&process == chosen || track == nullptr || track->recorder.is_empty()) continue;
    // Beside real steps, a loop is a parent's wait or a child's part in the set-up.
    const bool is_set_up = track->last_step < chosen_track->first_step && !track->place.is_inner &&
                           supersedes(*chosen_track, *track);
    if (track->place.kind == PlaceKind::Loop && !is_ranked(process) &&
        (place.kind != PlaceKind::Loop || is_set_up))
      continue;
    RelativeReport relative{track->recorder.series().shared_last(),
                            track->recorder.report(request_, ran_to_its_end, progress)};
    relative.report.role = process.role();
    if (const std::optional<Error>& error = track->recorder.save_error())
      report.warnings.push_back(error->cause);
    add_relative(report, std::move(relative));
    tracks.push_back(track);
  }
  for (const Track* track : tracks) track->workers.add_to(report, request_, progress);
}

}  // namespace unpin
