#include "commands/fix/runs.h"

#include <absl/strings/ascii.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/file.h"
#include "base/text.h"
#include "commands/delivery.h"
#include "patch/patch.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

/// The streams of a run that the user does not see.
class Backstage {
 public:
  Backstage()
      : input_(File::open_for_reading(is_file(STDIN_FILENO) ? "/proc/self/fd/0" : "/dev/null")),
        output_(open_unnamed()) {}

  Redirection streams() const { return {input_.descriptor(), output_.descriptor()}; }

  std::string last_line() const {
    constexpr off_t kTail = 4096;
    std::string tail;
    const off_t size = ::lseek(output_.descriptor(), 0, SEEK_END);
    ::lseek(output_.descriptor(), std::max<off_t>(size - kTail, 0), SEEK_SET);
    output_.read_into(tail, kTail);
    absl::StripTrailingAsciiWhitespace(&tail);
    return shorten(printable(tail.substr(tail.rfind('\n') + 1)), 200);
  }

 private:
  /// A file can be read again from its start, which a pipe or a terminal cannot.
  static bool is_file(int descriptor) {
    struct stat status{};
    return ::fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  }

  static File open_unnamed() {
    std::error_code ignored;
    std::string path = std::filesystem::temp_directory_path(ignored) / "unpin-output-XXXXXX";
    File file(::mkostemp(path.data(), O_CLOEXEC | O_APPEND));
    ::unlink(path.c_str());
    return file;
  }

  File input_;
  File output_;
};

Result<> lay_over(const Agent& agent, const Patch& patch) {
  for (const auto& file : patch.files()) {
    if (Result<> laid = agent.lay_over(file->path, patch.applied_to(*file)); !laid) return laid;
  }
  return {};
}

/// An edit above the line that --at names moves that line.
std::string moved(const std::string& where, const Patch& patch) {
  const size_t colon = where.rfind(':');
  const std::optional<uint64_t> line =
      colon == std::string::npos ? std::nullopt : parse_number(where.substr(colon + 1));
  if (!line) return where;
  const std::string name = where.substr(0, colon);
  std::error_code ignored;
  const bool is_here = std::filesystem::exists(name, ignored);
  for (const auto& file : patch.files()) {
    if (is_here ? std::filesystem::equivalent(name, file->path, ignored)
                : file->path.ends_with("/" + name))
      return fmt::format("{}:{}", name, patch.line_after(file->path, static_cast<uint32_t>(*line)));
  }
  return where;
}

/// Its wait status; nothing if it was ended because `is_over`.
template <typename IsOver>
std::optional<int> wait_for(Program& program, Progress& progress, IsOver is_over) {
  bool was_ended = false;
  while (!program.ending()) {
    if (!was_ended && is_over()) program.kill_with_children();
    was_ended = was_ended || is_over();
    std::this_thread::sleep_for(10ms);
  }
  if (Program::was_told_to_stop()) throw Interrupted();
  progress.at("running the program");
  return was_ended ? std::nullopt : program.ending();
}

Result<std::unique_ptr<Program>> start_backstage(const Agent& agent,
                                                 std::vector<std::string> command,
                                                 const Backstage& backstage) {
  Environment environment = own_environment();
  agent.enter(environment);
  return Program::start(std::move(command), std::move(environment), backstage.streams());
}

void measure_peak(const RunRecord& run, bool explains, bool ran_to_its_end, FinishedRun& outcome) {
  for (const TimelineLog::High& high : run.peak->log().highs())
    outcome.highs[name_of_device(high.device)] = high.bytes;
  outcome.error = run.error ? run.error : run.agent.refusal();
  if (!explains || outcome.error) return;
  if (const Result<std::optional<PeakMomentReport>> peak = peak_of_run(run, ran_to_its_end)) {
    outcome.peak = *peak;
  } else {
    outcome.error = peak.error();
  }
}

}  // namespace

Runs::Runs(const Request& request, Host& host)
    : request_(request), repeated_(request), host_(host) {
  repeated_.save.clear();
  repeated_.output.clear();
  repeated_.prove = repeated_.on_oom = false;
}

/// A patch is judged in one process: that with the first leak, and in each trial its like.
void Runs::turn_to_subject(FinishedRun& outcome) {
  StepsReport& first = outcome.report;
  std::vector<RelativeReport> relatives = std::exchange(first.relatives, {});
  const auto leaks = [](const RelativeReport& each) { return each.report.has_leak(); };
  const auto leaking = std::ranges::find_if(relatives, leaks);
  if (!is_in_relative_) is_in_relative_ = !first.has_leak() && leaking != relatives.end();
  if (leaking == relatives.end()) return;
  if (!*is_in_relative_) {
    first.warnings.push_back(
        fmt::format("There is another leak in {}. Run `unpin fix` again once these are patched.",
                    leaking->report.role->describe()));
    return;
  }
  outcome.snapshot = leaking->snapshot;
  leaking->report.program = first.program;
  leaking->report.chosen_step = first.chosen_step;
  first = std::move(leaking->report);
}

