#include "snapshot/builder.h"

#include <algorithm>
#include <bit>
#include <memory>

#include "base/huge_pages.h"
#include "base/parallel.h"
#include "base/text.h"

namespace unpin {

SnapshotBuilder::SnapshotBuilder() { string(""); }

void SnapshotBuilder::expect_nodes(size_t count) {
  constexpr size_t kEdgesPerNode = 3;
  const auto reserve = [](size_t size, auto&... columns) {
    (reserve_in_huge_pages(columns.values(), size), ...);
  };
  reserve(count, draft_.address, draft_.class_of, draft_.owners, draft_.size, draft_.detail,
          draft_.flags, draft_.edges_end);
  reserve(count * kEdgesPerNode, draft_.target, draft_.label_of);
  // Names come with code, of which even a large program has no more than this.
  const size_t names = std::min<size_t>(count / 16, 200'000);
  strings_by_hash_.reserve(names);
  label_ids_.reserve(names);
}

void SnapshotBuilder::fault_ahead() {
  constexpr uint64_t kInterval = kHugePage / sizeof(Address) / 2;
  const uint64_t size = uint64_t{draft_.node_count()} + draft_.target.size();
  if (size < faulted_at_ + kInterval || thread_count() < 2) return;
  faulted_at_ = size;
  std::vector<void*> pages;
  const auto add_next_page = [&](auto& column) {
    void* next = column.data() + column.size();
    size_t room = (column.capacity() - column.size()) * sizeof(column.front());
    if (std::align(kHugePage, kHugePage, next, room) != nullptr) pages.push_back(next);
  };
  const auto add = [&](auto&... columns) { (add_next_page(columns.values()), ...); };
  add(draft_.address, draft_.class_of, draft_.owners, draft_.size, draft_.detail, draft_.flags,
      draft_.edges_end, draft_.target, draft_.label_of);
  faulting_ = start_aside([pages] {
    for (void* page : pages) fault_in(page, kHugePage);
  });
}

StringId SnapshotBuilder::string(std::string_view text) {
  StringTable& table = draft_.strings;
  const auto add = [&](std::string_view safe) {
    table.bytes.insert(table.bytes.end(), safe.begin(), safe.end());
    return table.ends.add(table.bytes.size());
  };
  const size_t hash = absl::Hash<std::string_view>()(text);
  const auto known = strings_by_hash_.find(hash);
  if (known != strings_by_hash_.end() && table[known->second] == text) return known->second;
  const std::string safe = printable(text);
  if (known == strings_by_hash_.end() && safe == text) return strings_by_hash_[hash] = add(safe);
  const auto [entry, is_new] = other_strings_.try_emplace(std::string(text));
  if (is_new) entry->second = add(safe);
  return entry->second;
}

LabelId SnapshotBuilder::label(const Label& label) {
  const auto [entry, is_new] = label_ids_.try_emplace(std::bit_cast<uint64_t>(label));
  if (is_new) entry->second = draft_.labels.add(label);
  return entry->second;
}

void SnapshotBuilder::add_tensor(Tensor tensor, std::optional<std::span<const int64_t>> shape) {
  if (shape) {
    tensor.first_dimension = static_cast<uint32_t>(draft_.dimensions.size());
    tensor.rank = static_cast<uint32_t>(shape->size());
    draft_.dimensions.insert(draft_.dimensions.end(), shape->begin(), shape->end());
  }
  draft_.tensors.push_back(tensor);
}

void SnapshotBuilder::insert_edges(std::vector<LateEdge> edges) {
  while (raw(open_node()) < draft_.node_count()) close_node();
  std::ranges::stable_sort(edges, {}, &LateEdge::holder);
  for (Ephemeron& entry : draft_.ephemerons) {
    const auto after =
        std::ranges::lower_bound(edges, draft_.holder(entry.edge), {}, &LateEdge::holder);
    entry.edge = EdgeId{raw(entry.edge) + static_cast<uint32_t>(after - edges.begin())};
  }
  const auto insert = [&](auto& column, auto LateEdge::* value) {
    // From the back, so that each old edge moves once.
    size_t unmoved = column.size();
    column.resize(unmoved + edges.size());
    for (size_t index = edges.size(); index-- > 0;) {
      const uint32_t place = draft_.edges_end[edges[index].holder];
      std::copy_backward(column.begin() + place, column.begin() + unmoved,
                         column.begin() + unmoved + index + 1);
      column[place + index] = edges[index].*value;
      unmoved = place;
    }
  };
  insert(draft_.target.values(), &LateEdge::target);
  insert(draft_.label_of.values(), &LateEdge::label);
  for (uint32_t index = 0; index < edges.size(); ++index) {
    const uint32_t end =
        index + 1 < edges.size() ? raw(edges[index + 1].holder) : draft_.node_count();
    for (const NodeId node : IdRange<NodeId>(raw(edges[index].holder), end))
      draft_.edges_end[node] += index + 1;
  }
}

void SnapshotBuilder::erase_edges(std::span<const EdgeId> edges) {
  if (edges.empty()) return;
  const auto erase = [&](auto& column) {
    auto kept = column.begin() + raw(edges.front());
    for (size_t index = 0; index < edges.size(); ++index) {
      const auto end =
          index + 1 < edges.size() ? column.begin() + raw(edges[index + 1]) : column.end();
      kept = std::copy(column.begin() + raw(edges[index]) + 1, end, kept);
    }
    column.erase(kept, column.end());
  };
  erase(draft_.target.values());
  erase(draft_.label_of.values());
  uint32_t erased = 0;
  for (uint32_t& end : draft_.edges_end.values()) {
    while (erased < edges.size() && raw(edges[erased]) < end) ++erased;
    end -= erased;
  }
}

void SnapshotBuilder::set_strength(EdgeId edge, Strength strength) {
  Label changed = draft_.label(edge);
  changed.strength = strength;
  draft_.label_of[edge] = label(changed);
}

void SnapshotBuilder::weaken(EdgeId edge) { set_strength(edge, Strength::Weak); }

void SnapshotBuilder::hold_while_key_lives(EdgeId edge, NodeId key) {
  if (draft_.label(edge).strength != Strength::Strong) return;
  set_strength(edge, Strength::WhileKeyLives);
  draft_.ephemerons.push_back({edge, key});
}

void SnapshotBuilder::fold(NodeId holder, EdgeId edge) {
  const NodeId part = draft_.target[edge];
  draft_.flags[part].set(NodeFlag::Folded);
  draft_.detail[part] = raw(holder);
  draft_.label_of[edge] = label(Label{.kind = LabelKind::Through});
}

Snapshot SnapshotBuilder::finish() && {
  // The sampler and a library's own history may both know a buffer.
  std::vector<Allocation>& allocations = draft_.allocations;
  std::ranges::stable_sort(allocations, {}, &Allocation::node);
  allocations.erase(std::ranges::unique(allocations, {}, &Allocation::node).begin(),
                    allocations.end());
  while (raw(open_node()) < draft_.node_count()) close_node();
  std::ranges::sort(draft_.ephemerons, {}, &Ephemeron::edge);
  std::ranges::sort(draft_.buffers, {}, &Buffer::node);
  std::ranges::sort(draft_.tensors, {}, &Tensor::node);
  std::ranges::sort(draft_.running_frames, {}, &RunningFrame::node);
  return std::move(draft_);
}

}  // namespace unpin
