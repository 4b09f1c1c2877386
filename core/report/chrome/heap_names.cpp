#include "report/chrome/heap_names.h"

#include "analysis/retention/describe.h"
#include "base/text.h"

namespace unpin::chrome {

Names::Names(const Snapshot& snapshot)
    : snapshot_(snapshot),
      by_class_(snapshot.classes.size(), kNone),
      by_label_(snapshot.labels.size(), {EdgeType::Property, kNone}) {}

uint32_t Names::intern_view(std::string_view lasting) {
  const auto [entry, is_new] = index_of_.try_emplace(lasting, strings_.size());
  if (is_new) strings_.push_back(lasting);
  return entry->second;
}

uint32_t Names::intern(std::string text) {
  const auto known = index_of_.find(text);
  return known != index_of_.end() ? known->second
                                  : intern_view(made_.emplace_back(std::move(text)));
}

NodeName Names::of(NodeId node) {
  // It is the module's dict that keeps its globals alive, and there are thousands of plain dicts.
  if (const NodeId whole = snapshot_.unfolded(node);
      whole != node && snapshot_.shape(whole) == Shape::Module)
    return {NodeType::Object, intern("globals of " + describe_node(snapshot_, whole))};
  switch (snapshot_.shape(node)) {
    case Shape::Function: return {NodeType::Closure, intern(describe_node(snapshot_, node))};
    case Shape::Code: return {NodeType::Code, intern(describe_node(snapshot_, node))};
    case Shape::Object:
    case Shape::Scalar:
    case Shape::Text:
    case Shape::Integer:
    case Shape::List:
    case Shape::Tuple:
    case Shape::Dict:
    case Shape::Set:
    case Shape::Cell: {
      uint32_t& text = by_class_[snapshot_.class_of[node]];
      if (text == kNone) text = intern_view(class_name(snapshot_, node));
      return {NodeType::Object, text};
    }
    default: return {NodeType::Object, intern(describe_node(snapshot_, node))};
  }
}

EdgeName Names::of(NodeId holder, EdgeId edge) {
  const Label& label = snapshot_.label(edge);
  const bool is_sure = label.strength == Strength::Strong && !label.flags.has(LabelFlag::Inferred);
  if (is_sure && label.kind == LabelKind::Item)
    return {EdgeType::Element, raw(edge) - raw(*snapshot_.edges(holder).begin())};
  if (is_sure && label.kind == LabelKind::Value && label.name == StringId::Empty) {
    const NodeId key = snapshot_.key_of(edge);
    if (key != NodeId::None && !snapshot_.text(key).empty())
      return {EdgeType::Property, intern_view(snapshot_.text(key))};
    // A number takes no room among the strings, and a dict may have millions.
    const std::string name = describe_key(snapshot_, key);
    if (const std::optional<uint64_t> number = parse_number(name))
      return {EdgeType::Element, static_cast<uint32_t>(*number)};
    return {EdgeType::Property, intern("[" + name + "]")};
  }
  EdgeName& name = by_label_[snapshot_.label_of[edge]];
  if (name.text == kNone) name = of_label(edge);
  return name;
}

EdgeName Names::of_label(EdgeId edge) {
  const Label& label = snapshot_.label(edge);
  std::string text(snapshot_.strings[label.name]);
  EdgeType type = EdgeType::Property;
  switch (label.kind) {
    case LabelKind::Attribute:
    case LabelKind::Global:
    case LabelKind::Fixed: break;
    case LabelKind::Item: text = "[<item>]"; break;
    case LabelKind::Value:
      if (text.empty()) text = "[<value>]";
      break;
    default: text = describe_edge(snapshot_, edge);
  }
  if (label.kind == LabelKind::Capture) type = EdgeType::Context;
  if (label.kind == LabelKind::Through) type = EdgeType::Internal;
  // The dict does hold such a value, and that is how an entry outlives its key's other holders.
  if (label.strength == Strength::WhileKeyLives) text = "weak-keyed value";
  if (label.strength == Strength::Weak) {
    type = EdgeType::Weak;
  } else if (label.flags.has(LabelFlag::Inferred)) {
    text += " (inferred)";
  }
  return {type, intern(std::move(text))};
}

uint32_t Ids::at(Address address) {
  constexpr uint64_t kAlignment = 16, kOddIds = uint64_t{1} << 31U;
  const auto slot = static_cast<uint32_t>(raw(address) / kAlignment % kOddIds);
  std::bitset<kPage>& page = taken_[slot / kPage];
  if (page[slot % kPage]) return fresh();
  page[slot % kPage] = true;
  return 2 * slot + 1;
}

}  // namespace unpin::chrome
