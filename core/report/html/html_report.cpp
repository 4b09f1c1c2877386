#include "report/html/html_report.h"

#include <fmt/chrono.h>

#include <ctime>

#include "base/text.h"
#include "report/diagram/dot.h"
#include "report/diagram/graphviz.h"
#include "report/html/html_finding.h"
#include "report/html/html_growth.h"
#include "report/html/html_host.h"
#include "report/html/html_peak.h"
#include "report/peak_wording.h"
#include "report/text/markdown_report.h"
#include "report/wording.h"

namespace unpin {
namespace {

constexpr std::string_view kStyle =
#include "report_style.inc"
    ;

constexpr size_t kMostGraphs = 12;  // each takes a process

Html facts_of(const Snapshot& snapshot) {
  const ProcessInfo& process = snapshot.process;
  std::string text = fmt::format("{} · process {} · {}", versions_of(process), process.pid,
                                 counted(snapshot.node_count(), "object"));
  const auto seconds = static_cast<std::time_t>(process.captured_at);
  if (std::tm time{}; seconds > 0 && ::gmtime_r(&seconds, &time) != nullptr)
    text += fmt::format(" · {:%Y-%m-%d %H:%M:%S} UTC", time);
  return html("{}{}", text, process.collector_enabled ? "" : " · garbage collection is off");
}

Html warnings_of(const LeakReport& report) {
  Html warnings;
  for (const std::string& warning : report.warnings)
    warnings += html(R"(<p class="warning" role="alert"><b>Warning:</b> {}</p>)", warning);
  return warnings;
}

Html device_row(const Selection& selection, const DeviceSummary& device) {
  const uint64_t leaked = bytes_judged(selection, device, Verdict::Leak);
  const uint64_t suspect = bytes_judged(selection, device, Verdict::Suspect);
  struct Share {
    std::string_view verdict;
    std::string_view word;
    uint64_t bytes;
  };
  const uint64_t total = device.total.bytes;
  Html bar;
  Html key;
  for (const Share& share : {Share{"leak", "leaked", leaked}, Share{"suspect", "suspect", suspect},
                             Share{"held", "held", total - std::min(total, leaked + suspect)}}) {
    if (share.bytes == 0) continue;
    bar += html(R"(<i class="{}" style="flex-grow: {}"></i>)", share.verdict,
                static_cast<size_t>(1 + 1000.0L * share.bytes / std::max(total, share.bytes)));
    key += html(R"(<span class="{}">{} {}</span> )", share.verdict, format_bytes(share.bytes),
                share.word);
  }
  return html(R"(<div class="device"><p><b>{}</b> {} in {}</p><div class="bar">{}</div>)"
              R"(<p class="key">{}</p></div>)",
              selection.snapshot.strings[device.total.device], format_bytes(total),
              counted(device.total.buffers, "buffer"), bar, key);
}

Html devices_of(const Selection& selection) {
  if (selection.report.devices.empty()) return html("<p>No tensor or other buffer was found.</p>");
  Html rows;
  for (const DeviceSummary& device : selection.report.devices)
    rows += device_row(selection, device);
  return html(R"(<div class="devices">{}</div>)", rows);
}

Html index_of(const Selection& selection) {
  // An owner's card is one line already.
  const auto is_open = [&](size_t number) {
    return selection.finding(number).verdict != Verdict::Held;
  };
  if (std::ranges::count_if(selection.numbers, is_open) < 2) return {};
  Html rows;
  for (const size_t number : selection.numbers) {
    const Finding& finding = selection.finding(number);
    rows += html(R"(<tr><td><a href="#finding-{0}">#{0}</a><td>{1}<td class="size">{2}<td>{3})"
                 "\n",
                 number, verdict_badge(finding), amount_of(selection.snapshot, finding),
                 finding.fixes.empty() ? html("{}", nature_of(selection.snapshot, finding))
                                       : labels_of(finding, finding.fixes.front()));
  }
  return html(R"(<nav class="table"><table><tr><th>Finding<th>Verdict<th class="size">Keeps)"
              "<th>Held by\n{}</table></nav>",
              rows);
}

/// Adds a remark if there are no graphs, and why.
Html findings_of(const Selection& selection, std::vector<std::string>& remarks,
                 Progress& progress) {
  constexpr GraphvizUse kUse{.time_limit = std::chrono::seconds(10)};
  if (selection.numbers.empty()) return {};
  Html cards;
  size_t graphs_left = kMostGraphs;
  for (const size_t number : selection.numbers) {
    progress.at("drawing");
    const Finding& finding = selection.finding(number);
    Result<std::string> svg;
    if (graphs_left > 0 && !finding.traces.empty()) {
      svg = render_with_graphviz(to_dot(picture_of(selection.snapshot, finding)), "svg", progress,
                                 kUse);
      graphs_left = svg ? graphs_left - 1 : 0;
      if (!svg) remarks.push_back("Traces are not also drawn as graphs: " + svg.error().cause);
    }
    cards += finding_card(selection.snapshot, finding, number, svg.value_or(""));
  }
  const bool has_cuts = std::ranges::any_of(
      selection.numbers, [&](size_t number) { return !is_owner(selection.finding(number)); });
  const Html legend = html(R"(<p class="legend">Each trace shows one example:
<span class="node start">what stays alive</span> or <span class="node cycle">a cycle</span>, the
<span class="scissors">✂ reference to remove</span>, and <span class="node buffer">the memory</span>
that it keeps.</p>)");
  return html("<h2>Findings</h2>{}\n{}\n{}", index_of(selection), has_cuts ? legend : Html(),
              cards);
}

Html buffers_of(const Snapshot& snapshot, const BufferList& list) {
  if (list.rows.empty()) return {};
  Html rows;
  for (const BufferRow& row : list.rows) {
    const std::optional<Location> made = allocation_site(snapshot, row.buffer->node);
    rows +=
        html(R"(<tr><td class="size">{}<td>{}<td><code>{}</code>{}<td>{}<code>{}</code>{})"
             R"(<td class="address">{})"
             "\n",
             format_bytes(row.buffer->bytes), snapshot.strings[row.buffer->device],
             describe_node(snapshot, row.shown),
             row.tensors > 1 ? fmt::format(" and {} more", format_count(row.tensors - 1)) : "",
             row.kind == Kind::Retained
                 ? Html()
                 : html(R"(<span class="badge leak">{}</span> )", to_string(row.kind)),
             row.owner, made ? html(" <small>made at {}</small>", short_location(*made)) : Html(),
             format_address(snapshot.address[row.shown]));
  }
  const Html rest = list.unlisted.buffers == 0
                        ? Html()
                        : html(R"(<p class="legend">Not shown: {} ({}). --all lists them.</p>)",
                               counted(list.unlisted.buffers, "further buffer"),
                               format_bytes(list.unlisted.bytes));
  return html(R"(<h2>Buffers</h2><div class="table" id="buffers"><table>
<tr><th class="size">Size<th>Device<th class="what">What<th>Owner<th>Address
{}</table></div>{})",
              rows, rest);
}

}  // namespace

