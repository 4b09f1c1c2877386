#include "capture/python/naming.h"

#include "snapshot/queries.h"

namespace unpin::python {
namespace {

constexpr uint64_t kLongestKey = 120;

/// Keeps the text or number of a key. This is the only place where a string's value is stored.
void keep_key(Walker& walker, NodeId key) {
  Snapshot& draft = walker.draft();
  if (key == NodeId::None || draft.detail[key] != kNone) return;
  if (draft.shape(key) == Shape::Text) {
    draft.detail[key] =
        raw(walker.builder().string(walker.values().string(draft.address[key], kLongestKey)));
  } else if (draft.shape(key) == Shape::Integer) {
    draft.detail[key] = walker.values().small_integer(draft.address[key]).value_or(kNone);
  }
}

class Namer {
 public:
  explicit Namer(Walker& walker)
      : walker_(walker),
        builder_(walker.builder()),
        draft_(walker.draft()),
        closure_(fixed("__closure__")),
        defaults_(fixed("__defaults__")),
        keyword_defaults_(fixed("__kwdefaults__")),
        frame_locals_(fixed("f_locals")),
        threads_(fixed("<threads>")),
        finalizers_(draft_, {{"weakref", "finalize"}}),
        wrappers_(draft_, {{"weakref", "WeakKeyDictionary"},
                           {"weakref", "WeakValueDictionary"},
                           {"_weakrefset", "WeakSet"},
                           {"torch.utils.weak", "WeakIdKeyDictionary"}}) {}

  void run() {
    std::vector<NodeId> modules, wrappers;
    for (const NodeId node : draft_.nodes()) {
      if (draft_.shape(node) == Shape::Module) modules.push_back(node);
      if (wrappers_.contains(node)) wrappers.push_back(node);
    }
    // A module's globals are also the locals of its frame; the module has the better claim.
    for (const NodeId module : modules) {
      for (const EdgeId edge : draft_.edges(module)) fold_part(module, edge);
    }
    for_each_edge_labelled({walker_.labels().instance_dict, closure_, defaults_, keyword_defaults_,
                            frame_locals_, threads_},
                           [&](NodeId holder, EdgeId edge) {
                             if (draft_.shape(holder) != Shape::Module) fold_part(holder, edge);
                           });
    for (const NodeId wrapper : wrappers) fold_wrapped_container(wrapper);
    for (const NodeId node : draft_.nodes()) {
      if (draft_.shape(node) == Shape::Dict) name_entries(node);
    }
  }

 private:
  LabelId fixed(std::string_view name) { return builder_.label(LabelKind::Fixed, name); }

  /// Visits every edge that has one of `labels`. One pass over the column of labels is faster than
  /// a loop over each node's few edges.
  template <typename Visit>
  void for_each_edge_labelled(std::initializer_list<LabelId> labels, Visit visit) {
    std::vector<uint8_t> is_wanted(raw(std::max(labels)) + size_t{2});
    for (const LabelId label : labels) is_wanted[raw(label)] = 1;
    NodeId holder{};
    for (const EdgeId edge : draft_.label_of.ids()) {
      if (is_wanted[std::min<size_t>(raw(draft_.label_of[edge]), is_wanted.size() - 1)] == 0)
        continue;
      while (draft_.edges_end[holder] <= raw(edge)) holder = NodeId{raw(holder) + 1};
      visit(holder, edge);
    }
  }

  void fold_part(NodeId node, EdgeId edge) {
    const LabelId label = draft_.label_of[edge];
    if (label == walker_.labels().instance_dict) {
      const bool is_module = draft_.shape(node) == Shape::Module;
      fold_namespace(walker_, node, edge, is_module ? LabelKind::Global : LabelKind::Attribute);
      draft_.flags[draft_.target[edge]].set(NodeFlag::Root,
                                            is_module && draft_.has(node, NodeFlag::Root));
    } else if (label == closure_ || label == defaults_) {
      fold_variables(node, edge);
    } else if (label == keyword_defaults_) {
      fold_namespace(walker_, node, edge, LabelKind::Default);
    } else if (label == frame_locals_) {
      if (!draft_.has(draft_.target[edge], NodeFlag::Folded))
        fold_namespace(walker_, node, edge, LabelKind::Local);
    } else if (label == threads_) {
      fold_thread_local(node, edge);
    }
  }

  LabelId variable(LabelKind kind, Address name) {
    const auto [entry, is_new] = variables_.try_emplace({kind, name});
    if (is_new) entry->second = builder_.label(kind, walker_.values().string(name));
    return entry->second;
  }

