#include "analysis/diagnosis/leaks.h"

#include <fmt/format.h>

#include <map>

#include "analysis/diagnosis/explanation.h"
#include "analysis/diagnosis/lost_counts.h"
#include "analysis/diagnosis/native_leaks.h"
#include "base/parallel.h"
#include "base/text.h"

namespace unpin {
namespace {

struct Garbage {
  uint64_t objects = 0;
  uint64_t bytes = 0;
  uint64_t native_bytes = 0;
  uint64_t excused_bytes = 0;  // a part of the two above

  uint64_t weight() const { return bytes + native_bytes - excused_bytes; }
};

/// Imports leave small dead classes behind, as `inspect.signature` does for each builtin. A class
/// is always in a cycle, so there is nothing to cut; steps show whether they pile up.
void excuse_library_classes(const Snapshot& snapshot, uint64_t min_bytes,
                            std::map<NodeId, Garbage>& weights) {
  for (auto& [start, garbage] : weights) {
    const ClassId id = snapshot.defined_class(start);
    if (id != ClassId::None && snapshot.classes[id].origin != Origin::User &&
        garbage.weight() < min_bytes)
      garbage.excused_bytes = garbage.weight();
  }
}

/// The dead objects that each outermost cycle keeps, by its start. One that two cycles share goes
/// to the first.
std::map<NodeId, Garbage> weigh_cycles(const Snapshot& snapshot, const Simulation& simulation) {
  std::map<NodeId, Garbage> weights;
  const Buckets out = arcs_by_source(simulation.region.size(), simulation.tree.dead_arcs);
  std::vector<bool> counted(simulation.region.size());
  for (const Cycle& cycle : simulation.tree.cycles) {
    if (!cycle.is_outermost) continue;
    Garbage& garbage = weights[simulation.region.nodes[cycle.start]];
    counted[cycle.start] = true;
    for (std::vector<uint32_t> pending{cycle.start}; !pending.empty();) {
      const uint32_t node = pending.back();
      pending.pop_back();
      ++garbage.objects;
      garbage.bytes += snapshot.size[simulation.region.nodes[node]];
      garbage.native_bytes += snapshot.native_bytes(simulation.region.nodes[node]);
      for (const uint32_t arc : out[node]) {
        const uint32_t next = simulation.tree.dead_arcs[arc].to;
        if (!counted[next]) pending.push_back(next);
        counted[next] = true;
      }
    }
  }
  return weights;
}

struct SmallLeak {
  HolderGroup group;
  Garbage garbage;
  uint64_t bytes = 0;
};

class LeakFinder {
 public:
  LeakFinder(RetentionGraph& retention, const LeakOptions& options)
      : retention_(retention),
        snapshot_(retention.snapshot()),
        options_(options),
        unclaimed_(weigh_cycles(snapshot_, retention.as_captured())),
        lost_(retention) {
    excuse_library_classes(snapshot_, options.min_bytes, unclaimed_);
  }

  LeakReport run() && {
    report_.warnings = snapshot_.process.warnings;
    if (const uint64_t children = snapshot_.process.python_children; children != 0) {
      report_.doubts.push_back(
          fmt::format("{} not read: give `unpin leaks` --children, or a child's id.",
                      children == 1 ? "A Python child process was"
                                    : format_count(children) + " Python child processes were"));
    }
    const std::vector<NodeId> buffers = buffer_nodes(snapshot_);
    summarise_devices(buffers);
    const auto add_findings = [&] {
      for (const HolderGroup& group : group_by_holders(retention_, buffers)) add(group);
      add_empty_cycles();
      add_small_leaks();
      add_lost_counts();
      add_payloads();
      add_native_leaks();
    };
    side_by_side(
        retention_.progress(), add_findings,
        [&](Progress&) { report_.accounting = account_for(retention_); }, "counting references");
    return std::move(report_);
  }

