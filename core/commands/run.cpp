#include <fmt/format.h>
#include <sys/wait.h>

#include <cstring>
#include <thread>

#include "base/text.h"
#include "capture/capture.h"
#include "commands/delivery.h"
#include "commands/last_look.h"
#include "commands/prove.h"
#include "commands/recorder.h"
#include "commands/step_verbs.h"
#include "launch/program.h"
#include "target/proc_files.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// A program that is told to finish has this long to end by itself, and as long again after SIGTERM.
constexpr auto kGrace = 10s;
constexpr auto kPoll = 20ms;

/// Follows a launched program to its end. Signals are the program's, so nothing here is
/// interrupted, and the terminal is the program's, so there is no status line.
class Run {
 public:
  Run(const Request& request, Host& host, Agent& agent, Channel& channel, Recorder& recorder,
      Program& program)
      : request_(request),
        host_(host),
        agent_(agent),
        channel_(channel),
        recorder_(recorder),
        program_(program) {}

  Result<ExitStatus> follow() {
    while (!program_.ending()) {
      if (const std::optional<std::string> message = channel_.receive(kPoll)) {
        handle(*message);
        channel_.answer(answer());
      } else if (finished_at_) {
        hurry();
      } else if (is_timed() && channel_.peer() != 0 && is_due()) {
        take_step(1);
        if (finished_at_) finished_at_ = Clock::now() - kGrace;  // no step will come to end it
      }
    }
    return conclude(*program_.ending());
  }

 private:
  bool is_timed() const { return request_.every && request_.at.empty(); }
  bool is_due() const { return Clock::now() >= last_look_ + request_.every.value_or(0ms); }

  std::string answer() const {
    if (finished_at_) return "finish";
    if (recorder_.is_empty() || is_due()) return "go";
    const std::chrono::duration<double> rest = last_look_ + *request_.every - Clock::now();
    return fmt::format("rest {}", rest.count());
  }

  void handle(const std::string& message) {
    if (message == "error") {
      finish();
    } else if (finished_at_) {
      return;
    } else if (message.starts_with("oom ")) {
      gpu_.on_error(message.substr(4));
    } else if (message == "end") {
      if (passes_ == 0) gpu_.on_end_without_steps();
      if (request_.prove && !proofs_ && !recorder_.is_empty()) prove_at_exit();
      is_exiting_ = true;
    } else if (message.starts_with("step ") && !is_timed()) {
      take_step(parse_number(message.substr(5)).value_or(1));
    }
  }

  Result<Snapshot> look() {
    return host_.open_process(channel_.peer()).and_then([&](const std::unique_ptr<Target>& target) {
      return capture(*target, quiet_);
    });
  }

