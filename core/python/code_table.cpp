#include "python/code_table.h"

#include <algorithm>

#include "python/bytecode.h"

namespace unpin::python {

Code& CodeTable::find(Address address) {
  Code*& known = by_address_[address];
  if (known != nullptr) return *known;
  const View bytes = memory_.view(address, layout_.code.instructions);
  Code& code = codes_.emplace_back();
  code.address = address;
  code.scope = builder_.draft().scopes.add(
      {.name = builder_.string(values_.string(bytes.pointer(abi::kCodeQualname))),
       .file = builder_.string(values_.string(bytes.pointer(abi::kCodeFile))),
       .line = bytes.get<uint32_t>(layout_.code.first_line)});
  code.slot_names = values_.tuple(bytes.pointer(abi::kCodeLocalNames));
  const auto slots = static_cast<uint32_t>(code.slot_names.size());
  code.argument_count = std::min(slots, bytes.get<uint32_t>(layout_.code.argument_count));
  code.first_captured = slots - std::min(slots, bytes.get<uint32_t>(layout_.code.free_count));
  known = &code;
  return code;
}

const std::vector<LabelId>& CodeTable::local_labels(Address code, uint32_t suspended_at) {
  const auto [entry, is_new] = local_labels_.try_emplace({code, suspended_at});
  if (!is_new) return entry->second;
  Code& described = find(code);
  described.has_frame = true;
  std::vector<bool> needed(described.slot_names.size(), true);
  if (suspended_at != kNone) needed = locals_still_needed(memory_, layout_, code, suspended_at);
  const View kinds = values_.bytes(memory_.pointer(code + abi::kCodeLocalKinds));
  for (uint64_t slot = 0; slot < described.slot_names.size(); ++slot) {
    // Another function may still read a cell.
    constexpr uint8_t kCellOrFree = 0xC0;
    const bool spent = !needed[slot] && (kinds.get<uint8_t>(slot) & kCellOrFree) == 0;
    entry->second.push_back(builder_.label(LabelKind::Local,
                                           values_.string(described.slot_names[slot]),
                                           Flags<LabelFlag>().set(LabelFlag::Spent, spent)));
  }
  return entry->second;
}

}  // namespace unpin::python
