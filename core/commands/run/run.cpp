#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <sys/wait.h>

#include <set>
#include <thread>

#include "base/installation.h"
#include "base/text.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/run/launch.h"
#include "commands/run/prove.h"
#include "commands/run/rank_barrier.h"
#include "commands/run/reminder.h"
#include "commands/run/run_report.h"
#include "commands/run/step_verbs.h"
#include "launch/program.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A program that is told to finish has this long to end by itself, and as long again after SIGTERM.
constexpr auto kGrace = 10s;
constexpr auto kPoll = 20ms;
// After --prove a rank cannot go on, and one that waits for it would wait for ever.
constexpr auto kPatienceWithFellows = 5min;

/// Follows a launched program to its end. Signals are the program's, so nothing here is
/// interrupted, and the terminal is the program's, so there is no status line.
class Run {
 public:
  Run(const Request& request, Host& host, Agent& agent, Channel& channel, const Recorder& model,
      std::optional<PeakHunt>& peak, Program& program, RankBarrier* barrier, const Launch& launch)
      : request_(request),
        host_(host),
        channel_(channel),
        peak_(peak),
        program_(program),
        family_(request, model, agent, program.pid()),
        reminder_(agent),
        seen_{request, host, agent, family_, gpu_, peak},
        barrier_(barrier),
        launch_(launch) {
    if (is_timed(request)) family_.first().track().last_snapshot = Clock::now();
  }

  Result<ExitStatus> follow() {
    while (!program_.ending()) {
      if (is_late() && !std::exchange(ran_out_of_time_, true)) program_.kill_with_children();
      FollowedProcess& first = family_.first();
      if (const std::optional<Channel::Message> message = channel_.receive(kPoll)) {
        handle(*message);
      } else if (finished_at_) {
        hurry();
      } else if (delivered_) {
        linger();
      } else if (is_timed(request_)) {
        if (first.is_connected() && first.is_due() && !is_exiting_) take_step(first, 1);
      } else {
        remind();
      }
      if (held_since_) end_steps_if_all_are_made();
      if (peak_) serve_sampler();
    }
    return conclude(*program_.ending());
  }

 private:
  bool is_late() const {
    return launch_.time_limit && Clock::now() > started_at_ + *launch_.time_limit;
  }

  void announce(const std::string& line) {
    // Each rank would say the same.
    if (!launch_.is_quiet && announced_.insert(line).second) host_.announce(line);
  }

  void remind() {
    if (has_any_step_ || (request_.at.empty() && !finds_step(request_))) return;
    if (const std::optional<std::string> news = reminder_.news(has_matched_method_))
      announce(*news);
  }

  void handle(const Channel::Message& message) {
    const std::pair<std::string, std::string> words =
        absl::StrSplit(message.line, absl::MaxSplits(' ', 1));
    const auto& [verb, details] = words;
    FollowedProcess* process = family_.owner_of(*message.from);
    if (verb == "hello") {
      family_.greet(message.from, details);
    } else if (process == nullptr) {
      message.from->answer("stop");
    } else if (verb == "step" && family_.leader_of(*process) != nullptr) {
      process->forget_tracks();
      message.from->answer("rest 1");
    } else {
      act_on(*process, verb, details);
      if (!process->is_held() || is_timed(request_)) process->release(finished_at_.has_value());
    }
  }

  void act_on(FollowedProcess& process, const std::string& verb, const std::string& details) {
    const bool is_step = verb == "step" && !is_timed(request_);
    if (verb == "error") {
      finish();
    } else if (finished_at_) {
      return;
    } else if (delivered_) {
      has_stepped_since_ |= is_step;
      linger();
    } else if (is_step) {
      take_step(process, parse_number(details).value_or(1));
    } else if (const auto place = verb == "place" ? StepPlace::parse(details) : std::nullopt) {
      process.move_to(*place);
    } else if (verb == "oom") {
      gpu_.on_error(details, peak_ ? &peak_->log() : nullptr);
    } else if (verb == "end") {
      if (!is_timed(request_)) process.note_exit(parse_number(details).value_or(0), host_);
      on_exit(process);
    }
  }