Result<FinishedRun> Runs::run(const Request& request, Launch launch) {
  FinishedRun outcome;
  const auto start = std::chrono::steady_clock::now();
  launch.conclude = [&](const RunRecord& run, const ProgramEnd& end, bool ran_to_its_end) {
    outcome.time = std::chrono::steady_clock::now() - start;
    outcome.end = end;
    const Track& track = run.track();
    // A loop may run on for a while after its last snapshot.
    outcome.passes = request.steps == track.recorder.measured()
                         ? track.recorder.series().steps().back().number
                         : track.passes;
    outcome.is_timed =
        is_timed(request) || track.place.is_inner || track.place.kind == StepPlace::Kind::Request;
    outcome.unused_file = run.agent.unused_overlay();
    if (request.peak) {
      measure_peak(run, launch.stops != sampler::Stops::Never, ran_to_its_end, outcome);
      return Result<ExitStatus>(ExitStatus::Done);
    }
    Result<StepsReport> report = report_on_run(run, end, ran_to_its_end);
    outcome.error = report ? run.error : report.error();
    if (!outcome.error) outcome.error = run.track().recorder.save_error();
    if (report) {
      outcome.report = std::move(*report);
      outcome.report.moment.reset();  // it points into the run
      outcome.snapshot = run.track().recorder.series().shared_last();
      turn_to_subject(outcome);
    }
    return Result<ExitStatus>(ExitStatus::Done);
  };
  return launch_and_follow(request, host_, launch).map([&](ExitStatus) {
    return std::move(outcome);
  });
}

Result<FinishedRun> Runs::first() {
  // A debugger's terminal is its own to read.
  const File nothing = File::open_for_reading("/dev/null");
  Launch launch;
  if (host_.debuggee() != nullptr) launch.streams.input = nothing.descriptor();
  Result<FinishedRun> outcome = run(request_, launch);
  if (!outcome) return outcome;
  if (Program::was_told_to_stop()) throw Interrupted();
  if (outcome->error) return fail(*outcome->error);
  const std::optional<ChosenStep>& chosen = outcome->report.chosen_step;
  at_ = chosen ? chosen->at : request_.at;
  first_time_ = outcome->time;
  time_limit_ = std::chrono::ceil<std::chrono::seconds>(
      request_.trial_time ? *request_.trial_time : 3 * first_time_ + 30s);
  return outcome;
}

FinishedRun Runs::with(const Patch& patch) {
  const Backstage backstage;
  Request request = repeated_;
  request.at = moved(request.at, patch);
  Result<FinishedRun> outcome =
      run(request, {.prepare = [&](const Agent& agent) { return lay_over(agent, patch); },
                    .streams = backstage.streams(),
                    .stops = sampler::Stops::Never,
                    .is_quiet = true,
                    .time_limit = time_limit_});
  if (Program::was_told_to_stop()) throw Interrupted();
  if (!outcome) return {.error = outcome.error()};
  outcome->laid_over = patch;
  outcome->last_words = backstage.last_line();
  return std::move(*outcome);
}

Result<std::string> Runs::test(const Patch& patch) {
  const Backstage backstage;
  const Result<Agent> agent = Agent::unpack("");
  if (!agent) return fail(agent.error());
  const Result<std::unique_ptr<Program>> program =
      lay_over(*agent, patch).and_then([&] { return agent->leave("testing", ""); }).and_then([&] {
        return start_backstage(*agent, {"/bin/sh", "-c", request_.test}, backstage);
      });
  if (!program) return fail(program.error());
  const auto limit =
      request_.trial_time ? time_limit_ : std::max<std::chrono::seconds>(time_limit_, 30min);
  const auto deadline = std::chrono::steady_clock::now() + limit;
  const std::optional<int> status = wait_for(
      **program, host_.progress(), [&] { return std::chrono::steady_clock::now() > deadline; });
  if (!status)
    return fail(fmt::format("The test command had not ended after {} s.", limit.count()), "");
  if (*status != 0) {
    const std::string words = backstage.last_line();
    return fail("The test command failed" + (words.empty() ? "." : ": " + words), "");
  }
  const std::string unused = agent->unused_overlay();
  if (unused.empty()) return "The test command passed.";
  return fmt::format("The test command passed, but without importing {}.",
                     printable(file_name(unused)));
}

Sightings Runs::survey(const SurveyOrder& order) {
  const Backstage backstage;
  const Result<Agent> agent = Agent::unpack(at_);
  // With --every alone, nothing in the program marks the end of a step.
  if (!agent || is_timed(request_)) return {};
  const auto seconds = std::chrono::ceil<std::chrono::seconds>(first_time_) + 5s;
  const Result<std::unique_ptr<Program>> program =
      agent->leave("survey", order.json)
          .and_then([&] { return agent->leave("survey-seconds", std::to_string(seconds.count())); })
          .and_then([&] { return start_backstage(*agent, request_.operands, backstage); });
  if (!program) return {};
  const std::string result = agent->folder() + "/surveyed";
  const auto deadline = std::chrono::steady_clock::now() + time_limit_;
  std::optional<std::chrono::steady_clock::time_point> surveyed_at;
  wait_for(**program, host_.progress(), [&] {
    const auto now = std::chrono::steady_clock::now();
    if (!surveyed_at && ::access(result.c_str(), F_OK) == 0) surveyed_at = now;
    // Only a program that --steps would have ended is not left to end by itself.
    return now > deadline || (surveyed_at && request_.steps && now > *surveyed_at + 1s);
  });
  std::string sightings = read_or_empty(result);
  return sightings.empty() ? Sightings() : Sightings{std::move(sightings)};
}

}  // namespace unpin
