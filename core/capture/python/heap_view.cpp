#include "capture/python/heap_view.h"

namespace unpin::python {
namespace {

CommonLabels common_labels(Interner interner) {
  return {.item = interner.label(LabelKind::Item),
          .element = interner.label(LabelKind::Element),
          .key = interner.label(LabelKind::Key),
          .value = interner.label(LabelKind::Value),
          .through = interner.label(LabelKind::Through),
          .instance_class = interner.label(LabelKind::Fixed, "__class__"),
          .instance_dict = interner.label(LabelKind::Attribute, "__dict__"),
          .referent =
              interner.label({.name = interner.string("<referent>"), .strength = Strength::Weak})};
}

}  // namespace

HeapView::HeapView(Memory& memory, const Interpreter& python, Interner interner)
    : memory_(memory),
      python_(python),
      layout_(*python.layout),
      interner_(interner),
      values_(memory, layout_),
      counts_(memory, python),
      types_(memory, python, counts_, interner),
      codes_(memory, layout_, interner),
      labels_(common_labels(interner)) {}

Address HeapView::globals_of(std::string_view module) {
  for (const Address state : python_.states(memory_)) {
    const Address found =
        values_.lookup(memory_.pointer(state + layout_.interpreter.modules), module);
    if (found != Address::Null) return values_.globals(found);
  }
  return Address::Null;
}

HeapView::SharedKeys HeapView::find_shared_keys(Address keys, LabelKind kind) {
  last_keys_ = {keys, kind};
  const auto [entry, is_new] = shared_keys_.try_emplace(last_keys_);
  last_labels_ = &entry->second;
  if (is_new) {
    const DictEntries entries(memory_, layout_, keys);
    for (uint64_t index = 0; index < entries.size(); ++index)
      entry->second.push_back(label(kind, values_.string(entries.key(index))));
  }
  return {entry->second, is_new};
}

}  // namespace unpin::python