  void on_exit(FollowedProcess& process) {
    const auto [subject, track] = family_.subject();
    if (request_.prove && !seen_.proofs && subject == &process && !track->recorder.is_empty())
      prove_on_subject(false, true);
    if (&process != &family_.first()) return;
    if (track->passes == 0) gpu_.on_end_without_steps(peak_ ? &peak_->log() : nullptr);
    if (request_.peak && launch_.stops != sampler::Stops::Never)
      peak_->on_exit([&] { return look_at(process); });
    is_exiting_ = true;
  }

  void serve_sampler() {
    const TimelineLog& log = peak_->log();
    const std::optional<TimelineLog::Stop> stop = log.pending_stop();
    if (!stop) return;
    // The log is the program's to write, so its word is not taken for which process to read.
    if (log.pid() == static_cast<uint64_t>(family_.first().pid()) && !is_exiting_ && !delivered_) {
      if (stop->cause == sampler::StopCause::Failure) {
        gpu_.on_failed_malloc(stop->failed_bytes, log);
      } else {
        peak_->consider(*stop, [&] { return look_at(family_.first()); });
      }
    }
    log.answer();
  }

  Result<Snapshot> look_at(const FollowedProcess& process) {
    return host_.open_process(process.pid()).and_then([&](const std::unique_ptr<Target>& target) {
      return capture_and_count_children(*target, quiet_);
    });
  }

  void take_step(FollowedProcess& process, uint64_t passes) {
    const Track& track = process.track();
    (track.place.kind == StepPlace::Kind::Method ? has_matched_method_ : has_any_step_) = true;
    if (!track.place.description.empty() && track.passes == 0)
      announce(fmt::format("A step is {}{}.", process.tracks().size() > 1 ? "now " : "",
                           track.place.description));
    const bool is_wanted = process.count_steps(passes, host_);
    if (is_wanted) take_snapshot(process);
    if (finished_at_ || !process.has_all_steps() || !process.is_settled() ||
        !family_.leads(process))
      return;
    // Ranks wait for each other here, so that they all end at one step, and none in a collective.
    process.hold();
    if (!held_since_) held_since_ = Clock::now();
    longest_step_ = std::max(longest_step_, track.longest_step);
    is_snapshot_fresh_ &= is_wanted;
  }

  void take_snapshot(FollowedProcess& process) {
    const pid_t pid = process.pid();
    const Clock::time_point start = Clock::now();
    if (const Result<> taken = process.take_snapshot(host_, quiet_)) {
      family_.read_workers_of(process, host_, quiet_);
      const std::string who =
          process.role().kind == ProcessRole::Kind::Main ? "" : process.role().describe() + ": ";
      if (!launch_.is_quiet)
        host_.remark(who + describe_last_step(process.track().recorder.series().steps()));
    } else if (!has_exited(pid) && !is_about_to_end(pid)) {
      seen_.error = taken.error();
      finish();
    }
    process.track().last_snapshot = Clock::now();
    longest_snapshot_ = std::max(longest_snapshot_, Clock::now() - start);
    if (held_since_) held_since_ = Clock::now();
  }

  void end_steps_if_all_are_made() {
    if (!family_.has_all_steps() && Clock::now() < *held_since_ + 3 * kGrace + 2 * longest_step_)
      return;
    held_since_.reset();
    if (request_.prove) prove_on_subject(is_snapshot_fresh_, false);
    if (barrier_ != nullptr) deliver_early();
    if (barrier_ == nullptr || request_.prove) finish();
    for (FollowedProcess& process : family_.processes()) {
      // A timed step is not one that the agent has told of.
      if (process.is_held() && !is_timed(request_)) process.release(finished_at_.has_value());
    }
  }

