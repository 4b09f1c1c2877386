#pragma once

#include <map>
#include <string>
#include <vector>

#include "analysis/diagnosis/leaks.h"
#include "snapshot/builder.h"

namespace unpin::testing {

inline constexpr uint64_t kMiB = uint64_t{1} << 20U;

/// Builds a snapshot in a few lines. Every node's count equals its edges, unless `hold_natively`
/// adds to it.
class Heap {
 public:
  Heap();

  NodeId object(const std::string& type, Origin origin = Origin::User,
                Flags<ClassFlag> flags = ClassFlag::WeakReferenceable);
  NodeId builtin(const std::string& type, Shape shape);
  NodeId list() { return builtin("list", Shape::List); }
  NodeId dict() { return builtin("dict", Shape::Dict); }
  NodeId text(const std::string& value);
  NodeId function(const std::string& name, Origin origin = Origin::User);
  /// A float32 vector with a storage of its own.
  NodeId tensor(uint64_t bytes, const std::string& device = "cpu");
  NodeId view(NodeId tensor, uint64_t bytes);

  /// Each returns `target`, so that calls nest.
  NodeId edge(NodeId holder, LabelKind kind, const std::string& name, NodeId target,
              Flags<LabelFlag> flags = {});
  NodeId global(const std::string& name, NodeId target) {
    return edge(main_, LabelKind::Global, name, target);
  }
  NodeId set(NodeId holder, const std::string& name, NodeId target) {
    return edge(holder, LabelKind::Attribute, name, target);
  }
  NodeId append(NodeId list, NodeId target) { return edge(list, LabelKind::Item, "", target); }
  NodeId capture(NodeId function, const std::string& name, NodeId target);
  NodeId insert(NodeId dict, NodeId key, NodeId value);
  NodeId insert_weakly(NodeId dict, NodeId key, NodeId value);
  void weak_reference(NodeId holder, const std::string& name, NodeId target);

  /// A global container that a function appends to.
  NodeId registry(const std::string& name, NodeId container);
  void site(const std::string& function, Site site, const std::string& name,
            Origin origin = Origin::User);
  void mark(NodeId node, NodeFlag flag) { builder_.draft().flags[node].set(flag); }
  void hold_natively(NodeId node) { ++builder_.draft().owners[node]; }
  void miscount(NodeId node) { --builder_.draft().owners[node]; }

  ProcessInfo& process() { return builder_.draft().process; }

  Snapshot finish() const;

 private:
  struct Edge {
    NodeId target;
    LabelId label;
    NodeId key = NodeId::None;
  };

  NodeId add(const std::string& name, Class type);
  ScopeId scope(const std::string& name, Origin origin);

  SnapshotBuilder builder_;
  std::map<std::string, ClassId> classes_;
  std::map<std::string, ScopeId> scopes_;
  std::map<NodeId, std::vector<Edge>> edges_;
  NodeId main_;
};

/// The report on a heap, with advice.
struct Diagnosis {
  explicit Diagnosis(const Heap& heap, LeakOptions options = {});

  const Finding& first() const { return report.findings.at(0); }
  std::vector<std::string> labels(size_t finding = 0, size_t fix = 0) const;
  const std::string& advice() const { return first().fixes.at(0).advice; }

  Snapshot snapshot;
  LeakReport report;
};

}  // namespace unpin::testing
