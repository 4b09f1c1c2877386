#include "capture/runtimes/tensorflow/graphs.h"

#include "snapshot/queries.h"

namespace unpin::tensorflow {
namespace {

class GraphFolder {
 public:
  explicit GraphFolder(python::Walker& walker)
      : walker_(walker),
        draft_(walker.draft()),
        captured_(walker.builder().label(LabelKind::Attribute, kCapturedInputs)) {}

  void run() {
    constexpr std::string_view kIdentity = "tensorflow.python.util.object_identity";
    const Instances functions(
        draft_,
        {{"tensorflow.python.eager.polymorphic_function.concrete_function", "ConcreteFunction"}});
    const Instances containers(
        draft_, {{kIdentity, "ObjectIdentityDictionary"}, {kIdentity, "ObjectIdentitySet"}});
    const Instances caches(
        draft_, {{"tensorflow.core.function.polymorphism.function_cache", "FunctionCache"}});
    for (const NodeId node : draft_.nodes()) {
      if (draft_.shape(node) == Shape::Graph) {
        fold_graph(node);
      } else if (functions.contains(node)) {
        const NodeId graph = draft_.follow(node, "_func_graph");
        if (graph != NodeId::None) adopt(graph, draft_.edge_named(node, kCapturedInputs));
      } else if (caches.contains(node)) {
        // Its traces are a function's own make-up; what matters is what they capture.
        for (const std::string_view table : {"_primary", "_dispatch_table"}) {
          if (const EdgeId edge = draft_.edge_named(node, table); edge != EdgeId::None)
            draft_.label_of[edge] =
                walker_.builder().label(LabelKind::Attribute, table, LabelFlag::Part);
        }
      } else if (containers.contains(node)) {
        fold(node, draft_.edge_named(node, "_storage"));
      }
    }
  }

 private:
  bool can_fold(EdgeId edge) const {
    return edge != EdgeId::None && !draft_.has(draft_.target[edge], NodeFlag::Folded) &&
           !is_plain_value(draft_.shape(draft_.target[edge]));
  }

  void fold(NodeId holder, EdgeId edge) {
    if (can_fold(edge)) walker_.builder().fold(holder, edge);
  }

  void fold_graph(NodeId graph) {
    const NodeId name = draft_.follow(graph, "name");
    if (name != NodeId::None)
      draft_.detail[graph] =
          raw(walker_.builder().string(walker_.values().string(draft_.address[name], 120)));
    const EdgeId to_captures = draft_.edge_named(graph, "_function_captures");
    if (!can_fold(to_captures)) return;
    const NodeId captures = draft_.target[to_captures];
    fold(graph, to_captures);
    // By reference are the deferred captures: functions that are called for the value.
    for (const std::string_view table :
         {"_by_val_external", "_by_ref_external", "_cached_by_val_capture_tuples"}) {
      const EdgeId edge = draft_.edge_named(captures, table);
      if (adopt(graph, edge)) draft_.label_of[edge] = walker_.labels().through;
    }
  }

  /// Makes a container of captured values a part of `graph`, so that one cut takes them all.
  bool adopt(NodeId graph, EdgeId edge) {
    if (!can_fold(edge) || draft_.shape(graph) != Shape::Graph) return false;
    const NodeId container = draft_.target[edge];
    walker_.builder().fold(graph, edge);
    draft_.label_of[edge] = walker_.builder().label(LabelKind::Fixed, "graph");
    for (const EdgeId entry : draft_.edges(container)) {
      const LabelKind kind = draft_.label(entry).kind;
      if (kind != LabelKind::Item && kind != LabelKind::Value) continue;
      const NodeId pair = draft_.target[entry];
      if (draft_.shape(pair) == Shape::Tuple && draft_.edges(pair).size() == 2 && can_fold(entry)) {
        walker_.builder().fold(graph, entry);
        draft_.label_of[*draft_.edges(pair).begin()] = captured_;
      } else {
        draft_.label_of[entry] = captured_;
      }
    }
    return true;
  }

  python::Walker& walker_;
  Snapshot& draft_;
  LabelId captured_;
};

}  // namespace

void add_graph_rules(python::Types& types) {
  for (const std::string_view name : {"PyGraph", "PyOperation", "PyTensor"}) {
    types.add_rule({.name = name,
                    .shape = name == "PyGraph" ? Shape::Graph : Shape::Object,
                    .is_complete = false,
                    .shows_native_references = true});
  }
}

void fold_graphs(python::Walker& walker) { GraphFolder(walker).run(); }

}  // namespace unpin::tensorflow