  /// A launcher ends every rank when one fails, so a rank reports while its program stands still.
  void deliver_early() {
    family_.settle_files();
    delivered_ = deliver_run(seen_, {.by_unpin = true}, false);
    delivered_at_ = Clock::now();
    barrier_->leave();
  }

  /// The other ranks may need this one to reach their last steps. Those on other machines cannot be
  /// asked, but a step with a collective in it ends only when they have all reported and gone on.
  void linger() {
    const bool is_time =
        has_stepped_since_ ||
        Clock::now() > delivered_at_ + kGrace + 2 * (longest_step_ + longest_snapshot_);
    if (barrier_->have_all_left() && is_time) finish();
  }

  /// A timed snapshot can meet an interpreter that is shutting down.
  bool is_about_to_end(pid_t pid) const {
    for (auto waited = 0ms; is_timed(request_) && waited < 1s && !has_exited(pid); waited += kPoll)
      std::this_thread::sleep_for(kPoll);
    return has_exited(pid);
  }

  void prove_on_subject(bool is_snapshot_fresh, bool has_ended) {
    const auto [process, track] = family_.subject();
    if (!process->is_connected() || !(has_ended || process->is_held())) return;
    const auto look = [&, process = process] { return look_at(*process); };
    const std::optional<Result<Snapshot>> now =
        is_snapshot_fresh ? std::nullopt : std::optional(look());
    if (now && !*now) {
      seen_.error = now->error();
      return;
    }
    seen_.report = track->recorder.report(request_, has_ended, quiet_);
    seen_.proofs = prove(*seen_.report, now ? **now : track->recorder.series().last(),
                         process->connection(), look);
  }

  void finish() {
    if (finished_at_) return;
    // No step will come to end a program that is timed. A server outlives a failed request, and a
    // parent its worker.
    const auto [process, track] = family_.subject();
    const bool needs_signal = is_timed(request_) || track->place.kind == StepPlace::Kind::Request ||
                              process->role().kind == ProcessRole::Kind::Worker;
    finished_at_ = Clock::now() - (needs_signal ? kGrace : 0s);
  }

  void hurry() {
    if (delivered_ && Clock::now() < delivered_at_ + kPatienceWithFellows &&
        !barrier_->have_all_left())
      finished_at_ = Clock::now();
    const int signal = Clock::now() - *finished_at_ > 2 * kGrace ? SIGKILL : SIGTERM;
    if (Clock::now() - *finished_at_ <= kGrace || signal == sent_) return;
    sent_ = signal;
    for (const FollowedProcess& process : family_.processes()) {
      // A launcher passes SIGTERM on, and would restart a worker that ended before it.
      const bool is_told = &process == &family_.first() || signal == SIGKILL;
      if (is_told && process.is_connected() && process.pid() != program_.pid())
        ::kill(process.pid(), signal);
    }
    ::kill(program_.pid(), signal);
  }

