#include <fmt/format.h>

#include "analysis/retention/describe.h"
#include "base/text.h"
#include "layout/diagram.h"
#include "report/wording.h"

namespace unpin::gui {
namespace {

constexpr size_t kLongestLine = 52;

template <typename Test>
bool has_class_name(const Snapshot& snapshot, NodeId node, Test test) {
  const auto fits = [&](ClassId id) { return test(snapshot.strings[snapshot.classes[id].name]); };
  return fits(snapshot.class_of[node]) ||
         std::ranges::any_of(snapshot.ancestors_of(snapshot.class_of[node]), fits);
}

bool is_graph(std::string_view name) {
  return name.ends_with("Graph") || name.ends_with("GraphModule") || name.ends_with("Jaxpr");
}

bool is_ordered(std::string_view name) {
  return name.find("Ordered") != std::string_view::npos &&
         (name.ends_with("Dict") || name.ends_with("Set") || name.ends_with("Map"));
}

bool is_collection(std::string_view name) { return name == "Collection" || name == "WeakSet"; }

Look look_of(const Snapshot& snapshot, NodeId node) {
  if (snapshot.tensor(node) != nullptr || snapshot.buffer(node) != nullptr) return Look::Tensor;
  if (has_class_name(snapshot, node, is_graph)) return Look::Graph;
  if (has_class_name(snapshot, node, is_ordered)) return Look::OrderedDict;
  switch (snapshot.shape(node)) {
    case Shape::Tensor:
    case Shape::Storage: return Look::Tensor;
    case Shape::List:
    case Shape::Tuple:
    case Shape::Dict:
    case Shape::Set:
    case Shape::Cache:
    case Shape::ThreadLocal: return Look::Container;
    case Shape::Function:
    case Shape::Method:
    case Shape::Partial:
    case Shape::Cell: return Look::Closure;
    case Shape::Frame:
    case Shape::Generator:
    case Shape::Traceback:
    case Shape::Thread: return Look::Frame;
    case Shape::Module:
    case Shape::Class: return Look::Module;
    case Shape::Graph: return Look::Graph;
    case Shape::Native:
    case Shape::Backward: return Look::Native;
    default: break;
  }

  return has_class_name(snapshot, node, is_collection) ? Look::Container : Look::Object;
}

/// A long dotted name loses its outer parts whole: "function …<locals>.inner".
std::string fit_title(const std::string& title) {
  if (count_characters(title) <= kLongestLine) return title;
  const size_t name = title.rfind(' ', title.find('.')) + 1;
  for (size_t dot = title.find('.'); dot != std::string::npos; dot = title.find('.', dot + 1)) {
    std::string shorter = title.substr(0, name) + "…" + title.substr(dot + 1);
    if (count_characters(shorter) <= kLongestLine) return shorter;
  }
  return shorten(title, kLongestLine);
}

std::string tooltip_for(const Snapshot& snapshot, NodeId node) {
  const Class& type = snapshot.type(node);
  const std::string_view module = snapshot.strings[type.module];
  std::string text =
      fmt::format("{}\n{}{}{} at {}, with {}", shorten(describe_node(snapshot, node), 400), module,
                  module.empty() ? "" : ".", shorten(snapshot.strings[type.name], 200),
                  format_address(snapshot.address[node]), counted(snapshot.owners[node], "owner"));
  if (const Buffer* buffer = buffer_behind(snapshot, node))
    text += fmt::format("\n{}, data at {}", note_on(snapshot, node), format_address(buffer->data));
  if (const std::optional<Location> definition = definition_of(snapshot, node))
    text += fmt::format("\n{}:{}", shorten(definition->file, 400), definition->line);
  return text;
}

}  // namespace

Box box_for(const Snapshot& snapshot, NodeId node, uint64_t count) {
  const Buffer* buffer = buffer_behind(snapshot, node);
  Box box{.node = node,
          .buffer_node = buffer == nullptr ? NodeId::None : buffer->node,
          .look = look_of(snapshot, node),
          .title = fit_title(describe_node(snapshot, node)),
          .note = shorten(note_on(snapshot, node), kLongestLine),
          .role = snapshot.has(node, NodeFlag::Root) ? "root" : "",
          .tooltip = tooltip_for(snapshot, node),
          .count = count};
  if (count > 1) {
    box.title += " × " + format_count(count);
    if (buffer != nullptr) box.note = "the first: " + box.note;
    box.tooltip = fmt::format("The first of {}:\n{}", format_count(count), box.tooltip);
  }
  return box;
}

}  // namespace unpin::gui
