#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <deque>
#include <vector>

#include "capture/python/interner.h"
#include "capture/python/values.h"

namespace unpin::python {

/// The names of a frame's slots: arguments, other locals, cells, then captured variables. Before
/// 3.11 a code object keeps them in three tuples.
class SlotNames {
 public:
  SlotNames() = default;
  explicit SlotNames(Pointers locals, Pointers cells = {}, Pointers captured = {})
      : parts_{locals, cells, captured} {}

  uint64_t size() const { return parts_[0].size() + parts_[1].size() + parts_[2].size(); }
  Address operator[](uint64_t slot) const;

 private:
  std::array<Pointers, 3> parts_;
};

struct Code {
  Address address{};
  ScopeId scope{};
  SlotNames slot_names;
  uint32_t argument_count = 0;
  uint32_t first_captured = 0;
  uint32_t first_own_cell = 0;  // before 3.11 an argument's cell has a second slot, from here on
  bool has_frame = false;
  bool is_qualified = false;

  bool is_argument(uint32_t slot) const;
};

/// Every code object met so far. Each gets a Scope in the snapshot.
class CodeTable {
 public:
  CodeTable(Memory& memory, const Layout& layout, Interner interner)
      : memory_(memory), layout_(layout), interner_(interner), values_(memory, layout) {}

  const Code& at(Address address) { return find(address); }
  /// Null for the scope of a module or of a native function.
  const Code* of(ScopeId scope) const;
  const std::deque<Code>& all() const { return codes_; }

  /// Before 3.11: takes a function's qualified name for its code, unless it is not the code's own.
  void qualify(Address code, Address qualified_name);
  /// Before 3.11: names the code objects among the constants of `code`, which has their names too.
  void qualify_nested(Address code);

  /// Whether the slot is shared with other functions.
  bool is_cell(const Code& code, uint64_t slot) const;

  /// The label of each local slot. With the offset that a frame has reached, they say which locals
  /// its loop passes on and, if it is suspended, which it is done with. Valid until the next call.
  const std::vector<LabelId>& local_labels(Address code, uint32_t offset, bool is_suspended);

 private:
  Code& find(Address address);
  bool take_name(Code& code, Address qualified_name);

  Memory& memory_;
  const Layout& layout_;
  Interner interner_;
  Values values_;
  std::deque<Code> codes_;
  absl::flat_hash_map<Address, StringId> files_;  // a module's code objects share one string
  absl::flat_hash_map<Address, Code*> by_address_;
  absl::flat_hash_map<std::tuple<Address, uint32_t, bool>, std::vector<LabelId>> local_labels_;
};

}  // namespace unpin::python
