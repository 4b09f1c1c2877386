#pragma once

#include "commands/run/followed_process.h"

namespace unpin {

/// The processes of a launched program. Ranks make their own steps. Any other child does only
/// while no ancestor makes better ones, and is otherwise read as that ancestor's worker.
class Family {
 public:
  Family(const Request& request, const Recorder& model, const Agent& agent, pid_t root);

  /// Answers an agent's `hello`. `started_as` is the rest of that line.
  void greet(const std::shared_ptr<Connection>& connection, std::string_view started_as);
  /// Null for a connection that is not followed.
  FollowedProcess* owner_of(const Connection& connection);
  /// The interpreter that unpin started.
  FollowedProcess& first() { return processes_.front(); }
  std::list<FollowedProcess>& processes() { return processes_; }

  /// The ancestor whose steps stand for those of `process`, or null.
  const FollowedProcess* leader_of(FollowedProcess& process);
  void read_workers_of(FollowedProcess& leader, Host& host, Progress& progress);

  /// Whether no other process has a more telling kind of step.
  bool leads(FollowedProcess& process);
  /// Whether all that lead, and all ranks, have made the steps that were asked for.
  bool has_all_steps();

  /// The process and the track that the report is about.
  struct Subject {
    FollowedProcess* process;
    Track* track;
  };
  Subject subject();
  /// Deletes the files of the tracks that are not reported on.
  void settle_files();
  /// Adds the other processes, and what the subject's other tracks give cause to doubt.
  void add_to(StepsReport& report, bool ran_to_its_end, Progress& progress);

 private:
  Track* reported_track(FollowedProcess& process) const;

  const Request& request_;
  const Recorder& model_;
  const Agent& agent_;
  pid_t root_;
  Track no_steps_;
  std::list<FollowedProcess> processes_;
};

}  // namespace unpin
