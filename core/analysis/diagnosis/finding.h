#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/diagnosis/growth.h"
#include "analysis/diagnosis/holder_groups.h"
#include "analysis/diagnosis/native_origin.h"
#include "analysis/diagnosis/observation.h"
#include "analysis/diagnosis/review.h"
#include "analysis/diagnosis/trace.h"
#include "snapshot/queries.h"

namespace unpin {

enum class Kind : uint8_t { Cycle, Uncollectable, Retained, Refcount };
/// A scale, from the most serious down.
enum class Verdict : uint8_t { Leak, Suspect, Held };

/// A scale, from the surest down.
enum class Confidence : uint8_t { Proven, Observed, Likely, Guess };

std::string_view to_string(Confidence confidence);
std::string_view to_string(Kind kind);
std::string_view to_string(Verdict verdict);
Kind kind_of(Life life);
constexpr bool is_dead_cycle(Kind kind) {
  return kind == Kind::Cycle || kind == Kind::Uncollectable;
}

/// One class of edges to cut.
struct FixEdge {
  EdgeClass edges;
  const Reason* reason = &reasons::kOwnData;
  std::vector<Evidence> evidence;  // why this edge was chosen
  SourceFacts source;
  EdgeId sample = EdgeId::None;
  std::vector<std::string> containers;  // the labels of those that the edges are in
  EdgeClassId id = EdgeClassId::None;   // None if no one class of the RetentionGraph has the edges
  std::optional<Observation> observation;
  Edit edit;  // filled in by fixes/

  bool is(const Reason& other) const { return reason == &other; }
};

struct Patch;

struct Fix {
  std::vector<FixEdge> edges;  // none for a leaked count
  uint64_t frees_bytes = 0;  // tested on the graph; more than the finding's if the edges hold more
  bool needs_collection = false;
  std::string advice;  // worded from the edits, by fixes/

  /// Further holders, which need no change, since each step replaces what they hold. `frees_bytes`
  /// counts on that.
  std::vector<FixEdge> replaced;

  uint64_t frees_native_bytes = 0;
  std::vector<Location> calls;  // the sites of a fix in native code, which has no edge

  // Filled in by patch/, which reads the source files.
  std::shared_ptr<const Patch> patch;
  std::string why_no_patch;

  std::vector<Location> sites() const;
  std::vector<std::string> labels() const;
  /// What to cut to free the bytes at once.
  std::vector<FixEdge> all_edges() const;
};

/// The library whose own code makes a leak's edge.
struct LibraryFault {
  std::string name;
  std::string version;  // empty if it is not known
  std::string workaround;
};

/// Native blocks that look alike.
struct BlockKind {
  uint64_t count = 0;
  uint64_t bytes = 0;
  uint64_t size = 0;      // of each; 0 if they differ
  std::string cpp_class;  // empty if they have none
  bool is_mapped = false;
};

/// The instances that share a first fix.
struct Finding {
  std::string signature;
  Kind kind = Kind::Retained;
  Verdict verdict = Verdict::Held;  // from verdict.h
  bool looks_like_a_leak = false;   // in one snapshot, though it is reachable
  HolderGroup::Rest rest = HolderGroup::Rest::Nothing;
  uint64_t instances = 0;
  uint64_t bytes = 0;
  std::vector<DeviceBytes> devices;
  uint64_t objects = 0;  // the dead objects that its cycles keep, and their own size
  uint64_t object_bytes = 0;
  uint64_t lost_references = 0;  // of a Refcount finding
  bool is_minor = false;         // under the size threshold
  std::vector<NodeId> targets;
  std::vector<Fix> fixes;
  std::vector<Trace> traces;     // of one instance; one for each holder
  std::optional<Growth> growth;  // when there are steps
  std::optional<KnownLeak> known_leak;
  std::vector<Suppression> suppressed_by;

  std::vector<std::string> former_signatures;          // that earlier releases may have given it
  std::vector<std::vector<std::string>> former_fixes;  // the labels of its first fix, likewise
  std::vector<std::string> merged_signatures;          // of the findings that it has absorbed
  std::vector<EdgeClass> holders;  // that it was grouped by, whichever fix is chosen
  Confidence confidence = Confidence::Guess;
  std::vector<std::string> evidence;  // why the first fix's edges, in short sentences
  std::optional<LibraryFault> library;
  bool is_one_of_many = false;  // it is small, but stands for small leaks that are large together

  uint64_t native_bytes = 0;  // memory that is neither a buffer nor a Python object
  /// Of a finding of only such memory, which no object leads to: what its blocks look like.
  std::vector<BlockKind> blocks;
  std::string cpp_namespace;  // of the C++ objects that lead to those blocks
  std::optional<NativeOrigin> origin;

  bool is_working_memory = false;  // of a call in flight, which reports fold into one line

  std::string warning;  // about this finding; the report's warnings have it too

  /// Of the first fix; null if there is none.
  const FixEdge* first_edge() const;
  /// Whether the first fix is inside the container with this label.
  bool cuts_entries_of(std::string_view container) const;
  /// Whether it is known only from earlier steps, and holds nothing in the last.
  bool is_past() const { return growth && targets.empty() && !is_native(); }
  bool is_native() const { return !blocks.empty(); }

  /// Whether it grows too slowly to be worth a line in a report.
  bool is_noise() const {
    constexpr double kLeastShownRate = 1024;
    return is_minor && growth && growth->all_bytes() < kLeastShownRate;
  }

  bool is_growing_suspect() const {
    return verdict == Verdict::Suspect && !is_minor && growth &&
           (growth->all_bytes() > 0 || growth->has_paused);
  }

  bool fails_check() const {
    return verdict == Verdict::Leak && !is_minor && suppressed_by.empty();
  }
};

/// Whether it is garbage that the collector, which is on, will free.
inline bool awaits_collector(const Snapshot& snapshot, const Finding& finding) {
  return finding.kind == Kind::Cycle && snapshot.process.collector_enabled;
}

}  // namespace unpin