 private:
  void summarise_devices(std::span<const NodeId> buffers) {
    for (const DeviceBytes& total : bytes_by_device(snapshot_, buffers)) {
      DeviceSummary& summary = report_.devices.emplace_back(DeviceSummary{total});
      for (const Buffer& buffer : snapshot_.buffers) {
        if (buffer.device == total.device && retention_.life(buffer.node) != Life::Reachable)
          summary.leaked_bytes += buffer.bytes;
      }
    }
  }

  Garbage claim_cycles(const Region& region) {
    Garbage sum;
    for (const NodeId node : region.nodes) {
      const auto cycle = unclaimed_.extract(node);
      if (cycle.empty()) continue;
      sum.objects += cycle.mapped().objects;
      sum.bytes += cycle.mapped().bytes;
      sum.native_bytes += cycle.mapped().native_bytes;
      sum.excused_bytes += cycle.mapped().excused_bytes;
    }
    return sum;
  }

  void add(const HolderGroup& group) {
    const uint64_t bytes = buffer_bytes(snapshot_, group.targets);
    if (is_rooted(group.life)) {
      const bool is_minor = bytes < options_.min_bytes;
      if (is_minor && !options_.all) return fold(group, bytes);
      return list(group, retention_.region_of(group.targets), {}, is_minor);
    }
    const Region region = retention_.region_of(group.targets);
    const Garbage garbage = claim_cycles(region);
    if (std::max(bytes, garbage.weight()) >= options_.min_bytes)
      return list(group, region, garbage, false);
    small_leaks_.push_back({group, garbage, bytes});
  }

  /// Leaks that are each under the threshold can be over it together. The largest then stand for
  /// all.
  void add_small_leaks() {
    // Imports alone leave a few MiB of dead objects, so those must add up to far more than buffers.
    constexpr uint64_t kObjectsToBuffers = 16;
    constexpr size_t kMostListed = 3;
    uint64_t buffers = 0, objects = 0;
    for (const SmallLeak& leak : small_leaks_) {
      buffers += leak.bytes;
      objects += leak.garbage.weight();
    }
    const bool is_by_buffers = buffers >= options_.min_bytes;
    const bool are_many = is_by_buffers || objects / kObjectsToBuffers >= options_.min_bytes;
    if (are_many) {
      std::ranges::stable_sort(small_leaks_, std::greater(), [&](const SmallLeak& leak) {
        return is_by_buffers ? leak.bytes : leak.garbage.weight();
      });
    }
    size_t count = 0;
    for (const auto& [group, garbage, bytes] : small_leaks_) {
      const bool counts = are_many && (!is_by_buffers || bytes != 0);
      count += size_t{counts};
      const bool stands_for_all = counts && count <= kMostListed;
      if (stands_for_all || options_.all) {
        list(group, retention_.region_of(group.targets), garbage, !stands_for_all);
        report_.findings.back().is_one_of_many = stands_for_all;
      } else {
        fold(group, bytes);
      }
    }
    if (count == 0) return;
    report_.warnings.push_back(fmt::format(
        "{} are each under --min-bytes, but keep {} together. The largest stand for them.",
        counted(count, "leak"), format_bytes(is_by_buffers ? buffers : objects)));
  }

  void fold(const HolderGroup& group, uint64_t bytes) {
    report_.folded.bytes += bytes;
    report_.folded.findings += uint64_t{bytes != 0};
    if (bytes == 0) report_.folded.empty_cycles += group.targets.size();
  }

  void list(const HolderGroup& group, const Region& region, const Garbage& garbage, bool is_minor) {
    Finding finding = explain(retention_, group, region);
    finding.objects = garbage.objects;
    finding.object_bytes = garbage.bytes;
    finding.native_bytes = garbage.native_bytes;
    finding.is_minor = is_minor;
    if (group.life == Life::Lost) lost_.claim(region, finding);
    if (group.rest == HolderGroup::Rest::Untested && !is_minor) {
      finding.warning = fmt::format("Finding {} ({}) has more holders than unpin followed.",
                                    finding.signature, format_bytes(finding.bytes));
      report_.warnings.push_back(finding.warning);
    }
    report_.findings.push_back(std::move(finding));
  }

