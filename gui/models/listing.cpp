#include "models/listing.h"

#include <fmt/format.h>

#include <QCoreApplication>
#include <QTemporaryDir>

#include "analysis/diagnose.h"
#include "analysis/queries/neighbours.h"
#include "analysis/review/suppressions.h"
#include "base/child_process.h"
#include "models/step_series.h"
#include "patch/safe_patches.h"
#include "report/summary.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin::gui {
namespace {

constexpr size_t kMostGroups = 12;

Result<Snapshot> capture_by_command(uint64_t pid, Progress& progress) {
  const Result<std::string> command = find_unpin_command();
  if (!command) return fail(command.error());
  const QTemporaryDir folder;
  if (!folder.isValid()) {
    return fail(
        fmt::format("Cannot make a temporary folder: {}.", folder.errorString().toStdString()),
        "Set TMPDIR to a folder that you may write to.");
  }
  const std::string file = folder.filePath("capture.unpin").toStdString();
  // Ctrl-C's signal lets the command resume the target and remove its partial file.
  const Result<ChildProcess::Ending> ending =
      ChildProcess{
          .command = {*command, "snapshot", "--pid", std::to_string(pid), "--output", file},
          .stage = "reading the process",
          .stop_signal = SIGINT}
          .run(progress);
  const Error unknown{fmt::format("{} could not read process {}.", *command, pid),
                      fmt::format("Run `unpin snapshot --pid {} -o F.unpin` to see why.", pid)};
  if (!ending) return fail(unknown);
  if (!ending->succeeded) return fail(ending->as_error("unpin: ", unknown));
  return load_snapshot(file, progress);
}

Finding as_roots(std::vector<NodeId> roots) {
  const NodeId first = roots.front();
  return {
      .instances = roots.size(), .targets = std::move(roots), .traces = {Trace{.start = first}}};
}

}  // namespace

Result<std::string> find_unpin_command() {
  if (auto command = find_program("unpin", {QCoreApplication::applicationDirPath().toStdString()}))
    return *command;
  return fail("The `unpin` command is neither beside the viewer nor on the PATH.",
              "Build it with scripts/build.");
}

Result<Snapshot> read_source(const Source& source, Progress& progress) {
  if (source.pid) return capture_by_command(*source.pid, progress);
  return load_snapshot(source.is_saved() ? source.file : "/dev/stdin", progress);
}

Listing list_findings(std::shared_ptr<Analysis> analysis, const LeakOptions& options) {
  LeakReport report = diagnose(analysis->retention, options);
  add_safe_patches(*analysis->snapshot, report.findings, analysis->retention.progress());
  return {std::move(analysis), std::move(report)};
}

Listing as_listed(Listing findings, std::vector<Suppression> suppressions, bool all) {
  LeakReport& report = findings.report;
  std::ranges::move(suppress(report.findings, suppressions), std::back_inserter(report.warnings));
  // An early step may lack the leak that an entry is for.
  if (findings.series == nullptr || findings.step + 1 == findings.series->steps().size())
    std::ranges::move(describe_unmatched(suppressions), std::back_inserter(report.warnings));
  if (!all) {
    findings.working_memory = working_memory_line(report);
    std::erase_if(report.findings, std::mem_fn(&Finding::is_working_memory));
  }
  return findings;
}

Listing list_again(const Listing& findings, const LeakOptions& options) {
  if (findings.series == nullptr) return list_findings(findings.analysis, options);
  return findings.series->list(findings.step, findings.analysis->snapshot, options,
                               findings.analysis->retention.progress());
}

Listing list_holders(std::shared_ptr<Analysis> analysis, std::string subject,
                     std::vector<NodeId> nodes) {
  if (!std::ranges::all_of(nodes, [&](NodeId node) { return covers(analysis->retention, node); }))
    analysis =
        std::make_shared<Analysis>(analysis->snapshot, nodes, analysis->retention.progress());
  RetentionGraph& retention = analysis->retention;
  const Snapshot& snapshot = retention.snapshot();
  Listing listing{.analysis = analysis,
                  .subject = std::move(subject),
                  .node = nodes.size() == 1 ? nodes.front() : NodeId::None};
  std::vector<NodeId> roots;
  std::erase_if(nodes, [&](NodeId node) {
    if (snapshot.has(node, NodeFlag::Root)) roots.push_back(node);
    return snapshot.has(node, NodeFlag::Root);
  });

  std::vector<HolderGroup> groups = group_by_holders(retention, nodes);
  std::vector<std::tuple<uint64_t, size_t, size_t>> order;
  for (size_t index = 0; index < groups.size(); ++index) {
    const std::vector<NodeId>& targets = groups[index].targets;
    order.emplace_back(~buffer_bytes(snapshot, targets), ~targets.size(), index);
  }
  std::ranges::sort(order);
  std::vector<Finding>& findings = listing.report.findings;
  for (const auto& [bytes, size, index] : order) {
    if (findings.size() == kMostGroups) {
      listing.unlisted_objects += groups[index].targets.size();
    } else {
      findings.push_back(diagnose_group(retention, groups[index]));
    }
  }

  add_safe_patches(snapshot, findings, retention.progress());
  if (!roots.empty()) findings.push_back(as_roots(std::move(roots)));
  return listing;
}

}  // namespace unpin::gui
