#include "commands/verbs/verbs.h"

#include <fmt/format.h>

#include <array>

#include "analysis/queries/finding_names.h"
#include "base/file.h"
#include "base/text.h"
#include "commands/delivery.h"
#include "commands/doctor/doctor.h"
#include "commands/environment.h"
#include "commands/fix/fix.h"
#include "commands/run/catch_count.h"
#include "commands/run/peak_hunt.h"
#include "commands/run/step_verbs.h"
#include "commands/verbs/export.h"
#include "commands/verbs/gpu.h"
#include "commands/verbs/job_verbs.h"
#include "commands/verbs/screened_snapshot.h"
#include "commands/verbs/view.h"
#include "report/json/host_json.h"
#include "report/json/json_report.h"
#include "report/json/peak_json.h"
#include "report/text/host_text.h"
#include "report/text/peak_text.h"
#include "report/text/text_report.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

constexpr uint64_t kBuffersInText = 50, kGroupsInWhy = 5;

Result<ExitStatus> run_leaks(const Request& request, Host& host) {
  if (request.children) return run_leaks_of_children(request, host);
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    const LeakReport report = reviewed_leaks(snapshot, request, host);
    return deliver(snapshot, report, request, host, status_of(report, request));
  });
}

Result<ExitStatus> run_tensors(const Request& request, Host& host) {
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    RetentionGraph retention(snapshot, host.progress());
    const uint64_t min_bytes = request.all ? 0 : request.min_bytes.value_or(0);
    return deliver(snapshot,
                   list_buffers(retention, min_bytes,
                                limit_of(request, request.json ? UINT64_MAX : kBuffersInText)),
                   request, host);
  });
}

Result<ExitStatus> run_memory(const Request& request, Host& host) {
  if (request.children) return run_memory_of_children(request, host);
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    return check_has_host(snapshot).and_then([&] {
      RetentionGraph retention(snapshot, host.progress());
      return deliver(snapshot, account_for_host(retention, limit_of(request, kHoldersOfEachLine)),
                     request, host);
    });
  });
}

Result<ExitStatus> run_peak(const Request& request, Host& host) {
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    return check_has_timeline(snapshot).and_then([&] {
      return deliver(snapshot, report_on_peak(snapshot, request, host.progress()), request, host);
    });
  });
}

Result<ExitStatus> run_why(const Request& request, Host& host) {
  return open_source(request, host).and_then([&](const Snapshot& snapshot) -> Result<ExitStatus> {
    Result<WhyReport> report = why(snapshot, request.operands.front(), leak_options(request),
                                   limit_of(request, kGroupsInWhy), host.progress());
    if (!report) return fail(report.error());
    add_patches(snapshot, report->findings, request, host.progress());
    return deliver(snapshot, *report, request, host);
  });
}

Result<ExitStatus> run_what_if(const Request& request, Host& host) {
  Result<Snapshot> snapshot = open_source(request, host);
  if (!snapshot) return fail(snapshot.error());
  Result<WhatIfReport> report = with_fixes_spelt_out(*snapshot, request.operands, host.progress())
                                    .and_then([&](const std::vector<std::string>& labels) {
                                      return what_if(*snapshot, labels, host.progress());
                                    });
  // `why 1` means a finding, so `what-if 1` is an easy slip.
  for (const std::string& name : request.operands) {
    if (!parse_number(name) || looks_like_signature(name)) continue;
    const std::string hint = fmt::format(
        "{0} is read as part of a label; for the fix of finding {0}, give '#{0}'.", name);
    if (!report) report.error().remedy = hint;
    snapshot->process.warnings.push_back(hint);
  }
  if (!report) return fail(report.error());
  return deliver(*snapshot, *report, request, host);
}

Result<ExitStatus> save_one(const Request& request, Host& host) {
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    return save_snapshot(snapshot, request.output, host.progress()).map([&](uint64_t bytes) {
      return confirm(snapshot, request, host, bytes, counted(snapshot.node_count(), "object"));
    });
  });
}

