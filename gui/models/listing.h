#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diagnosis/leaks.h"
#include "base/result.h"

// What the jobs make. It is not changed afterwards, but for the RetentionGraph on its own lane.
namespace unpin::gui {

class StepSeries;

/// A file, or a running process.
struct Source {
  static constexpr std::string_view kStandardInput = "-";

  std::string file;
  std::optional<uint64_t> pid;

  bool is_saved() const { return !pid && file != kStandardInput; }
  bool operator==(const Source&) const = default;
};

struct Analysis {
  Analysis(std::shared_ptr<const Snapshot> snapshot, std::span<const NodeId> also,
           Progress& progress)
      : snapshot(std::move(snapshot)), retention(*this->snapshot, progress, also) {}

  std::shared_ptr<const Snapshot> snapshot;
  RetentionGraph retention;
};

/// The ranked findings, or the answer to "why is this alive?".
struct Listing {
  std::shared_ptr<Analysis> analysis;
  LeakReport report;
  std::string subject;                       // of the question; empty for the ranked findings
  NodeId node = NodeId::None;                // the subject, if it is one object
  uint64_t unlisted_objects = 0;             // of the subject, whose holders are not listed
  std::shared_ptr<const StepSeries> series;  // of ranked findings, if they are of a step
  size_t step = 0;                           // its index there
  std::string working_memory;                // stands for those findings, where they are left out
};

Result<std::string> find_unpin_command();

/// A process is captured by the `unpin` command, so the viewer never touches its memory.
Result<Snapshot> read_source(const Source& source, Progress& progress);

Listing list_findings(std::shared_ptr<Analysis> analysis, const LeakOptions& options);

/// Ranked findings as the window lists them: held against the suppressions, and unless `all`,
/// without working memory.
Listing as_listed(Listing findings, std::vector<Suppression> suppressions, bool all);

/// The ranked findings of the same snapshot or step, with other options.
Listing list_again(const Listing& findings, const LeakOptions& options);

/// Groups `nodes` by what keeps them alive. It makes a wider RetentionGraph if they need one.
Listing list_holders(std::shared_ptr<Analysis> analysis, std::string subject,
                     std::vector<NodeId> nodes);

}  // namespace unpin::gui
