#include "commands/export.h"

#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <array>
#include <filesystem>

#include "base/text.h"
#include "commands/delivery.h"
#include "formats/dot.h"
#include "formats/graphviz.h"

namespace unpin {
namespace {

constexpr uint64_t kFindingsInPicture = 6;

Result<std::string> picture_format(const Request& request) {
  constexpr auto kFormats = std::to_array<std::string_view>({"dot", "svg", "png", "pdf"});
  const std::string extension = std::filesystem::path(request.output).extension();
  std::string format =
      request.format.empty() && !extension.empty() ? extension.substr(1) : request.format;
  absl::AsciiStrToLower(&format);
  if (format == "gv" || (format.empty() && request.output.empty())) format = "dot";
  if (std::ranges::find(kFormats, format) == kFormats.end()) {
    return fail(format.empty() ? "The name of the output does not tell its format."
                               : fmt::format("unpin cannot export '{}'.", format),
                "Give --format dot, svg, png or pdf.");
  }
  if (request.output.empty() && (format == "png" || format == "pdf" || request.json)) {
    return fail("This export needs a file to write.", fmt::format("Add --output FILE.{}.", format));
  }
  if (format == "dot") return format;
  return find_graphviz().map([&](const std::string&) { return format; });
}

}  // namespace

std::string export_formats() { return "dot, svg, png or pdf"; }

Result<ExitStatus> run_export(const Request& request, Host& host) {
  const Result<std::string> format = picture_format(request);
  if (!format) return fail(format.error());
  const Result<Snapshot> snapshot = open_source(request, host);
  if (!snapshot) return fail(snapshot.error());
  const LeakReport report = diagnose(*snapshot, request, host);
  const uint64_t total = report.findings.size();
  const uint64_t first = request.finding.value_or(1);
  if (request.finding && (first == 0 || first > total)) {
    return fail(fmt::format("There is no finding {}; the report has {}.", first, total),
                "`unpin leaks` lists them.");
  }
  const uint64_t count =
      request.finding ? 1 : std::min(total, limit_of(request, kFindingsInPicture));
  Result<std::string> picture =
      to_dot(*snapshot, std::span(report.findings).subspan(first - 1, count), first);
  if (*format != "dot") picture = render_with_graphviz(*picture, *format, host.progress());
  if (!picture) return fail(picture.error());
  if (request.output.empty()) {
    host.print(*picture);
    return ExitStatus::Done;
  }
  return write_atomically(request.output, *picture).map([&] {
    return confirm(*snapshot, request, host, picture->size(),
                   fmt::format("{} of {}", count, counted(total, "finding")));
  });
}

}  // namespace unpin