Result<ExitStatus> run_snapshot(const Request& request, Host& host) {
  if (request.output.empty())
    return fail("`snapshot` needs a file to write.", "Add --output FILE.unpin.");
  if (request.screens) return run_screened_snapshot(request, host);
  return request.children ? run_snapshot_of_children(request, host)
                          : by_rank<save_one>(request, host);
}

/// A process's snapshot goes to the viewer in memory, unless it is to be saved as well.
Result<uint64_t> show_in(const std::string& viewer, const Request& request, Host& host) {
  const auto launch = [&](std::vector<std::string> arguments, std::string_view contents) {
    for (const std::string& path : request.suppression_files)
      arguments.insert(arguments.begin(), "--suppressions=" + path);
    return start_viewer(viewer, std::move(arguments), contents, host.progress());
  };
  const auto start = [&](const std::string& file, std::string_view contents = {}) {
    return launch({"--", file}, contents);
  };
  Result<std::vector<std::string>> series = series_to_view(request, host);
  if (!series) return fail(series.error());
  for (const std::string& file : *series) {
    if (const Result<> checked = check_snapshot_file(file); !checked) return fail(checked.error());
  }
  if (!series->empty()) {
    series->insert(series->begin(), {"--steps", "--"});
    return launch(*series, {});
  }
  if (!request.file.empty() && request.output.empty())
    return check_snapshot_file(request.file).and_then([&] { return start(request.file); });
  return open_source(request, host).and_then([&](const Snapshot& snapshot) {
    if (request.output.empty()) return start("-", encode_snapshot(snapshot, host.progress()));
    return save_snapshot(snapshot, request.output, host.progress()).and_then([&](uint64_t) {
      return start(request.output);
    });
  });
}

Result<ExitStatus> run_view(const Request& request, Host& host) {
  return find_viewer()
      .and_then([&](const std::string& viewer) { return show_in(viewer, request, host); })
      .map([&](uint64_t pid) {
        host.print(request.json ? fmt::format("{{\"schema\": 1, \"viewer_pid\": {}}}\n", pid)
                                : fmt::format("The viewer is open, as process {}.\n", pid));
        return ExitStatus::Done;
      });
}

}  // namespace

