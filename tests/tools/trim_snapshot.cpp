// trim_snapshot IN OUT [OLD=NEW...] makes a snapshot small enough to commit as a golden. It keeps
// what holds the buffers and what `__main__` owns, and replaces OLD by NEW in every string.
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <cstdio>
#include <map>
#include <set>

#include "analysis/retention/describe.h"
#include "analysis/retention/ownership.h"
#include "snapshot/builder.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

using Renames = std::vector<std::pair<std::string, std::string>>;

/// The nodes that the user's module reaches without entering a library's code.
std::vector<NodeId> owned_by_main(const Snapshot& from) {
  constexpr size_t kMost = 20'000;
  std::vector<NodeId> nodes;
  for (const NodeId node : from.nodes()) {
    if (from.shape(node) == Shape::Module && scope_name(from, from.scope(node)) == "__main__")
      nodes.push_back(node);
  }
  std::set<NodeId> seen(nodes.begin(), nodes.end());
  for (size_t next = 0; next < nodes.size() && nodes.size() < kMost; ++next) {
    for (const EdgeId edge : from.edges(nodes[next])) {
      const NodeId target = from.target[edge];
      const NodeId owner = from.unfolded(target);
      const bool is_code = has_scope(from.shape(owner)) || from.shape(owner) == Shape::Class;
      const bool is_foreign = is_code && origin_of(from, owner) != Origin::User;
      if (from.holds(edge) && !is_foreign && from.label(edge).kind != LabelKind::Fixed &&
          seen.insert(target).second)
        nodes.push_back(target);
    }
  }
  return nodes;
}

class Trimmer {
 public:
  Trimmer(const Snapshot& from, Renames renames) : from_(from), renames_(std::move(renames)) {}

  Snapshot run() && {
    choose_nodes();
    for (auto& [old, id] : nodes_) id = builder_.add_node(from_.address[old], type_of(old), 0);
    for (const auto& [old, id] : nodes_) copy_node(old, id);
    for (const auto& [old, id] : nodes_) copy_edges(old);
    copy_sites();
    builder_.draft().process = from_.process;
    builder_.draft().gpu = from_.gpu;
    return std::move(builder_).finish();
  }

 private:
  void choose_nodes() {
    Ownership ownership(from_);
    std::vector<NodeId> seeds;
    seeds.reserve(from_.buffers.size());
    for (const Buffer& buffer : from_.buffers) seeds.push_back(buffer.node);
    for (const NodeId node : ownership.region_of(seeds).nodes) whole_.insert(node);
    for (const NodeId node : owned_by_main(from_)) whole_.insert(node);
    for (const NodeId node : from_.nodes()) {
      const bool runs = from_.shape(node) == Shape::Frame || from_.shape(node) == Shape::Thread;
      if (runs && from_.has(node, NodeFlag::Root)) add(node);
    }
    // Reports describe a holder by its neighbours, such as a method's function or an entry's key.
    for (const NodeId node : whole_) {
      add(node);
      for (const EdgeId edge : from_.edges(node)) {
        if (from_.edges(node).size() <= kWidest || whole_.contains(from_.target[edge])) {
          add(from_.target[edge]);
          add(from_.key_of(edge));
        }
      }
    }
  }

  void add(NodeId node) {
    if (node == NodeId::None || !nodes_.try_emplace(node).second) return;
    add(from_.unfolded(node));
    if (const Tensor* tensor = from_.tensor(node)) add(tensor->storage);
  }

  StringId string(StringId id) {
    return builder_.string(absl::StrReplaceAll(std::string(from_.strings[id]), renames_));
  }

  ClassId type_of(NodeId node) { return type(from_.class_of[node]); }

  ClassId type(ClassId old) {
    if (const auto known = classes_.find(old); known != classes_.end()) return known->second;
    std::vector<ClassId> ancestors;
    for (const ClassId ancestor : from_.ancestors_of(old)) ancestors.push_back(type(ancestor));
    Snapshot& to = builder_.draft();
    Class copy = from_.classes[old];
    copy.name = string(copy.name);
    copy.module = string(copy.module);
    copy.first_ancestor = to.ancestors.size();
    to.ancestors.insert(to.ancestors.end(), ancestors.begin(), ancestors.end());
    return classes_[old] = to.classes.add(copy);
  }

  ScopeId scope(ScopeId old) {
    if (const auto known = scopes_.find(old); known != scopes_.end()) return known->second;
    Scope copy = from_.scopes[old];
    copy.name = string(copy.name);
    copy.file = string(copy.file);
    return scopes_[old] = builder_.draft().scopes.add(copy);
  }

