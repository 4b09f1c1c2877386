#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <map>
#include <optional>
#include "snapshot/model.h"

namespace unpin {

struct GpuState;
struct HostState;
struct Timeline;

/// Names and keys, end to end. Each is already printable (base/text.h).
struct StringTable {
  std::vector<char> bytes;
  Column<StringId, uint64_t> ends;

  std::string_view operator[](StringId id) const {
    const uint64_t start = id == StringId::Empty ? 0 : ends[StringId{raw(id) - 1}];
    return {bytes.data() + start, ends[id] - start};
  }
};

struct ProcessInfo {
  uint64_t pid = 0;
  std::string python;                 // "3.12.3"
  std::vector<std::string> runtimes;  // "torch 2.11.0"
  uint64_t captured_at = 0;           // seconds since 1970
  uint64_t paused_microseconds = 0;   // 0 when a debugger held the target
  bool collector_enabled = true;
  uint64_t resident_bytes = 0;   // 0 when it is not known
  uint64_t spare_bytes = 0;      // of host memory that was still to be had; likewise
  uint64_t python_children = 0;  // the processes under it that run Python
  std::vector<std::string> warnings;
  std::map<std::string, std::string> packages;  // the version of each imported library
  uint64_t started_at_ms = 0;                   // since 1970; 0 when it is not known
};

/// A process's objects and references at one moment: all that analysis may know. Made by a
/// SnapshotBuilder or read from a file, and not changed afterwards.
struct Snapshot {
  ProcessInfo process;
  StringTable strings;

  Column<NodeId, Address> address;
  Column<NodeId, ClassId> class_of;
  Column<NodeId, uint32_t> owners;  // the reference count that the object itself states
  Column<NodeId, uint32_t> size;    // of the object, without any buffer
  Column<NodeId, uint32_t> detail;  // its meaning depends on the shape: see the accessors
  Column<NodeId, Flags<NodeFlag>> flags;
  Column<NodeId, uint32_t> edges_end;

  Column<EdgeId, NodeId> target;
  Column<EdgeId, LabelId> label_of;

  Column<ClassId, Class> classes;
  std::vector<ClassId> ancestors;
  Column<LabelId, Label> labels;
  Column<ScopeId, Scope> scopes;
  std::vector<Site> sites;
  /// A `setattr` with a literal name, as Assign; a function that is passed as an argument, as Call.
  std::vector<Site> indirect_sites;
  std::vector<Store> stores;  // by edge
  Column<StackId, StackFrame> stacks;
  std::vector<RunningFrame> running_frames;  // by node
  std::vector<Ephemeron> ephemerons;         // by edge
  std::vector<Buffer> buffers;               // by node
  std::vector<Tensor> tensors;               // by node
  std::vector<int64_t> dimensions;
  std::vector<NativePayload> payloads;  // by node
  std::vector<LostCount> lost_counts;   // by node
  std::vector<Allocation> allocations;  // by node
  std::vector<IdleVariable> idle_variables;
  std::shared_ptr<const Timeline> timeline;  // null unless it was taken at a peak or a failure
  std::shared_ptr<const GpuState> gpu;       // null in a file from before it was recorded
  std::shared_ptr<const HostState> host;     // likewise

  uint32_t node_count() const { return address.size(); }
  IdRange<NodeId> nodes() const { return address.ids(); }
  IdRange<EdgeId> edges(NodeId node) const {
    return {raw(node) == 0 ? 0 : edges_end[NodeId{raw(node) - 1}], edges_end[node]};
  }
  NodeId holder(EdgeId edge) const;

  const Class& type(NodeId node) const { return classes[class_of[node]]; }
  Shape shape(NodeId node) const { return type(node).shape; }
  bool has(NodeId node, NodeFlag flag) const { return flags[node].has(flag); }
  const Label& label(EdgeId edge) const { return labels[label_of[edge]]; }
  bool holds(EdgeId edge) const { return label(edge).strength != Strength::Weak; }
  std::span<const ClassId> ancestors_of(ClassId id) const {
    return std::span(ancestors).subspan(classes[id].first_ancestor, classes[id].ancestor_count);
  }

  /// The object that a folded node is part of; any other node itself.
  NodeId unfolded(NodeId node) const;
  /// What users see at the end of an edge to `node`: the content of a cell, the owner of a part.
  NodeId shown(NodeId node) const;

  /// The code of a function, frame or generator, or a module's own scope.
  ScopeId scope(NodeId node) const;
  /// The stack that ends in a running frame; None for any other node.
  StackId stack_of(NodeId frame) const;
  /// The scope of a running frame, then those of its callers; empty for any other node. A frame
  /// whose code could not be read is left out.
  std::vector<ScopeId> scopes_on_stack(NodeId frame) const;
  /// How many entries a bounded container may have. Nothing if that was not recorded.
  std::optional<uint32_t> size_limit(NodeId node) const {
    const bool is_known =
        has(node, NodeFlag::Bounded) && !has(node, NodeFlag::Folded) && detail[node] != kNone;
    return is_known ? std::optional(detail[node]) : std::nullopt;
  }
  /// The class that a class object stands for.
  ClassId defined_class(NodeId node) const;
  /// The text of a string that is a key, or a thread's or graph's name; empty when it was not kept.
  std::string_view text(NodeId node) const;

  /// The key that a WhileKeyLives edge depends on, or the key of a Value edge's entry.
  NodeId key_of(EdgeId edge) const;
  /// The first edge called `name`, looking inside folded parts, and its target.
  EdgeId edge_named(NodeId node, std::string_view name) const;
  NodeId follow(NodeId node, std::string_view name) const;

  const Buffer* buffer(NodeId node) const;
  /// None if it is not known.
  StackId allocated_on(NodeId buffer) const;
  uint64_t native_bytes(NodeId node) const;
  const Tensor* tensor(NodeId node) const;
  std::span<const int64_t> shape_of(const Tensor& tensor) const;
  /// The bytes that the tensor's own elements take, which for a view may be few.
  uint64_t element_bytes(const Tensor& tensor) const;
};

/// Numbers and strings: they hold nothing, and as keys they have no life of their own.
constexpr bool is_plain_value(Shape shape) {
  return shape == Shape::Scalar || shape == Shape::Text || shape == Shape::Integer;
}

constexpr bool is_entry(LabelKind kind) {
  return kind == LabelKind::Item || kind == LabelKind::Element || kind == LabelKind::Key ||
         kind == LabelKind::Value || kind == LabelKind::Native;
}

constexpr bool has_text(Shape shape) {
  return shape == Shape::Text || shape == Shape::Thread || shape == Shape::Graph;
}

constexpr bool has_scope(Shape shape) {
  return shape == Shape::Function || shape == Shape::Frame || shape == Shape::Generator ||
         shape == Shape::Code || shape == Shape::Module;
}

}  // namespace unpin