  void take_step(uint64_t passes) {
    if (is_timed() && is_exiting_) return;
    passes_ += passes;
    const bool is_wanted = recorder_.wants(passes_) && (recorder_.is_empty() || is_due());
    if (is_wanted) {
      Result<Snapshot> snapshot = look();
      if (snapshot) {
        recorder_.record(std::move(*snapshot), passes_, quiet_);
        host_.remark(describe_last_step(recorder_.series().steps()));
      } else if (!has_exited(channel_.peer()) && !is_about_to_end()) {
        error_ = snapshot.error();
        finish();
      }
    }
    if (is_wanted || is_timed()) last_look_ = Clock::now();
    if (finished_at_ || !request_.steps || recorder_.measured() < *request_.steps) return;
    if (request_.prove) prove_on(recorder_.series().last(), false);
    finish();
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
      error_ = now.error();
    }
  }

  void prove_on(const Snapshot& now, bool has_ended) {
    report_ = recorder_.report(request_, has_ended, quiet_);
    proofs_ = prove(*report_, now, channel_, [&] { return look(); });
  }

  void finish() {
    if (!finished_at_) finished_at_ = Clock::now();
  }

  void hurry() {
    const int signal = Clock::now() - *finished_at_ > 2 * kGrace ? SIGKILL : SIGTERM;
    if (Clock::now() - *finished_at_ <= kGrace || signal == sent_) return;
    sent_ = signal;
    if (channel_.peer() != 0 && channel_.peer() != program_.pid()) ::kill(channel_.peer(), signal);
    ::kill(program_.pid(), signal);
  }

  static Error failure_of(const ProgramEnd& end, std::string_view remedy) {
    return {end.signal != 0 ? fmt::format("The program was ended by signal {} ({}).", end.signal,
                                          ::strsignal(end.signal))
                            : fmt::format("The program failed with status {}.", end.status),
            std::string(remedy)};
  }

  Error explain_no_snapshot(const ProgramEnd& end) const {
    if (const std::optional<Error> error = error_ ? error_ : agent_.refusal()) return *error;
    Error error = agent_.explain_no_step();
    if (passes_ != 0) {
      error = {
          fmt::format("The program made {}, fewer than the warm-up.", counted(passes_, "step")),
          "Give a smaller --warmup, or let it run longer."};
    } else if (is_timed() && agent_.has_started()) {
      error = {"The program ended before the first snapshot.", "Give a shorter --every, or --at."};
    }
    if (end.failed()) error.cause = failure_of(end, "").cause + " " + error.cause;
    return error;
  }

  Result<ExitStatus> conclude_without_steps(const ProgramEnd& end) {
    if (!agent_.has_started()) {
      return fail("The command started no Python that unpin could follow.",
                  "Give `-- python repro.py`, without -I, -E or -S.");
    }
    const SteplessReport report{gpu_.report(), end};
    if (gpu_.error() && !report.moment) return fail(*gpu_.error());
    const bool has_leak = request_.check && report.moment && report.moment->leaks.has_leak();
    Result<ExitStatus> delivered =
        deliver(request_.json ? to_json(report) : to_text(report, colour_for(request_, host_)),
                request_, host_, has_leak ? ExitStatus::LeakFound : ExitStatus::Done);
    if (gpu_.error()) return fail(*gpu_.error());
    if (delivered && end.failed()) return fail(failure_of(end, "Its own messages are above."));
    return delivered;
  }

  Result<ExitStatus> conclude(int status) {
    // After a cut, the program may well fail on what is missing.
    const bool was_cut =
        proofs_ && finished_at_ && std::ranges::any_of(*proofs_, [](const Proof& proof) {
          return proof.freed_bytes.has_value();
        });
    ProgramEnd end{.status = WIFEXITED(status) ? WEXITSTATUS(status) : 0,
                   .signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0};
    end.by_unpin = finished_at_ && (sent_ != 0 || was_cut || !end.failed());
    if (recorder_.is_empty() && gpu_.stands_alone() && !agent_.refusal() && !error_)
      return conclude_without_steps(end);
    if (recorder_.is_empty() || agent_.refusal()) return fail(explain_no_snapshot(end));

    StepsReport report = report_
                             ? std::move(*report_)
                             : recorder_.report(request_, !finished_at_ && !end.failed(), quiet_);
    report.program = end;
    report.moment = gpu_.report();
    report.proofs = std::move(proofs_);
    if (request_.prove && !report.proofs)
      report.warnings.emplace_back("Nothing was proved: the program ended without warning.");
    if (request_.steps && recorder_.measured() < *request_.steps) {
      report.warnings.push_back(fmt::format("The program made {} of the {} after the warm-up.",
                                            recorder_.measured(),
                                            counted(*request_.steps, "step")));
    }
    if (passes_ == 1 && !request_.at.empty() && !request_.every) {
      report.warnings.push_back(
          fmt::format("'{}' was passed once. If it is compiled, as by jax.jit, give --at the line "
                      "that calls it.",
                      printable(request_.at)));
    }
    Result<ExitStatus> delivered = deliver_steps(recorder_.series(), report, request_, host_);
    if (const std::optional<Error> error = error_ ? error_ : recorder_.save_error())
      return fail(*error);
    if (gpu_.error()) return fail(*gpu_.error());
    if (delivered && end.failed())
      return fail(failure_of(end, "The report covers the steps that it made before that."));
    return delivered;
  }

  const Request& request_;
  Host& host_;
  Agent& agent_;
  Channel& channel_;
  Recorder& recorder_;
  Program& program_;
  Progress quiet_;
  LastLook gpu_{request_, host_, [this] { return look(); }};
  uint64_t passes_ = 0;
  Clock::time_point last_look_ = Clock::now();
  std::optional<Clock::time_point> finished_at_;
  int sent_ = 0;
  bool is_exiting_ = false;
  std::optional<Error> error_;
  std::optional<StepsReport> report_;
  std::optional<std::vector<Proof>> proofs_;
};

}  // namespace

Result<ExitStatus> run_program(const Request& request, Host& host) {
  if (host.debuggee() != nullptr) return run_in_debugger(request, host);
  if (request.operands.empty())
    return fail("`run` needs a command.", "Give it last: unpin run --at step -- python repro.py");
  if (request.prove && request.steps && request.every && request.at.empty()) {
    return fail("--prove cuts between two steps, and --every alone knows of none.",
                "Add --at WHERE, or leave --steps out to cut as the program ends.");
  }
  Result<Agent> agent = check_output(request)
                            .and_then([&] { return check_python_options(request.operands); })
                            .and_then([&] { return Agent::unpack(request.at); });
  if (!agent) return fail(agent.error());
  if (const Result<> ready = prepare_for_gpu(request, *agent); !ready) return fail(ready.error());
  Result<Channel> channel = Channel::listen_in(agent->folder());
  if (!channel) return fail(channel.error());
  Result<Recorder> recorder = Recorder::open(request.warmup.value_or(1), request.save);
  if (!recorder) return fail(recorder.error());
  Environment environment = own_environment();
  agent->enter(environment);
  const Result<std::unique_ptr<Program>> program = Program::start(request.operands, environment);
  if (!program) return fail(program.error());
  return Run(request, host, *agent, *channel, *recorder, **program).follow();
}

}  // namespace unpin
