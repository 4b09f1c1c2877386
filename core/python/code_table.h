#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <vector>

#include "graph/builder.h"
#include "python/values.h"

namespace unpin::python {

struct Code {
  Address address{};
  ScopeId scope{};
  Pointers slot_names;  // arguments, other locals, cells, then captured variables
  uint32_t argument_count = 0;
  uint32_t first_captured = 0;
  bool has_frame = false;
};

/// Every code object met so far. Each gets a Scope in the snapshot.
class CodeTable {
 public:
  CodeTable(Memory& memory, const Layout& layout, SnapshotBuilder& builder)
      : memory_(memory), layout_(layout), builder_(builder), values_(memory, layout) {}

  const Code& at(Address address) { return find(address); }
  const std::deque<Code>& all() const { return codes_; }

  /// The label of each local slot. With the offset at which a frame is suspended, the locals that
  /// it is done with are marked. Valid until the next call.
  const std::vector<LabelId>& local_labels(Address code, uint32_t suspended_at = kNone);

 private:
  Code& find(Address address);

  Memory& memory_;
  const Layout& layout_;
  SnapshotBuilder& builder_;
  Values values_;
  std::deque<Code> codes_;
  absl::flat_hash_map<Address, Code*> by_address_;
  absl::flat_hash_map<std::pair<Address, uint32_t>, std::vector<LabelId>> local_labels_;
};

}  // namespace unpin::python
