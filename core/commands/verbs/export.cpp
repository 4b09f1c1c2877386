#include "commands/verbs/export.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "commands/delivery.h"
#include "commands/run/peak_hunt.h"
#include "commands/run/recorder.h"
#include "commands/run/step_verbs.h"
#include "report/chrome/heap_snapshot.h"
#include "report/diagram/dot.h"
#include "report/diagram/graphviz.h"
#include "report/family.h"
#include "report/html/html_report.h"
#include "report/sarif/sarif.h"
#include "report/text/markdown_report.h"

namespace unpin {
namespace {

constexpr uint64_t kFewFindings = 6, kBuffersInPage = 200;

struct Job {
  const Selection& selection;
  const Request& request;
  std::string_view format;
  Progress& progress;
};

Result<std::string> picture(const Job& job) {
  const auto& [snapshot, report, numbers, steps] = job.selection;
  const size_t first = numbers.empty() ? 1 : numbers.front();
  std::string graph =
      to_dot(snapshot, std::span(report.findings).subspan(first - 1, numbers.size()), first,
             report.warnings);
  if (job.format == "dot") return graph;
  return render_with_graphviz(graph, std::string(job.format), job.progress);
}

Result<std::string> page(const Job& job) {
  RetentionGraph retention(job.selection.snapshot, job.progress);
  std::optional<HostReport> host;
  if (job.selection.snapshot.host) host = account_for_host(retention, kHoldersOfEachLine);
  std::optional<PeakReport> peak;
  if (job.selection.snapshot.timeline)
    peak = report_on_peak(job.selection.snapshot, job.request, job.progress);
  return to_html(job.selection,
                 list_buffers(retention, 0, job.request.all ? UINT64_MAX : kBuffersInPage), host,
                 peak, job.progress);
}

Result<std::string> markdown(const Job& job) { return to_markdown(job.selection); }

Result<std::string> sarif(const Job& job) {
  std::error_code error;
  const std::filesystem::path root = std::filesystem::current_path(error);
  if (error) {
    return fail(fmt::format("The working directory cannot be named: {}.", error.message()),
                "Run unpin in your project's folder, from which SARIF names the files.");
  }
  return to_sarif(job.selection, root, UNPIN_VERSION);
}

struct Format {
  std::string_view name;
  std::string_view other_name;
  Result<std::string> (*render)(const Job&) = nullptr;  // the whole heap is streamed instead
  uint64_t usual_limit = UINT64_MAX;
  bool needs_file = false;
  bool needs_graphviz = false;
  bool raises_alerts = false;  // so what is held or suppressed is left out
};

constexpr auto kFormats = std::to_array<Format>({
    {.name = "html", .other_name = "htm", .render = page},
    {.name = "md", .other_name = "markdown", .render = markdown, .usual_limit = kFewFindings},
    {.name = "sarif", .other_name = "sarif.json", .render = sarif, .raises_alerts = true},
    {.name = "heapsnapshot", .needs_file = true},
    {.name = "dot", .other_name = "gv", .render = picture, .usual_limit = kFewFindings},
    {.name = "svg", .render = picture, .usual_limit = kFewFindings, .needs_graphviz = true},
    {.name = "png",
     .render = picture,
     .usual_limit = kFewFindings,
     .needs_file = true,
     .needs_graphviz = true},
    {.name = "pdf",
     .render = picture,
     .usual_limit = kFewFindings,
     .needs_file = true,
     .needs_graphviz = true},
});

std::string format_asked_for(const Request& request) {
  if (!request.format.empty()) return absl::AsciiStrToLower(request.format);
  if (request.output.empty()) return "dot";
  const std::filesystem::path output = absl::AsciiStrToLower(request.output);
  if (output.native().ends_with(".sarif.json")) return "sarif";
  return output.has_extension() ? output.extension().native().substr(1) : "";
}

Result<Format> format_of(const Request& request) {
  const std::string name = format_asked_for(request);
  const auto* format = std::ranges::find_if(
      kFormats, [&](const Format& each) { return name == each.name || name == each.other_name; });
  if (name.empty() || format == kFormats.end()) {
    return fail(name.empty() ? "The name of the output does not tell its format."
                             : fmt::format("unpin cannot export '{}'.", name),
                fmt::format("Give --format {}{}.", export_formats(),
                            name == "json" ? "; or use `unpin leaks --json`" : ""));
  }
  if (request.output.empty() && (format->needs_file || request.json)) {
    return fail("This export needs a file to write.",
                fmt::format("Add --output FILE.{}.", format->name));
  }
  if (!format->needs_graphviz) return *format;
  return find_graphviz({.do_without = "use --format html or dot, which need no Graphviz"})
      .map([&](const std::string&) { return *format; });
}

Result<std::vector<size_t>> numbers_to_show(const LeakReport& report, const Request& request,
                                            const Format& format) {
  const size_t total = report.findings.size();
  if (request.finding) {
    if (*request.finding != 0 && *request.finding <= total) return std::vector{*request.finding};
    return fail(fmt::format("There is no finding {}; the report has {}.", *request.finding, total),
                "`unpin leaks` lists them.");
  }
  const uint64_t limit = limit_of(request, format.usual_limit);
  std::vector<size_t> numbers;
  for (size_t index = 0; index < total && numbers.size() < limit; ++index) {
    // GitHub ignores SARIF's mark of a suppressed result, and would raise its alert.
    const Finding& finding = report.findings[index];
    if (finding.is_working_memory && !request.all) continue;
    if (!format.raises_alerts || request.all ||
        (finding.verdict != Verdict::Held && finding.suppressed_by.empty()))
      numbers.push_back(index + 1);
  }
  return numbers;
}

Result<ExitStatus> export_heap(const Selection& selection, const Request& request, Host& host) {
  const auto produce = [&](const Sink& sink) {
    write_heap_snapshot(selection, sink, host.progress());
  };
  return stream_atomically(request.output, produce).map([&](uint64_t bytes) {
    return confirm(selection.snapshot, request, host, bytes,
                   counted(selection.snapshot.node_count(), "object"));
  });
}

Result<ExitStatus> export_report(Selection selection, const Format& format, const Request& request,
                                 Host& host) {
  Result<std::vector<size_t>> numbers = numbers_to_show(selection.report, request, format);
  if (!numbers) return fail(numbers.error());
  selection.numbers = std::move(*numbers);
  if (format.render == nullptr) return export_heap(selection, request, host);

  const Result<std::string> contents =
      format.render({selection, request, format.name, host.progress()});
  if (!contents) return fail(contents.error());
  if (request.output.empty()) {
    host.print(*contents);
    return ExitStatus::Done;
  }
  return write_atomically(request.output, *contents).map([&] {
    return confirm(selection.snapshot, request, host, contents->size(),
                   fmt::format("{} of {}", selection.numbers.size(),
                               counted(selection.report.findings.size(), "finding")));
  });
}

Result<ExitStatus> export_series(const Format& format, Request request, Host& host) {
  request.operands.insert(request.operands.begin(), request.file);
  return read_series(request, host).and_then([&](const Series& series) {
    const StepsReport report = report_on(series, request, {}, host.progress());
    return export_report({series.last(), report, {}, &report}, format, request, host);
  });
}

}  // namespace

bool asks_for_page(const Request& request) {
  const std::string name = format_asked_for(request);
  return !request.json && (name == kFormats[0].name || name == kFormats[0].other_name);
}

Result<std::string> page_of_steps(const Snapshot& last, const StepsReport& report,
                                  const Request& request) {
  const std::vector<FamilyFinding> findings =
      report.relatives.empty() ? std::vector<FamilyFinding>() : findings_of_family(report);
  const RelativeReport* relative = findings.empty() ? nullptr : findings.front().relative;
  const StepsReport& own = relative == nullptr ? report : relative->report;
  GrowthReport shown = own;
  if (!report.relatives.empty()) {
    shown.warnings.push_back(fmt::format(
        "This page is of {} alone. The text and JSON cover every process.", own.role->describe()));
  }
  Progress quiet;
  return numbers_to_show(shown, request, kFormats[0]).and_then([&](std::vector<size_t> numbers) {
    const Snapshot& snapshot = relative == nullptr ? last : *relative->snapshot;
    return page({{snapshot, shown, std::move(numbers), &shown}, request, {}, quiet});
  });
}

std::string export_formats() {
  std::string text;
  for (const Format& format : kFormats) {
    if (!text.empty()) text += &format == &kFormats.back() ? " or " : ", ";
    text += format.name;
  }
  return text;
}

Result<ExitStatus> run_export(const Request& request, Host& host) {
  const Result<Format> format = format_of(request);
  if (!format) return fail(format.error());
  std::error_code ignored;
  if (!request.operands.empty() || std::filesystem::is_directory(request.file, ignored))
    return export_series(*format, request, host);
  const Result<Snapshot> snapshot = open_source(request, host);
  if (!snapshot) return fail(snapshot.error());
  const LeakReport report = reviewed_leaks(*snapshot, request, host);
  return export_report({*snapshot, report, {}}, *format, request, host);
}

}  // namespace unpin
