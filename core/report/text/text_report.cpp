#include "report/text/text_report.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"
#include "report/text/first_screen.h"
#include "report/wording.h"

namespace unpin {
namespace {

std::string leaked_share(const DeviceSummary& device) {
  if (device.leaked_bytes == 0) return "";
  if (device.leaked_bytes == device.total.bytes) return ", all of it leaked";
  return fmt::format(", {} of it leaked", format_bytes(device.leaked_bytes));
}

}  // namespace

std::string to_text(const Snapshot& snapshot, const LeakReport& report, TextStyle style) {
  Page page(snapshot, style);
  FirstScreen screen(page, snapshot, report, report.review.unfolds);
  screen.verdict(verdict_sentence(report));
  for (const DeviceSummary& device : report.devices)
    page.device(device.total, leaked_share(device));
  if (report.devices.empty()) page.line("No tensor or other buffer was found.");
  screen.leaks();
  screen.owners(2);
  screen.folded();
  page.heading();
  page.line(page.paint(kDim, explained_share(report.accounting)));
  page.warnings(report.warnings);
  return page.take();
}

std::string traces_to_text(const Snapshot& snapshot, const Finding& finding) {
  Page page(snapshot, Colour::Off);
  page.traces(finding);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const BufferList& list, TextStyle style) {
  Page page(snapshot, style);
  page.heading();
  for (const DeviceBytes& device : list.devices) page.device(device, "");
  if (list.devices.empty()) page.line("No tensor or other buffer was found.");
  std::vector<std::array<std::string, 5>> table{{"BYTES", "DEVICE", "WHAT", "ADDRESS", "OWNER"}};
  for (const BufferRow& row : list.rows) {
    std::string what = describe_node(snapshot, row.shown);
    if (row.tensors > 1) what += fmt::format(" +{}", row.tensors - 1);
    const std::optional<Location> made = allocation_site(snapshot, row.buffer->node);
    table.push_back({format_bytes(row.buffer->bytes),
                     std::string(snapshot.strings[row.buffer->device]), what,
                     format_address(snapshot.address[row.shown]),
                     (is_dead_cycle(row.kind) ? "dead cycle: " : "") + row.owner +
                         (made ? page.paint(kDim, " · made at " + page.location(*made)) : "")});
  }
  std::array<size_t, 4> widths{};
  for (const auto& row : table) {
    for (size_t column = 0; column < widths.size(); ++column)
      widths[column] = std::max(widths[column], count_characters(row[column]));
  }
  if (!list.rows.empty()) page.line();
  for (const auto& row : std::span(table).first(list.rows.empty() ? 0 : table.size())) {
    page.line(fmt::format("{:>{}}  {}  {}  {}  {}", row[0], widths[0], padded(row[1], widths[1]),
                          padded(row[2], widths[2]), padded(row[3], widths[3]), row[4]));
  }
  if (list.unlisted.buffers != 0) {
    page.line(fmt::format("Not shown: {} ({}). --all lists them.",
                          counted(list.unlisted.buffers, "smaller buffer"),
                          format_bytes(list.unlisted.bytes)));
  }
  page.line(page.paint(kDim, explained_share(list.accounting)));
  page.warnings(snapshot.process.warnings);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const WhyReport& report, TextStyle style) {
  constexpr size_t kMostHolders = 20;
  Page page(snapshot, style);
  page.heading();
  page.line(page.paint(kBold, report.subject) + ", held directly by:");
  for (const DirectHolder& holder :
       std::span(report.holders).first(std::min(kMostHolders, report.holders.size()))) {
    page.line(fmt::format(
        "   {}  {}{}", describe_node(snapshot, holder.holder),
        describe_hop(snapshot, {.edge = holder.edge}),
        holder.count > 1 ? fmt::format("  and {} like it", format_count(holder.count - 1)) : ""));
  }
  if (report.holders.size() > kMostHolders) {
    page.line(fmt::format("   and {} (--json lists all)",
                          counted(report.holders.size() - kMostHolders, "other holder")));
  }
  if (report.unexplained_references != 0)
    page.line("   native code, by " +
              counted(report.unexplained_references, "unexplained reference"));
  if (report.roots != 0)
    page.line("   the interpreter itself, which keeps " + counted(report.roots, "object") +
              " for good");
  for (const Finding& finding : report.findings) page.finding("", finding);
  if (report.unlisted_nodes != 0) {
    page.line(fmt::format("\nNot shown: the holders of {} more. --all lists them.",
                          format_count(report.unlisted_nodes)));
  }
  page.warnings(snapshot.process.warnings);
  return page.take();
}

std::string to_text(const Snapshot& snapshot, const WhatIfReport& report, TextStyle style) {
  Page page(snapshot, style);
  page.heading();
  for (const std::string& label : report.labels) page.line(page.paint(kRed, "✂ " + label));
  page.line(
      page.paint(kBold, report.frees_bytes == 0
                            ? "Frees no buffer."
                            : fmt::format("Frees {}, in {}.", amount_of(snapshot, report.devices),
                                          counted(report.frees_buffers, "buffer"))));
  if (report.frees_native_bytes != 0)
    page.line(page.paint(
        kBold, fmt::format("Frees {} of native memory.", format_bytes(report.frees_native_bytes))));
  if (report.bytes_after_collection != 0) {
    page.line(fmt::format("{} of that is in a cycle, and waits for gc.collect().",
                          format_bytes(report.bytes_after_collection)));
  }
  if (report.still_held_bytes != 0) {
    page.line(fmt::format("{} behind the cut has another holder; `unpin why` names it.",
                          format_bytes(report.still_held_bytes)));
  }
  page.warnings(snapshot.process.warnings);
  return page.take();
}

}  // namespace unpin