  void add_empty_cycles() {
    std::vector<NodeId> starts;
    uint64_t bytes = 0;
    for (const auto& [start, garbage] : unclaimed_) {
      starts.push_back(start);
      bytes += garbage.weight();
    }
    if (bytes < options_.min_bytes && !options_.all) {
      report_.folded.empty_cycles += starts.size();
      return;
    }
    for (const HolderGroup& group : group_by_holders(retention_, starts)) add(group);
  }

  void add_lost_counts() {
    for (Finding& finding : lost_.remaining(options_.min_bytes)) {
      if (finding.is_minor && !options_.all) {
        report_.folded.lost_counts += finding.instances;
      } else {
        report_.findings.push_back(std::move(finding));
      }
    }
  }

  /// Reachable objects with native memory. That of dead ones is counted with their cycles.
  void add_payloads() {
    constexpr uint64_t kLeastListed = uint64_t{64} << 10U;
    std::vector<NodeId> nodes = payload_nodes(snapshot_);
    std::erase_if(nodes, [&](NodeId node) {
      return retention_.life(node) != Life::Reachable || snapshot_.has(node, NodeFlag::Root);
    });
    for (const HolderGroup& group : group_by_holders(retention_, nodes)) {
      const uint64_t bytes = native_bytes(snapshot_, group.targets);
      if (bytes < (options_.all ? kLeastListed : options_.min_bytes)) continue;
      Finding finding = explain(retention_, group, retention_.region_of(group.targets));
      if (Finding* known = with_holders_of(finding)) {
        known->native_bytes += bytes;
        continue;
      }
      // Libraries keep tables and contexts for good, which are of no concern unless they grow.
      const FixEdge* edge = finding.first_edge();
      finding.native_bytes = bytes;
      finding.is_minor = bytes < options_.min_bytes || edge == nullptr ||
                         (!edge->source.in_user_code && edge->edges.origin != Origin::User);
      if (options_.all || !finding.is_minor) report_.findings.push_back(std::move(finding));
    }
  }

  Finding* with_holders_of(const Finding& finding) {
    const auto same = std::ranges::find_if(report_.findings, [&](const Finding& known) {
      return !known.is_minor && known.kind == finding.kind && !known.holders.empty() &&
             std::ranges::equal(known.holders, finding.holders, {}, &EdgeClass::identity,
                                &EdgeClass::identity);
    });
    return same == report_.findings.end() ? nullptr : &*same;
  }

  void add_native_leaks() {
    for (Finding& finding : find_native_leaks(snapshot_, options_.min_bytes)) {
      if (options_.all || !finding.is_minor) report_.findings.push_back(std::move(finding));
    }
  }

  RetentionGraph& retention_;
  const Snapshot& snapshot_;
  const LeakOptions& options_;
  std::map<NodeId, Garbage> unclaimed_;
  std::vector<SmallLeak> small_leaks_;
  LostCounts lost_;
  LeakReport report_;
};

}  // namespace

bool LeakReport::has_leak() const { return std::ranges::any_of(findings, &Finding::fails_check); }

void LeakReport::Folded::add(const Finding& finding) {
  bytes += finding.bytes;
  if (finding.bytes != 0) {
    ++findings;
  } else if (!finding.is_past() && (finding.kind != Kind::Retained || finding.native_bytes == 0) &&
             !finding.is_native()) {
    (finding.kind == Kind::Refcount ? lost_counts : empty_cycles) += finding.instances;
  }
}

LeakReport find_leaks(RetentionGraph& retention, const LeakOptions& options) {
  return LeakFinder(retention, options).run();
}

}  // namespace unpin