std::string to_html(const Selection& selection, const BufferList& buffers,
                    const std::optional<HostReport>& host, const std::optional<PeakReport>& peak,
                    Progress& progress) {
  std::vector<std::string> remarks = closing_remarks(selection);
  const Html findings = findings_of(selection, remarks, progress);
  Html closing;
  for (const std::string& remark : remarks) closing += html("<p>{}</p>", remark);
  return html(R"(<!DOCTYPE html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0} · unpin</title>
<link rel="icon" href="data:,">
<style>
{1}</style>
<header><p class="product">unpin</p><h1>{0}</h1><p>{2}</p></header>
<main>
{3}
{4}{9}{10}
{5}
<div class="remarks">{6}</div>
{7}{8}
</main>
</html>
)",
              peak ? (peak->is_failure ? "" : "A peak of ") + headline_of(*peak)
                   : headline_of(selection),
              Html{std::string(kStyle)}, facts_of(selection.snapshot),
              warnings_of(selection.report), devices_of(selection), findings, closing,
              host ? host_section(*host) : Html(), buffers_of(selection.snapshot, buffers),
              peak ? peak_section(selection.snapshot, *peak) : Html(),
              selection.steps == nullptr ? Html() : growth_section(*selection.steps))
      .markup;
}

}  // namespace unpin
