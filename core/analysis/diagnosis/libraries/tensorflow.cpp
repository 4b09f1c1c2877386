#include <fmt/format.h>

#include "analysis/diagnosis/libraries/library.h"

// TensorFlow: the graphs that tf.function traces, and custom gradients.
namespace unpin::libraries {
namespace {

std::optional<Remedy> tensorflow_remedy(const Edit& edit, const EdgeInFix& at) {
  if (edit.kind != EditKind::PassAsArguments || at.edge.edges.holder_shape != Shape::Graph)
    return std::nullopt;
  if (at.is_dead()) {
    return Remedy{
        edit.kind,
        from_outside(
            edit,
            "A traced graph is a cycle, and keeps what it captured until the collector runs: call "
            "gc.collect() after dropping the function or model, or pass tensors as arguments.")};
  }
  const std::string_view function = at.snapshot.text(at.holder);
  return Remedy{
      edit.kind,
      from_outside(
          edit,
          fmt::format("Each trace of {0} keeps the tensors that it read from outside: pass them to "
                      "{0} as arguments, and keep changing Python values out of its calls, since "
                      "each one makes a new trace.",
                      function.empty() ? "the tf.function" : function))};
}

/// tf.custom_gradient registers each trace's gradient under the key "CustomGradient-<number>".
std::string registered_gradient(const Snapshot& snapshot, const Hop& hop, const FixEdge& /*cut*/) {
  const Label& label = snapshot.label(hop.edge);
  if (label.kind != LabelKind::Value) return {};
  std::string_view key = snapshot.strings[label.name];
  if (const NodeId node = snapshot.key_of(hop.edge); key.empty() && node != NodeId::None)
    key = snapshot.text(node);
  if (!key.starts_with("CustomGradient-")) return {};
  return "Each trace of a tf.custom_gradient function registers its gradient, and with it the "
         "graph, for good: trace once and reuse the function.";
}

std::string_view deep_copy(const Snapshot& snapshot, NodeId view) {
  return package_of(snapshot, snapshot.class_of[view]) == "tensorflow"
             ? "tf.raw_ops.DeepCopy(x=view)"
             : "";
}

}  // namespace

const Library kTensorFlow{
    .remedy = tensorflow_remedy, .cause = registered_gradient, .copy_expression = deep_copy};

}  // namespace unpin::libraries