  StackId stack(StackId old) {
    if (old == StackId::None) return old;
    StackFrame copy = from_.stacks[old];
    copy.caller = stack(copy.caller);
    if (copy.scope != ScopeId::None) copy.scope = scope(copy.scope);
    return builder_.stack(copy);
  }

  uint32_t detail_of(NodeId old) {
    const uint32_t detail = from_.detail[old];
    if (detail == kNone) return kNone;
    if (from_.has(old, NodeFlag::Folded)) return raw(nodes_.at(NodeId{detail}));
    if (has_scope(from_.shape(old))) return raw(scope(ScopeId{detail}));
    if (has_text(from_.shape(old))) return raw(string(StringId{detail}));
    return from_.shape(old) == Shape::Class ? raw(type(ClassId{detail})) : detail;
  }

  void copy_node(NodeId old, NodeId id) {
    Snapshot& to = builder_.draft();
    to.owners[id] = from_.owners[old];
    to.size[id] = from_.size[old];
    to.flags[id] = from_.flags[old];
    to.detail[id] = detail_of(old);
    if (const StackId frames = from_.stack_of(old); frames != StackId::None)
      builder_.add_running_frame(id, stack(frames));
    if (const Buffer* buffer = from_.buffer(old))
      to.buffers.push_back({id, string(buffer->device), buffer->bytes, buffer->data});
    if (const Tensor* tensor = from_.tensor(old)) {
      Tensor copy = *tensor;
      copy.node = id;
      copy.dtype = string(copy.dtype);
      if (copy.storage != NodeId::None) copy.storage = nodes_.at(copy.storage);
      builder_.add_tensor(
          copy, tensor->rank == kNone ? std::nullopt : std::optional(from_.shape_of(*tensor)));
    }
  }

  // A node that loses a holder keeps its count, so it looks held by native code and stays alive.
  void copy_edges(NodeId old) {
    for (const EdgeId edge : from_.edges(old)) {
      const NodeId key = from_.key_of(edge);
      if (!nodes_.contains(from_.target[edge]) || (key != NodeId::None && !nodes_.contains(key)))
        continue;
      Label label = from_.label(edge);
      names_.insert(label.name);
      label.name = string(label.name);
      const bool is_keyed = label.strength == Strength::WhileKeyLives;
      if (is_keyed) label.strength = Strength::Strong;
      const EdgeId id = builder_.add_edge(nodes_.at(from_.target[edge]), builder_.label(label));
      if (is_keyed) builder_.hold_while_key_lives(id, nodes_.at(key));
    }
    builder_.close_node();
  }

  void copy_sites() {
    std::set<StringId> files;
    for (const auto& [old, id] : scopes_) files.insert(from_.scopes[old].file);
    std::set<std::string_view> classes;
    for (const auto& [old, id] : classes_) classes.insert(from_.strings[from_.classes[old].name]);
    for (Site site : from_.sites) {
      const Scope& where = from_.scopes[site.scope];
      const std::string_view name = from_.strings[where.name];
      const bool is_near =
          files.contains(where.file) || classes.contains(name.substr(0, name.find('.')));
      if (where.origin != Origin::User && !(is_near && names_.contains(site.name))) continue;
      site.name = string(site.name);
      site.scope = scope(site.scope);
      builder_.draft().sites.push_back(site);
    }
  }

  static constexpr size_t kWidest = 16;

  const Snapshot& from_;
  Renames renames_;
  SnapshotBuilder builder_;
  std::set<NodeId> whole_;  // the nodes that are kept for their own sake
  std::map<NodeId, NodeId> nodes_;
  std::map<ClassId, ClassId> classes_;
  std::map<ScopeId, ScopeId> scopes_;
  std::set<StringId> names_;
};

}  // namespace
}  // namespace unpin

int main(int argc, char** argv) {
  if (argc < 3) return std::fputs("usage: trim_snapshot IN OUT [OLD=NEW...]\n", stderr), 2;
  unpin::Renames renames;
  for (int index = 3; index < argc; ++index) renames.push_back(absl::StrSplit(argv[index], '='));
  unpin::Progress progress;
  const auto saved = unpin::load_snapshot(argv[1], progress).and_then([&](unpin::Snapshot&& from) {
    return unpin::save_snapshot(unpin::Trimmer(from, renames).run(), argv[2], progress);
  });
  if (!saved) std::fprintf(stderr, "%s\n", saved.error().cause.c_str());
  return saved ? 0 : 2;
}
