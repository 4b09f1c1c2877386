#pragma once

#include <string>
#include <vector>

#include "analysis/diagnosis/growth.h"
#include "analysis/diagnosis/holder_groups.h"
#include "analysis/diagnosis/review.h"
#include "analysis/diagnosis/trace.h"
#include "snapshot/queries.h"

namespace unpin {

enum class Kind : uint8_t { Cycle, Uncollectable, Retained, Refcount };
enum class Verdict : uint8_t { Leak, Suspect, Held };

std::string_view to_string(Kind kind);
std::string_view to_string(Verdict verdict);
Kind kind_of(Life life);

/// One class of edges to cut.
struct FixEdge {
  EdgeClass edges;
  Reason reason;
  SourceFacts source;
  EdgeId sample = EdgeId::None;
};

struct Fix {
  std::vector<FixEdge> edges;  // none for a leaked count
  uint64_t frees_bytes = 0;  // tested on the graph; more than the finding's if the edges hold more
  bool needs_collection = false;
  std::string advice;  // filled in by advice/

  std::vector<Location> sites() const;
};

/// The instances that share a first fix.
struct Finding {
  std::string signature;
  Kind kind = Kind::Retained;
  Verdict verdict = Verdict::Held;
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

  bool fails_check() const {
    return verdict == Verdict::Leak && !is_minor && suppressed_by.empty();
  }
};

/// Measures a group, judges it, and finds its fixes and traces. `region` is that of its targets.
Finding diagnose(RetentionGraph& retention, const HolderGroup& group, const Region& region);

/// A short hash of names that are the same in every run.
std::string signature_of(std::string_view names);

}  // namespace unpin
