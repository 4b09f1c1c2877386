#include "heap.h"

#include "analysis/diagnose.h"

namespace unpin::testing {

Heap::Heap() : main_(builtin("module", Shape::Module)) {
  Snapshot& draft = builder_.draft();
  draft.process.python = "3.12.0";
  draft.detail[main_] = raw(draft.scopes.add(
      {.name = builder_.string("__main__"), .file = builder_.string("train.py"), .is_module = 1}));
  mark(main_, NodeFlag::Root);
}

NodeId Heap::add(const std::string& name, Class type) {
  Snapshot& draft = builder_.draft();
  type.name = builder_.string(name);
  if (!classes_.contains(name)) classes_[name] = draft.classes.add(type);
  const NodeId node =
      builder_.add_node(Address{0x100000 + uint64_t{64} * draft.node_count()}, classes_[name], 0);
  draft.size[node] = 64;
  mark(node, NodeFlag::Tracked);
  return node;
}

ScopeId Heap::scope(const std::string& name, Origin origin) {
  if (!scopes_.contains(name)) {
    const char* file = origin == Origin::User ? "train.py" : "/env/site-packages/library/core.py";
    scopes_[name] = builder_.draft().scopes.add({.name = builder_.string(name),
                                                 .file = builder_.string(file),
                                                 .line = 10,
                                                 .origin = origin});
  }
  return scopes_[name];
}

NodeId Heap::object(const std::string& type, Origin origin, Flags<ClassFlag> flags) {
  return add(type, {.module = builder_.string(origin == Origin::User ? "__main__" : "library"),
                    .origin = origin,
                    .flags = flags});
}

NodeId Heap::builtin(const std::string& type, Shape shape) { return add(type, {.shape = shape}); }

NodeId Heap::text(const std::string& value) {
  const NodeId node = builtin("str", Shape::Text);
  builder_.draft().detail[node] = raw(builder_.string(value));
  return node;
}

NodeId Heap::function(const std::string& name, Origin origin) {
  const NodeId node = builtin("function", Shape::Function);
  builder_.draft().detail[node] = raw(scope(name, origin));
  return node;
}

NodeId Heap::view(NodeId tensor, uint64_t bytes) {
  const auto& tensors = builder_.draft().tensors;
  const auto base = std::ranges::find(tensors, tensor, &Tensor::node);
  const NodeId storage = base == tensors.end() ? tensor : base->storage;
  const NodeId node = add(
      "Tensor",
      {.shape = Shape::Tensor, .origin = Origin::Library, .flags = ClassFlag::WeakReferenceable});
  const auto length = static_cast<int64_t>(bytes / 4);
  builder_.add_tensor(
      {.node = node, .storage = storage, .dtype = builder_.string("float32"), .element_bytes = 4},
      std::span(&length, 1));
  edge(node, LabelKind::Fixed, "<storage>", storage, LabelFlag::Hidden);
  if (storage != tensor) edge(node, LabelKind::Fixed, "_base", tensor, LabelFlag::Hidden);
  return node;
}

NodeId Heap::tensor(uint64_t bytes, const std::string& device) {
  const NodeId storage = builtin("Storage", Shape::Storage);
  builder_.draft().buffers.push_back(
      {storage, builder_.string(device), bytes, Address{uint64_t{raw(storage)} << 36U}});
  return view(storage, bytes);
}

NodeId Heap::edge(NodeId holder, LabelKind kind, const std::string& name, NodeId target,
                  Flags<LabelFlag> flags) {
  edges_[holder].push_back({target, builder_.label(kind, name, flags)});
  hold_natively(target);
  return target;
}

NodeId Heap::capture(NodeId function, const std::string& name, NodeId target) {
  const NodeId cell = edge(function, LabelKind::Capture, name, builtin("cell", Shape::Cell));
  return edge(cell, LabelKind::Through, "", target);
}

NodeId Heap::insert(NodeId dict, NodeId key, NodeId value) {
  edge(dict, LabelKind::Key, "", key);
  return edge(dict, LabelKind::Value, "", value);
}

NodeId Heap::insert_weakly(NodeId dict, NodeId key, NodeId value) {
  insert(dict, builtin("ReferenceType", Shape::WeakRef), value);
  edges_[dict].back().key = key;
  return value;
}

void Heap::weak_reference(NodeId holder, const std::string& name, NodeId target) {
  edges_[holder].push_back(
      {target, builder_.label({.name = builder_.string(name), .strength = Strength::Weak})});
}

NodeId Heap::registry(const std::string& name, NodeId container) {
  site("register", {.line = 20, .space = Namespace::Global, .action = SiteAction::Add}, name);
  return global(name, container);
}

void Heap::site(const std::string& function, Site site, const std::string& name, Origin origin) {
  site.name = builder_.string(name);
  site.scope = scope(function, origin);
  builder_.draft().sites.push_back(site);
}

Snapshot Heap::finish() const {
  SnapshotBuilder builder = builder_;
  for (const auto& [holder, edges] : edges_) {
    while (builder.open_node() != holder) builder.close_node();
    for (const Edge& edge : edges) {
      const EdgeId id = builder.add_edge(edge.target, edge.label);
      if (edge.key != NodeId::None) builder.hold_while_key_lives(id, edge.key);
    }
  }
  return std::move(builder).finish();
}

Diagnosis::Diagnosis(const Heap& heap, LeakOptions options) : snapshot(heap.finish()) {
  Progress progress;
  RetentionGraph retention(snapshot, progress);
  report = diagnose(retention, options);
}

std::vector<std::string> Diagnosis::labels(size_t finding, size_t fix) const {
  std::vector<std::string> labels;
  for (const FixEdge& edge : report.findings.at(finding).fixes.at(fix).edges)
    labels.push_back(edge.edges.label);
  return labels;
}

}  // namespace unpin::testing
