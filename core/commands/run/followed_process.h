#pragma once

#include "commands/run/track.h"
#include "launch/channel.h"

namespace unpin {

/// Whether `run` is to find the step by itself.
bool finds_step(const Request& request);
/// Whether the program's children get the agent too.
bool follows_children(const Request& request);

/// A process of a launched program that has the agent, with a track for each place of its steps.
class FollowedProcess {
 public:
  using Clock = std::chrono::steady_clock;

  /// `model` is the first process's recorder, which stays empty.
  FollowedProcess(const Request& request, const Recorder& model, const Agent& agent,
                  ProcessRole role, bool is_multiprocessing);

  /// A script may run several interpreters in turn, which count as one process.
  void connect(std::shared_ptr<Connection> connection);
  bool is_connected() const { return connection_ != nullptr && connection_->is_open(); }
  Connection& connection() const { return *connection_; }
  pid_t pid() const { return is_connected() ? connection_->peer() : 0; }
  const ProcessRole& role() const { return role_; }
  const Agent& agent() const { return own_agent_ ? *own_agent_ : agent_; }

  /// Returns whether the place is new.
  bool move_to(StepPlace place);
  /// The track that steps go to now.
  Track& track();
  const Track* present_track() const { return present_; }
  std::list<Track>& tracks() { return tracks_; }
  void forget_tracks();
  /// Keeps only the files of `chosen`, in the run's own folder if `is_first`.
  void settle_files(Track* chosen, bool is_first);

  /// Counts steps, and says whether the last is to have a snapshot.
  bool count_steps(uint64_t passes, Host& host);
  Result<> take_snapshot(Host& host, Progress& progress);
  /// `passes` are the steps that it had not told of.
  void note_exit(uint64_t passes, Host& host);
  /// Lets it go on from a step, or ends it there.
  void release(bool finishes);
  bool is_held() const { return is_held_; }
  void hold() { is_held_ = true; }

  bool has_all_steps() const;
  /// Whether its step has lasted so long that it is the program's work, and not its set-up.
  bool is_settled() const;
  /// Whether it has made a step so lately that it is likely to make another.
  bool is_stepping() const;
  bool is_due() const;

 private:
  bool is_paced() const;
  uint64_t measure(Host& host);

  const Request& request_;
  const Recorder& model_;
  const Agent& agent_;
  std::optional<Agent> own_agent_;
  ProcessRole role_;
  bool is_multiprocessing_;
  std::shared_ptr<Connection> connection_;
  std::list<Track> tracks_;
  Track* present_ = nullptr;
  Clock::time_point released_at_ = Clock::now();
  bool is_held_ = false;
  std::unique_ptr<Target> target_;  // for `measure`
  Address sampler_table_{};
};

}  // namespace unpin
