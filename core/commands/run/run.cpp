#include <fmt/format.h>
#include <sys/wait.h>

#include <thread>

#include "base/text.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/installation.h"
#include "commands/run/launch.h"
#include "commands/run/prove.h"
#include "commands/run/rank_barrier.h"
#include "commands/run/recorder.h"
#include "commands/run/run_report.h"
#include "commands/run/step_verbs.h"
#include "commands/run/store_watcher.h"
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
  Run(const Request& request, Host& host, Agent& agent, Channel& channel, Recorder& recorder,
      std::optional<PeakHunt>& peak, Program& program, RankBarrier* barrier, const Launch& launch)
      : request_(request),
        host_(host),
        channel_(channel),
        recorder_(recorder),
        peak_(peak),
        program_(program),
        seen_{request, host, agent, recorder, gpu_, peak},
        barrier_(barrier),
        launch_(launch) {}

  Result<ExitStatus> follow() {
    while (!program_.ending()) {
      if (is_late() && !std::exchange(ran_out_of_time_, true)) program_.kill_with_children();
      if (const std::optional<std::string> message = channel_.receive(kPoll)) {
        handle(*message);
        channel_.answer(answer());
      } else if (finished_at_) {
        hurry();
      } else if (delivered_) {
        linger();
      } else if (is_timed() && channel_.peer() != 0 && is_due()) {
        take_step(1);
      }
      if (peak_) serve_sampler();
    }
    return conclude(*program_.ending());
  }

 private:
  bool is_late() const {
    return launch_.time_limit && Clock::now() > started_at_ + *launch_.time_limit;
  }
  bool is_timed() const { return request_.every && request_.at.empty(); }
  bool is_due() const { return Clock::now() >= final_snapshot_ + request_.every.value_or(0ms); }

  std::string answer() const {
    if (finished_at_) return "finish";
    if (recorder_.is_empty() || is_due()) return "go";
    const std::chrono::duration<double> rest = final_snapshot_ + *request_.every - Clock::now();
    return fmt::format("rest {}", rest.count());
  }

  void handle(const std::string& message) {
    if (message == "error") {
      finish();
    } else if (finished_at_) {
      return;
    } else if (delivered_) {
      has_stepped_since_ |= message.starts_with("step ") && !is_timed();
      linger();
    } else if (message.starts_with("oom ")) {
      gpu_.on_error(message.substr(4), peak_ ? &peak_->log() : nullptr);
    } else if (message == "end") {
      if (seen_.passes == 0) gpu_.on_end_without_steps();
      if (request_.peak && launch_.stops != sampler::Stops::Never)
        peak_->on_exit([&] { return look(); });
      if (request_.prove && !seen_.proofs && !recorder_.is_empty()) prove_at_exit();
      is_exiting_ = true;
    } else if (message.starts_with("step ") && !is_timed()) {
      take_step(parse_number(message.substr(5)).value_or(1));
    }
  }

  void serve_sampler() {
    const TimelineLog& log = peak_->log();
    const std::optional<TimelineLog::Stop> stop = log.pending_stop();
    if (!stop) return;
    // The log is the program's to write, so its word is not taken for which process to read.
    if (log.pid() == static_cast<uint64_t>(channel_.peer()) && !is_exiting_ && !delivered_) {
      if (stop->cause == sampler::StopCause::Failure) {
        gpu_.on_failed_malloc(stop->failed_bytes, log);
      } else {
        peak_->consider(*stop, [&] { return look(); });
      }
    }
    log.answer();
  }

  Result<Snapshot> look() {
    return host_.open_process(channel_.peer()).and_then([&](const std::unique_ptr<Target>& target) {
      return capture_and_count_children(*target, quiet_);
    });
  }

  void take_step(uint64_t passes) {
    if (is_timed() && is_exiting_) return;
    seen_.passes += passes;
    const bool is_wanted = recorder_.wants(seen_.passes) && (recorder_.is_empty() || is_due());
    if (is_wanted) {
      Result<Snapshot> snapshot = host_.open_process(channel_.peer()).and_then([&](auto target) {
        return watcher_.look(seen_.agent, *target, quiet_);
      });
      if (snapshot) {
        recorder_.record(std::move(*snapshot), seen_.passes, quiet_);
        if (!is_timed()) watcher_.consider(seen_.agent, recorder_, request_);
        if (!launch_.is_quiet) host_.remark(describe_last_step(recorder_.series().steps()));
      } else if (!has_exited(channel_.peer()) && !is_about_to_end()) {
        seen_.error = snapshot.error();
        finish();
      }
    }
    if (is_wanted && recorder_.measured() != 0)
      longest_step_ = std::max(longest_step_, Clock::now() - final_snapshot_);
    if (is_wanted || is_timed()) final_snapshot_ = Clock::now();
    if (finished_at_ || !request_.steps || recorder_.measured() < *request_.steps) return;
    if (request_.prove) prove_on(recorder_.series().last(), false);
    if (barrier_ != nullptr) deliver_early();
    if (barrier_ == nullptr || request_.prove) finish();
  }

  /// A launcher ends every rank when one fails, so a rank reports while its program stands still.
  void deliver_early() {
    delivered_ = deliver_run(seen_, {.by_unpin = true}, false);
    delivered_at_ = final_snapshot_ = Clock::now();
    barrier_->leave();
  }

  /// The other ranks may need this one to reach their last steps. Those on other machines cannot be
  /// asked, but a step with a collective in it ends only when they have all reported and gone on.
  void linger() {
    const bool is_time =
        has_stepped_since_ || Clock::now() > delivered_at_ + kGrace + 2 * longest_step_;
    if (barrier_->have_all_left() && is_time) finish();
  }

  /// A timed snapshot can meet an interpreter that is shutting down.
  bool is_about_to_end() {
    for (auto waited = 0ms; is_timed() && waited < 1s && !has_exited(channel_.peer());
         waited += kPoll)
      std::this_thread::sleep_for(kPoll);
    return has_exited(channel_.peer());
  }

  void prove_at_exit() {
    const Result<Snapshot> now = look();
    if (now) {
      prove_on(*now, true);
    } else {
      seen_.error = now.error();
    }
  }

  void prove_on(const Snapshot& now, bool has_ended) {
    seen_.report = recorder_.report(request_, has_ended, quiet_);
    seen_.proofs = prove(*seen_.report, now, channel_, [&] { return look(); });
  }

  void finish() {
    // With --every alone, no step will come to end the program.
    if (!finished_at_) finished_at_ = Clock::now() - (is_timed() ? kGrace : 0s);
  }

  void hurry() {
    if (delivered_ && Clock::now() < delivered_at_ + kPatienceWithFellows &&
        !barrier_->have_all_left())
      finished_at_ = Clock::now();
    const int signal = Clock::now() - *finished_at_ > 2 * kGrace ? SIGKILL : SIGTERM;
    if (Clock::now() - *finished_at_ <= kGrace || signal == sent_) return;
    sent_ = signal;
    if (channel_.peer() != 0 && channel_.peer() != program_.pid()) ::kill(channel_.peer(), signal);
    ::kill(program_.pid(), signal);
  }

  Result<ExitStatus> conclude(int status) {
    if (delivered_) return *delivered_;
    // After a cut, the program may well fail on what is missing.
    const bool was_cut =
        seen_.proofs && finished_at_ && std::ranges::any_of(*seen_.proofs, [](const Proof& proof) {
          return proof.freed_bytes.has_value();
        });
    ProgramEnd end{.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                   .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    end.by_unpin = finished_at_ && (sent_ != 0 || was_cut || !end.failed());
    end.ran_out_of_time = ran_out_of_time_;
    return launch_.conclude(seen_, end, !finished_at_ && !end.failed());
  }

  const Request& request_;
  Host& host_;
  Channel& channel_;
  Recorder& recorder_;
  std::optional<PeakHunt>& peak_;
  Program& program_;
  Progress quiet_;
  FinalSnapshot gpu_{request_, host_, [this] { return look(); }};
  RunRecord seen_;
  StoreWatcher watcher_;
  Clock::time_point final_snapshot_ = Clock::now();
  std::optional<Clock::time_point> finished_at_;
  int sent_ = 0;
  bool is_exiting_ = false;
  RankBarrier* barrier_;                         // null without a launcher
  std::optional<Result<ExitStatus>> delivered_;  // by a rank, before its program ends
  Clock::time_point delivered_at_;
  Clock::duration longest_step_{};  // with its snapshot
  bool has_stepped_since_ = false;
  const Launch& launch_;
  Clock::time_point started_at_ = Clock::now();
  bool ran_out_of_time_ = false;
};

}  // namespace

Result<> check_launch(const Request& request, std::string_view verb) {
  if (request.operands.empty()) {
    return fail(fmt::format("`{}` needs a command.", verb),
                fmt::format("Give it last: unpin {} --at step -- python repro.py", verb));
  }
  if (request.prove && request.steps && request.every && request.at.empty()) {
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