  Result<ExitStatus> conclude(int status) {
    if (delivered_) return *delivered_;
    // After a cut, the program may well fail on what is missing.
    const bool was_cut =
        seen_.proofs && finished_at_ && std::ranges::any_of(*seen_.proofs, [](const Proof& proof) {
          return proof.freed_bytes.has_value();
        });
    // So may a parent whose child was ended, or a rank that was a step ahead.
    const bool is_job = std::ranges::any_of(family_.processes(), [](const FollowedProcess& each) {
      return each.role().kind != ProcessRole::Kind::Main && each.has_all_steps();
    });
    ProgramEnd end{.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                   .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    end.by_unpin = finished_at_ && (sent_ != 0 || was_cut || is_job || !end.failed());
    end.ran_out_of_time = ran_out_of_time_;
    family_.settle_files();
    return launch_.conclude(seen_, end, !finished_at_ && !end.failed());
  }

  const Request& request_;
  Host& host_;
  Channel& channel_;
  std::optional<PeakHunt>& peak_;
  Program& program_;
  Progress quiet_;
  Family family_;
  Reminder reminder_;
  FinalSnapshot gpu_{request_, host_, [this] { return look_at(family_.first()); }};
  RunRecord seen_;
  std::set<std::string> announced_;
  bool has_any_step_ = false, has_matched_method_ = false;
  std::optional<Clock::time_point> held_since_;  // a process that has made its --steps
  bool is_snapshot_fresh_ = true;                // it has not run since its last one
  std::optional<Clock::time_point> finished_at_;
  int sent_ = 0;
  bool is_exiting_ = false;
  RankBarrier* barrier_;                         // null without a launcher
  std::optional<Result<ExitStatus>> delivered_;  // by a rank, before its program ends
  Clock::time_point delivered_at_;
  Clock::duration longest_step_{}, longest_snapshot_{};
  bool has_stepped_since_ = false;
  const Launch& launch_;
  Clock::time_point started_at_ = Clock::now();
  bool ran_out_of_time_ = false;
};

}  // namespace

Result<> check_launch(const Request& request, std::string_view verb) {
  if (request.operands.empty()) {
    return fail(fmt::format("`{}` needs a command.", verb),
                fmt::format("Give it last: unpin {} -- python repro.py", verb));
  }
  if (request.prove && request.steps && is_timed(request)) {
    return fail("--prove cuts between two steps, and --every alone knows of none.",
                "Add --at WHERE, or leave --steps out to cut as the program ends.");
  }
  for (const std::string& word : request.operands) {
    if (const Result<> spared = check_output_spares(request, word); !spared)
      return fail(spared.error());
  }
  return check_output(request).and_then([&] { return check_python_options(request.operands); });
}

Result<ExitStatus> run_program(const Request& request, Host& host) {
  if (host.debuggee() != nullptr) return run_in_debugger(request, host);
  return check_launch(request, "run").and_then([&] {
    return launch_and_follow(request, host, {});
  });
}

Result<ExitStatus> launch_and_follow(const Request& request, Host& host, const Launch& launch) {
  Result<Agent> agent = Agent::unpack(request.at);
  if (!agent) return fail(agent.error());
  if (const Result<> ready = launch.prepare ? launch.prepare(*agent) : Result<>(); !ready)
    return fail(ready.error());
  for (const auto& [name, is_wanted] : {std::pair("scout", finds_step(request)),
                                        {"family", follows_children(request)},
                                        {"ends-early", request.steps.has_value()}}) {
    if (const Result<> left = is_wanted ? agent->leave(name, "") : Result<>(); !left)
      return fail(left.error());
  }
  if (!request.no_native_stacks) agent->preload_sampler(folder_of_libraries());
  if (const Result<> ready = prepare_for_gpu(request, *agent); !ready) return fail(ready.error());
  Result<std::optional<PeakHunt>> peak = PeakHunt::prepare(request, *agent, launch.stops);
  if (!peak) return fail(peak.error());
  Result<Channel> channel = Channel::listen_in(agent->folder());
  if (!channel) return fail(channel.error());
  Result<Recorder> recorder = Recorder::open(request, request.save);
  if (!recorder) return fail(recorder.error());
  Environment environment = own_environment();
  agent->enter(environment);
  std::optional<RankBarrier> barrier;
  if (request.rank) barrier.emplace(request);
  Result<ExitStatus> status = Program::start(request.operands, environment, launch.streams)
                                  .and_then([&](const std::unique_ptr<Program>& program) {
                                    return Run(request, host, *agent, *channel, *recorder, *peak,
                                               *program, barrier ? &*barrier : nullptr, launch)
                                        .follow();
                                  });
  // The launcher takes this status for a failure, and would end the ranks that are not done.
  if (barrier && status == ExitStatus::LeakFound) barrier->wait(host.progress());
  return status;
}

}  // namespace unpin