  /// Names a function's cells or default values after its variables.
  void fold_variables(NodeId function, EdgeId edge) {
    const NodeId tuple = draft_.target[edge];
    const bool is_closure = draft_.label_of[edge] == closure_;
    const bool is_shared =
        draft_.has(tuple, NodeFlag::Folded) || (!is_closure && draft_.owners[tuple] != 1);
    if (is_shared || draft_.shape(tuple) != Shape::Tuple) return;
    const Code* found = walker_.codes().of(draft_.scope(function));
    if (found == nullptr) return;
    const Code& code = *found;
    const uint32_t count = draft_.edges(tuple).size();
    const uint64_t end = is_closure ? code.slot_names.size() : code.argument_count;
    if (count > end) return;
    uint64_t slot = end - count;
    for (const EdgeId item : draft_.edges(tuple)) {
      draft_.label_of[item] =
          variable(is_closure ? LabelKind::Capture : LabelKind::Default, code.slot_names[slot++]);
    }
    builder_.fold(function, edge);
  }

  void fold_thread_local(NodeId local, EdgeId threads) {
    builder_.fold(local, threads);
    for (const EdgeId entry : draft_.edges(draft_.target[threads])) {
      if (draft_.label_of[entry] == walker_.labels().value)
        fold_namespace(walker_, local, entry, LabelKind::Attribute);
    }
  }

  void fold_wrapped_container(NodeId wrapper) {
    const EdgeId data = draft_.edge_named(wrapper, "data");
    if (data != EdgeId::None && !draft_.has(draft_.target[data], NodeFlag::Folded))
      builder_.fold(wrapper, data);
  }

  NodeId watched_by(NodeId reference) const {
    const bool watches = reference != NodeId::None && draft_.shape(reference) == Shape::WeakRef;
    const NodeId referent = watches ? draft_.follow(reference, "<referent>") : NodeId::None;
    return referent != NodeId::None && draft_.shape(referent) != Shape::Scalar ? referent
                                                                               : NodeId::None;
  }

  void name_entries(NodeId dict) {
    // A table of plain keys and values, such as a vocabulary, names nothing, and is not kept.
    bool keyed_by_objects = false;
    for (const EdgeId edge : draft_.edges(dict)) {
      keyed_by_objects |= draft_.label_of[edge] == walker_.labels().key &&
                          draft_.shape(draft_.target[edge]) == Shape::Object;
    }
    for (const EdgeId edge : draft_.edges(dict)) {
      const NodeId value = draft_.target[edge];
      if (draft_.label_of[edge] != walker_.labels().value) continue;
      const NodeId key = draft_.key_of(edge);
      if (key == NodeId::None || (is_plain_value(draft_.shape(value)) && !keyed_by_objects))
        continue;
      keep_key(walker_, key);
      // Only these are known to drop an entry when its object dies; any other callback may not.
      const bool is_weak_keyed = wrappers_.contains(draft_.unfolded(dict));
      const NodeId info = finalizers_.contains(key) ? value : NodeId::None;
      const NodeId watched = watched_by(is_weak_keyed ? key : draft_.follow(info, "weakref"));
      if (watched != NodeId::None) builder_.hold_while_key_lives(edge, watched);
    }
  }

  Walker& walker_;
  SnapshotBuilder& builder_;
  Snapshot& draft_;
  LabelId closure_, defaults_, keyword_defaults_, frame_locals_, threads_;
  Instances finalizers_;
  Instances wrappers_;
  absl::flat_hash_map<std::pair<LabelKind, Address>, LabelId> variables_;
};

}  // namespace

void name_edges(Walker& walker) { Namer(walker).run(); }

void fold_namespace(Walker& walker, NodeId holder, EdgeId edge, LabelKind kind,
                    Flags<LabelFlag> flags) {
  Snapshot& draft = walker.draft();
  const NodeId dict = draft.target[edge];
  // After `self.__dict__ = self` the edge is the user's own, and a cycle.
  if (draft.shape(dict) != Shape::Dict || dict == holder) return;
  if (draft.has(dict, NodeFlag::Folded)) {
    draft.label_of[edge] = walker.labels().through;
    return;
  }
  walker.builder().fold(holder, edge);
  for (const EdgeId entry : draft.edges(dict)) {
    Label label = draft.label(entry);
    if (label.kind != LabelKind::Value || label.strength != Strength::Strong) continue;
    if (label.name == StringId::Empty) {
      const NodeId key = draft.key_of(entry);
      if (key == NodeId::None || draft.shape(key) != Shape::Text) continue;
      keep_key(walker, key);
      label.name = StringId{draft.detail[key]};
    }
    draft.label_of[entry] =
        walker.builder().label({.name = label.name, .kind = kind, .flags = flags});
  }
}

}  // namespace unpin::python
