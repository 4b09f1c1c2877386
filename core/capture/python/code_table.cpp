#include "capture/python/code_table.h"

#include <algorithm>

#include "capture/python/liveness.h"
#include "capture/python/loop_inputs.h"

namespace unpin::python {

Address SlotNames::operator[](uint64_t slot) const {
  for (const Pointers& part : parts_) {
    if (slot < part.size()) return part[slot];
    slot -= part.size();
  }
  return Address::Null;
}

bool Code::is_argument(uint32_t slot) const {
  if (slot < first_own_cell || slot >= first_captured) return slot < argument_count;
  for (uint32_t argument = 0; argument < argument_count; ++argument) {
    if (slot_names[argument] == slot_names[slot]) return true;
  }
  return false;
}

Code& CodeTable::find(Address address) {
  Code*& known = by_address_[address];
  if (known != nullptr) return *known;
  const auto& layout = layout_.code;
  const View bytes = memory_.view(values_.body(address), layout.size);
  const auto text = [&](uint64_t field) {
    return interner_.string(values_.string(bytes.pointer(field)));
  };
  const auto names = [&](uint64_t field) {
    return field == 0 ? Pointers() : values_.tuple(bytes.pointer(field));
  };
  Code& code = codes_.emplace_back();
  code.address = address;
  const StringId name = text(layout.qualname != 0 ? layout.qualname : layout.name);
  const auto [file, is_new] = files_.try_emplace(bytes.pointer(layout.file));
  if (is_new) file->second = text(layout.file);
  code.scope = interner_.add_scope(
      {.name = name, .file = file->second, .line = bytes.get<uint32_t>(layout.first_line)});
  const Pointers locals = names(layout.local_names), captured = names(layout.free_names);
  code.slot_names = SlotNames(locals, names(layout.cell_names), captured);
  const auto slots = static_cast<uint32_t>(code.slot_names.size());
  const uint32_t captures = layout.free_count != 0 ? bytes.get<uint32_t>(layout.free_count)
                                                   : static_cast<uint32_t>(captured.size());
  code.argument_count = std::min(slots, bytes.get<uint32_t>(layout.argument_count));
  code.first_captured = slots - std::min(slots, captures);
  code.first_own_cell = static_cast<uint32_t>(locals.size());
  known = &code;
  return code;
}

const Code* CodeTable::of(ScopeId scope) const {
  const auto found = std::ranges::lower_bound(codes_, scope, {}, &Code::scope);
  return found != codes_.end() && found->scope == scope ? &*found : nullptr;
}

bool CodeTable::take_name(Code& code, Address qualified_name) {
  const std::string name = values_.string(qualified_name);
  if (!name.ends_with("." + values_.string(values_.field(code.address, layout_.code.name))))
    return false;
  interner_.rename_scope(code.scope, interner_.string(name));
  return code.is_qualified = true;
}

void CodeTable::qualify(Address code, Address qualified_name) {
  if (qualified_name == Address::Null) return;
  if (Code& described = find(code); !described.is_qualified) take_name(described, qualified_name);
}

// The enclosing code is a better source of names than the function, whose name functools.wraps may
// have overwritten. Among the constants each name follows its code, except that lambdas share the
// name after the first of them.
void CodeTable::qualify_nested(Address code) {
  constexpr uint64_t kFurthestBack = 256;
  const Pointers constants = values_.tuple(values_.field(code, layout_.code.constants));
  for (uint64_t index = 0; index < constants.size(); ++index) {
    if (values_.type_of(constants[index]) != values_.type_of(code)) continue;
    Code& nested = find(constants[index]);
    bool is_named = take_name(nested, constants[index + 1]);
    for (uint64_t back = 1; !is_named && back < std::min(index, kFurthestBack); ++back) {
      is_named = values_.type_of(constants[index - back - 1]) == values_.type_of(code) &&
                 take_name(nested, constants[index - back]);
    }
  }
}

bool CodeTable::is_cell(const Code& code, uint64_t slot) const {
  constexpr uint8_t kCellOrFree = 0xC0;
  const View kinds = layout_.code.local_kinds == 0
                         ? View()
                         : values_.bytes(values_.field(code.address, layout_.code.local_kinds));
  return slot >= code.first_own_cell || (kinds.get<uint8_t>(slot) & kCellOrFree) != 0;
}

const std::vector<LabelId>& CodeTable::local_labels(Address code, uint32_t offset,
                                                    bool is_suspended) {
  const auto [entry, is_new] = local_labels_.try_emplace({code, offset, is_suspended});
  if (!is_new) return entry->second;
  Code& described = find(code);
  described.has_frame = true;
  std::vector<bool> needed(described.slot_names.size(), true);
  if (is_suspended) needed = locals_still_needed(memory_, layout_, code, offset, needed.size());
  std::vector<bool> passed(needed.size());
  if (offset != kNone)
    passed = locals_passed_in_loop(memory_, layout_, code, offset, passed.size());
  for (uint64_t slot = 0; slot < described.slot_names.size(); ++slot) {
    // Another function may still read a cell.
    const bool spent = !needed[slot] && !is_cell(described, slot);
    entry->second.push_back(interner_.label(
        LabelKind::Local, values_.string(described.slot_names[slot]),
        Flags<LabelFlag>().set(LabelFlag::Spent, spent).set(LabelFlag::Input, passed[slot])));
  }
  return entry->second;
}

}  // namespace unpin::python
