#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/growth/series.h"
#include "base/process_name.h"
#include "base/result.h"

namespace unpin {

/// One process of a job.
struct Member {
  std::optional<ProcessName> name;
  std::string path;  // stands for a name that its files lack
  std::vector<std::string> files;
  uint64_t pid = 0;
  uint64_t judged_steps = 0;
  std::vector<Step::Device> devices;
  bool has_failed = false;   // its program, as its JSON report says
  bool lacks_steps = false;  // it was to be judged by its growth, and has only a baseline

  bool is_rank() const { return name && name->is_rank(); }
  std::string describe() const;
};

/// A finding in words and in JSON, which outlast its snapshot.
struct Rendering {
  std::string amount;
  std::string nature;
  std::string details;
  std::string json;
  bool is_on_device = false;
};

/// One member's part in a finding.
struct Share {
  size_t member = 0;
  Verdict verdict = Verdict::Held;
  bool is_minor = false;
  uint64_t bytes = 0;
  uint64_t object_bytes = 0;
  std::optional<double> bytes_per_step;
  uint64_t native_bytes = 0;

  bool is_leak() const { return verdict == Verdict::Leak && !is_minor; }
  uint64_t weight() const { return bytes + object_bytes + native_bytes; }
};

/// Where a finding is.
struct Spread {
  std::vector<Share> shares;  // by member
  size_t shown_for = 0;       // the member with its worst case
  Rendering rendering;
};

/// How a few members stand out from the rest.
struct Difference {
  enum class How : uint8_t { Leaks, DoesNotLeak, Larger };

  How how = How::Leaks;
  size_t finding = 0;
  std::vector<size_t> members;
  uint64_t least_bytes = 0;  // among them
  uint64_t usual_bytes = 0;  // the median of all
};

struct Unreadable {
  std::string what;
  Error error;
};

/// The findings of many processes, by signature. Each is its worst case, without its nodes.
struct JobReport : LeakReport {
  std::vector<Member> members;
  std::vector<Spread> spreads;  // one for each finding
  std::vector<Difference> differences;
  std::vector<uint64_t> missing_ranks;
  std::vector<Unreadable> unreadable;
};

/// "rank 2", "ranks 0-3, 7"; `ranks` ascend.
std::string describe_ranks(std::span<const uint64_t> ranks);
/// "ranks 0-3 and process 77", for indices into `members`.
std::string describe_members(std::span<const Member> members, std::span<const size_t> chosen);

}  // namespace unpin