std::span<const Verb> verbs() {
  using enum Takes;
  const auto growth = [] { return Flags(Threshold).set(Check).set(Only); };
  static const std::array kVerbs{
      Verb{"leaks", "Rank what pins memory, and name the edge to cut", "", "",
           Flags(Threshold).set(Check).set(Children), suppressing<by_rank<run_leaks>>},
      Verb{"tensors", "List buffers with device, shape, dtype and owner", "", "",
           Flags(Threshold).set(Limit), run_tensors},
      Verb{"why", "Show every holder of an address, a type or a finding", "WHAT",
           "WHAT is an address (id(x) or x.data_ptr()), a class's name, or a finding's number or "
           "signature.",
           Flags(Threshold).set(Limit), run_why},
      Verb{"what-if",
           "Show what cutting some edges would free",
           "EDGE...",
           "EDGE is a label as `leaks` prints it, in quotes, or a part of one that fits no other. "
           "'#1', or a signature, is the first fix of that finding.",
           {},
           run_what_if},
      Verb{"snapshot", "Save a file that can be analysed later, anywhere", "", "",
           Flags(Children).set(Screen), run_snapshot},
      Verb{"export", "Write the findings as a picture, a page, or a file for other tools", "",
           "Several files, or a folder of steps, are exported as a series; the page then has its "
           "chart.",
           Flags(Threshold).set(Limit).set(Picture).set(Series), suppressing<run_export>},
      Verb{"view", "Open the viewer, and return to the prompt", "",
           "With --output FILE.unpin the snapshot is saved as well. Several files, a folder of "
           "steps, or the steps taken in LLDB open as a series.",
           Flags(Series), suppressing<run_view>},
      Verb{"run", "Run a repro, take a snapshot at each step, and report what grows", "",
           "WHERE is a function (step, Trainer.fit, torch.optim.Adam.step) or FILE:LINE. Without "
           "it, a step is a call of unpin.step(), or else unpin finds one: the optimizer's, a "
           "framework's, a request or a loop. Workers and ranks are read too. --peak needs no "
           "steps. In LLDB the program stops after the warm-up.",
           growth().set(At).set(Warmup).set(Pace).set(Save).set(Launch),
           suppressing<by_rank<run_program>>, "[OPTIONS] -- python repro.py [ARGUMENTS]"},
      Verb{"fix", "Patch the leaks of a repro, and try each patch by running it", "",
           "It takes the options of `run`, and runs the program several times. No file changes "
           "without --write, and never a library's. --output gets the diff, or with --json the "
           "report.",
           growth().set(At).set(Warmup).set(Pace).set(Save).set(Launch).set(Trials),
           suppressing<by_rank<run_fix>>, "[OPTIONS] -- python repro.py [ARGUMENTS]"},
      Verb{
          "step", "In LLDB: run to the next step, and show what it added", "",
          "With no process, it launches LLDB's target, as `run` does. With --peak it runs on until "
          "the highest moment so far comes again, and stops in that allocation.",
          growth().set(At).set(Warmup).set(Save), suppressing<by_rank<run_step>>, "[N] [OPTIONS]"},
      Verb{"steps", "In LLDB: show the steps so far, and what grows", "", "", growth(),
           suppressing<by_rank<run_steps>>, "[OPTIONS]"},
      Verb{"catch",
           "In LLDB: stop at the native instruction that takes a leaked count",
           "",
           "FINDING is a number or a signature from `steps`; without it, the first leaked count "
           "whose call is known. The program runs on, for two such calls, under a watchpoint.",
           {},
           suppressing<run_catch>,
           "[FINDING] [OPTIONS]"},
      Verb{"diff", "Report what grew from one snapshot to the next", "",
           "Give the oldest first, or a folder that --save wrote. --pid adds the process as it is "
           "now.",
           growth().set(Warmup).set(Pid), suppressing<run_diff>, "A.unpin B.unpin... [OPTIONS]"},
      Verb{"watch", "Take snapshots of a running process, and report what grows", "",
           "It reports after --steps, when the process ends, or at Ctrl-C.",
           growth().set(Pid).set(Warmup).set(Pace).set(Save).set(Watch),
           suppressing<by_rank<run_watch>>, "--pid PID [OPTIONS]"},
      Verb{"merge", "Report on the ranks of a job together, and name the one that differs", "",
           "Give the snapshots or JSON reports that the ranks wrote, or their folder. A rank with "
           "several snapshots is judged by its growth.",
           Flags(Threshold).set(Check).set(Warmup), suppressing<run_merge>, "F.unpin... [OPTIONS]"},
      Verb{"memory", "Show where each byte of host memory is, and what is abnormal", "",
           "With --children, each page of the family counts once. --limit is of each line's "
           "holders.",
           Flags(Limit).set(Children), run_memory},
      Verb{
          "peak",
          "Explain a snapshot that was taken at a peak, or as memory ran out",
          "",
          "`run --peak --save DIR` and `run --on-oom` write such a file. In LLDB, it follows `step "
          "--peak`.",
          {},
          run_peak},
      Verb{
          "gpu", "Show where each byte of device memory is", "",
          "With no SOURCE it lists the processes on each GPU. --limit is of each device's holders.",
          Flags(Limit).set(NoSource), run_gpu},
      Verb{"doctor", "Check what works on this machine, and give the remedy for what does not", "",
           "With --pid, or in LLDB with a process, it captures that process once as well.",
           Flags(Pid), run_doctor, "[OPTIONS]"},
  };
  return kVerbs;
}

}  // namespace unpin
