#pragma once

#include <string>

#include "analysis/diagnosis/finding.h"
#include "analysis/diagnosis/leaks.h"
#include "analysis/retention/accounting.h"

// Phrases that the text report and the picture share.
namespace unpin {

/// Whether it has an ordinary owner, so that no report marks an edge or offers a fix. A bare trace,
/// which has no fix either, keeps its marks.
inline bool is_owner(const Finding& finding) {
  return finding.verdict == Verdict::Held && !finding.fixes.empty();
}

/// Its traces as they are drawn: an owner's have no edge to cut.
std::vector<Trace> shown_traces(const Finding& finding);

/// "If it let go, 16.0 MiB would be freed.", for an owner; empty if nothing would be freed.
std::string worth_of_owner(const Finding& finding);

/// "16.0 MiB on cuda:0", or the dead objects when there is no buffer.
std::string amount_of(const Snapshot& snapshot, const Finding& finding);

/// "dead cycle × 12 · freed only when the garbage collector next runs", "6 items held by LOG[*]".
std::string nature_of(const Snapshot& snapshot, const Finding& finding);

std::string amount_of(const Snapshot& snapshot, std::span<const DeviceBytes> devices);

/// "torch/utils/_pytree.py:1429": a library's file from its package down, any other by its name.
std::string short_location(const Location& location);

/// What to show beside a node: where it is defined, or its buffer's size, device and line.
std::string note_on(const Snapshot& snapshot, NodeId node);

/// The edge's name, with its repeats and whether it is inferred or conditional. A cut of a
/// container takes all its entries, and says so.
std::string describe_hop(const Snapshot& snapshot, const Hop& hop);

/// What to say of the node at which a trace from native code starts.
std::string_view role_of_native_start(const Snapshot& snapshot, NodeId start);

/// "Explained: unpin found the holder of 99.93% of references and 100% of buffer bytes."
std::string explained_share(const Accounting& sum);

/// "Keras 3.12.0 to 3.15.1; fixed in 3.16.0".
std::string affected_by(const KnownLeak& leak);

/// What people have written down about it: a library's known bug, and why it is suppressed.
std::vector<std::string> notes_on(const Finding& finding);

/// What stands in place of "No leak" when the report has doubts; otherwise empty.
std::string undecided(const LeakReport& report);

/// "A, B and C": the edges that a fix cuts. Of many, most are only counted.
std::string edges_of(const Finding& finding, const Fix& fix);

/// "Fix 1 frees 16.0 MiB".
std::string heading_of(size_t number, const Fix& fix);

/// How the program differs with the patch, and whether it was tried.
std::string remarks_on(const Patch& patch);

std::string_view untried_remark(const Patch& patch);

inline constexpr std::string_view kMeaningOfTrial =
    "A trial shows that this one run stopped growing and still ended well, and no more.";

/// What stands for the labels of a fix in native code.
std::string_view fix_without_edges(const Finding& finding);

/// "Why (observed)".
std::string heading_of_evidence(const Finding& finding);
/// "This reference is made inside pandas 2.2.3."
std::string blame_of(const LibraryFault& library);

}  // namespace unpin
