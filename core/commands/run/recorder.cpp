#include "commands/run/recorder.h"

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>

#include "analysis/host/host_lines.h"
#include "base/text.h"
#include "capture/target/proc_files.h"
#include "commands/delivery.h"
#include "commands/verbs/export.h"
#include "snapshot/file/snapshot_file.h"
#include "snapshot/file/step_files.h"

namespace unpin {
namespace {

/// The other ranks of this job write to the same folder, and may be ahead.
bool is_of_another_run(const StepFile& file, const std::optional<ProcessName>& own) {
  const std::optional<ProcessName> name = ProcessName::found_in(file.path);
  return !own || !name || name->rank == own->rank || name->ranks != own->ranks;
}

}  // namespace

Result<Recorder> Recorder::open(const Request& request, const std::string& folder,
                                std::optional<uint64_t> keep) {
  if (!folder.empty()) {
    std::error_code error;
    std::filesystem::create_directories(folder, error);
    if (error || ::access(folder.c_str(), W_OK) != 0) {
      return fail(fmt::format("Cannot save snapshots in {}: {}.", folder,
                              describe_errno(error ? error.value() : errno)),
                  "Give --save a folder that you can write to.");
    }
    if (std::ranges::any_of(step_files_in(folder), [&](const StepFile& file) {
          return is_of_another_run(file, request.rank);
        })) {
      return fail(fmt::format("{} has the snapshots of an earlier run.", folder),
                  "Remove them, or give --save another folder.");
    }
  }
  Recorder recorder;
  recorder.warmup_ = request.warmup.value_or(1);
  recorder.rank_ = request.rank;
  recorder.folder_ = folder;
  recorder.keep_ = keep;
  return recorder;
}

Recorder Recorder::sibling(std::string folder, std::optional<ProcessName> rank) const {
  Recorder recorder;
  recorder.warmup_ = warmup_;
  recorder.keep_ = keep_;
  recorder.folder_ = std::move(folder);
  recorder.rank_ = std::move(rank);
  return recorder;
}

std::string Recorder::in_folder(const std::string& file) const {
  return std::filesystem::path(folder_) / file_name(file);
}

void Recorder::leave_folder() const {
  if (owns_folder_) ::rmdir(folder_.c_str());
}

void Recorder::move_files_to(const std::string& folder) {
  if (folder == folder_) return;
  std::error_code error;
  const bool is_new = !saved_.empty() && std::filesystem::create_directories(folder, error);
  for (const std::string& file : saved_) {
    std::filesystem::rename(in_folder(file), std::filesystem::path(folder) / file_name(file),
                            error);
    if (error && !save_error_) {
      save_error_ = {fmt::format("Cannot move {} to {}: {}.", in_folder(file), folder,
                                 describe_errno(error.value())),
                     "Give --save a folder that you can write to."};
    }
  }
  leave_folder();
  folder_ = folder;
  owns_folder_ = is_new;
}

void Recorder::remove_files() {
  for (; !saved_.empty(); saved_.pop_front()) ::unlink(in_folder(saved_.front()).c_str());
  leave_folder();
}

void Recorder::note_time(uint64_t step) {
  last_at_ = std::chrono::steady_clock::now();
  if (is_empty() || step <= warmup_) baseline_at_ = last_at_;
}

void Recorder::repeat(uint64_t step, uint64_t captured_at, uint64_t resident_bytes) {
  note_time(step);
  host_room_ = spare_memory();
  series_.repeat({.number = step,
                  .is_warmup = step <= warmup_,
                  .captured_at = captured_at,
                  .resident_bytes = resident_bytes});
}

void Recorder::record(Snapshot snapshot, uint64_t step, Progress& progress) {
  note_time(step);
  // The file comes first: near the memory limit, unpin may be the next to be killed.
  std::string file;
  if (!folder_.empty()) {
    std::error_code ignored;  // saving says what is wrong
    owns_folder_ |= std::filesystem::create_directories(folder_, ignored);
    file = in_folder(step_file_name(step));
    if (rank_) file = rank_->put_in(file);
    if (const Result<uint64_t> saved = save_snapshot(snapshot, file, progress)) {
      saved_.push_back(file);
    } else {
      if (!save_error_) save_error_ = saved.error();
      file.clear();
    }
  }
  for (; keep_ && saved_.size() > *keep_; saved_.pop_front()) {
    ::unlink(in_folder(saved_.front()).c_str());
    series_.forget_file(saved_.front());
  }
  host_room_ = spare_memory();
  series_.add(std::make_shared<const Snapshot>(std::move(snapshot)),
              {.number = step, .is_warmup = step <= warmup_, .file = file}, progress);
}

double Recorder::seconds_per_step() const {
  if (measured() == 0) return 0;
  const std::span<const Step> steps = series_.judged_steps();
  return std::chrono::duration<double>(last_at_ - baseline_at_).count() /
         static_cast<double>(steps.back().number - steps.front().number);
}

StepsReport Recorder::report(const Request& request, bool program_ended, Progress& progress) const {
  const bool is_by_clock = request.at.empty() && (request.every || request.pid);
  StepsReport report = report_on(series_, request,
                                 {.program_ended = program_ended,
                                  .host_room = host_room_,
                                  .unit = {is_by_clock ? seconds_per_step() : 0}},
                                 progress);
  for (Step& step : report.steps) {
    if (!step.file.empty()) step.file = in_folder(step.file);
  }
  return report;
}

StepsReport report_on(const Series& series, const Request& request, GrowthOptions options,
                      Progress& progress) {
  options.leaks = leak_options(request);
  options.only = request.only;
  StepsReport report{judge_growth(series, options, progress), {}, {}, request.all};
  report.gpu_changes = series.gpu_changes();
  if (series.host_at_baseline() && series.last().host)
    report.host_change = compare_hosts(*series.host_at_baseline(), *series.last().host);
  report.rank = request.rank;
  review(report, request);
  add_patches(series.last(), report.findings, request, progress);
  return report;
}

Result<ExitStatus> deliver_steps(const Snapshot& last, const StepsReport& report,
                                 const Request& request, Host& host) {
  const bool fails = request.check && (report.has_leak() || report.has_leak_in_relative());
  const ExitStatus status = fails ? ExitStatus::LeakFound : ExitStatus::Done;
  // The page is of the last step, and has no place for a report on another moment.
  if (!asks_for_page(request) || report.peak || report.moment)
    return deliver(last, report, request, host, status);
  return page_of_steps(last, report, request).and_then([&](const std::string& page) {
    return deliver(page, request, host, status);
  });
}

}  // namespace unpin
