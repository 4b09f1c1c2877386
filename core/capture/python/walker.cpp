#include "capture/python/walker.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "base/text.h"
#include "capture/python/object_reader.h"

namespace unpin::python {
namespace {

using ReferenceKind = Readout::Reference::Kind;

constexpr uint64_t kMostOwnersOfAGuess = 4096;
constexpr uint32_t kMostIds = kNone - (1U << 28U);

void add_flags(Flags<NodeFlag>& flags, Flags<NodeFlag> added) {
  flags.set(static_cast<NodeFlag>(added.bits()));
}

}  // namespace

Walker::Walker(Memory& memory, const Interpreter& python, SnapshotBuilder& builder)
    : builder_(builder), heap_(memory, python, Interner(builder)) {}

[[gnu::flatten]] NodeId Walker::discover(Address address) {
  const uint32_t count = counts().owners(address);
  if (count == 0 || raw(address) % platform::kWord != 0) return NodeId::None;
  const Type* type = types().at(values().type_of(address));
  if (type == nullptr) return NodeId::None;
  const NodeId node = builder_.add_node(address, type->id, count);
  draft().flags[node].set(NodeFlag::Root, count == Counts::kImmortal);
  index_.set(address, node);
  // Half of a heap is leaves, which are in the cache now and would not be when their turn comes.
  if (type->is_leaf) {
    const uint64_t size =
        type->has(abi::kStringFlag) ? values().string_size(address) : type->fixed_size;
    draft().size[node] = static_cast<uint32_t>(std::min<uint64_t>(size, kNone));
  }
  return node;
}

/// Like `node_at`, but stricter, for a word that need not be a reference at all.
NodeId Walker::guess_node_at(Address address) {
  if (raw(address) < platform::kLowestAddress) return NodeId::None;
  if (const NodeId known = index_.find(address); known != NodeId::None) {
    const bool is_python =
        draft().address[known] == address && !types()[draft().class_of[known]].is_native();
    return is_python ? known : NodeId::None;
  }
  // Reused memory keeps a type pointer behind whatever now stands in the place of the count, so a
  // high count is believed only if a decoded edge leads there. One may be waiting in the batch.
  const uint32_t count = counts().owners(address);
  if (count > kMostOwnersOfAGuess && batch_size_ != 0) {
    resolve_batch();
    return guess_node_at(address);
  }
  if (count == 0 || count > kMostOwnersOfAGuess) return NodeId::None;
  // Every tracked object already has a node, so one that claims to be tracked is a look-alike.
  const Type* type = types().at(values().type_of(address));
  const bool has_gc_header =
      type != nullptr && type->has(abi::kGcFlag) && !type->has(abi::kTypeFlag);
  return has_gc_header && counts().is_tracked(address) ? NodeId::None : discover(address);
}

NodeId Walker::native_node_at(const Referent& object) {
  NodeId node = index_.find(object.address);
  if (node == NodeId::None) {
    node = builder_.add_node(object.address, object.type, object.owners);
    index_.set(object.address, node);
  }
  return node;
}

void Walker::add_root(Address address, ClassId type, uint32_t detail) {
  const NodeId node = builder_.add_node(address, type, 0);
  draft().flags[node].set(NodeFlag::Root);
  draft().detail[node] = detail;
}

// An object that is being destroyed has a count of zero, and that is no damage.
void Walker::count_damage(Address target) {
  const bool is_dying =
      layout().is_free_threaded ? counts().owners(target) == 0 : memory().word(target) == 0;
  if (!memory().view(target, abi::kObjectHeader) || !is_dying) ++damaged_references_;
}

/// Gives the edges in the batch their targets. Each pass asks for the memory that the next one
/// needs, so that the cache misses of the whole batch overlap.
[[gnu::flatten]] void Walker::resolve_batch() {
  const std::span batch(batch_.data(), std::exchange(batch_size_, 0));
  for (const PendingEdge& each : batch) index_.prefetch_page(each.target);
  for (const PendingEdge& each : batch) {
    if (index_.prefetch_id(each.target)) continue;
    memory().prefetch(each.target);
    memory().prefetch(each.target + kStringState);
  }
  for (const auto& [target, edge] : batch) {
    NodeId node = index_.find(target);
    if (node != NodeId::None) {
      recent_[raw(target) / 16 % recent_.size()] = {target, node};
    } else if (node = discover(target); node == NodeId::None) {
      count_damage(target);
      dangling_.push_back(edge);
    }
    draft().target[edge] = node;
  }
}

/// Unless its target was seen lately, the edge has a wrong one until the batch is resolved. So
/// nothing may follow edges before `read_all` returns.
[[gnu::always_inline]] inline void Walker::add_batched_edge(Address target, LabelId label) {
  const Recent& recent = recent_[raw(target) / 16 % recent_.size()];
  const EdgeId edge = builder_.add_edge(recent.node, label);
  batch_[batch_size_] = {target, edge};
  batch_size_ += uint32_t{recent.address != target};
  if (batch_size_ == batch_.size()) resolve_batch();
}

void Walker::add_item_edges(Pointers items, LabelId label) {
  for (uint64_t index = 0; index < items.size(); ++index) {
    if (const Address item = items[index]; item != Address::Null) add_batched_edge(item, label);
  }
}

void Walker::add_entry_edges(DictEntries entries) {
  for (uint64_t index = 0; index < entries.size(); ++index) {
    const Address key = entries.key(index), value = entries.value(index);
    if (value == Address::Null) continue;
    if (key != Address::Null) add_batched_edge(key, labels().key);
    add_batched_edge(value, labels().value);
  }
}

/// Applies a reference whose target is looked up at once. A native one uses up one of `natives`.
void Walker::add_edge(NodeId node, const Readout::Reference& reference, const Referent*& natives) {
  const auto [address, label, kind, flags] = reference;
  NodeId target = NodeId::None;
  if (kind == ReferenceKind::Native) {
    target = native_node_at(*natives++);
  } else if (kind == ReferenceKind::Python) {
    target = node_at(address);
    if (target == NodeId::None && label != LabelId::None) count_damage(address);
  } else {
    target = guess_node_at(address);
  }
  if (target == NodeId::None || (kind == ReferenceKind::Scanned && target == node)) return;
  if (kind == ReferenceKind::Uncounted) ++draft().owners[target];
  add_flags(draft().flags[target], flags);
  if (label == LabelId::None) return;
  const EdgeId edge = builder_.add_edge(target, label);
  if (flags.has(NodeFlag::Folded)) builder_.fold(node, edge);
}

[[gnu::always_inline]] inline void Walker::add_edges(NodeId node, const Readout& readout) {
  const Pointers* item_runs = readout.item_runs().data();
  const DictEntries* entry_runs = readout.entry_runs().data();
  const Referent* natives = readout.extras().natives.data();
  for (const Readout::Reference& reference : readout.references()) {
    if (reference.kind == ReferenceKind::Batched) {
      add_batched_edge(reference.target, reference.label);
    } else if (reference.kind == ReferenceKind::Items) {
      add_item_edges(*item_runs++, reference.label);
    } else if (reference.kind == ReferenceKind::Entries) {
      add_entry_edges(*entry_runs++);
    } else {
      add_edge(node, reference, natives);
    }
  }
}

void Walker::add_objects(const Readout& readout) {
  const Referent* natives = readout.extras().natives.data();
  for (const Readout::Reference& reference : readout.references())
    add_edge(NodeId::None, reference, natives);
  apply_merges(readout.extras());
}

[[gnu::always_inline]] inline void Walker::read(NodeId node, const Type& type) {
  const Address address = draft().address[node];
  readout_.clear();
  read_object(heap_, address, type, readout_);

  draft().size[node] = readout_.size();
  add_flags(draft().flags[node], readout_.flags());
  // In a free-threaded build only the collector frees such an object, as if it held itself.
  if (layout().is_free_threaded && !type.is_native() && counts().is_deferred(address) &&
      !draft().has(node, NodeFlag::Root))
    link_fixed(heap_, readout_, address, "<deferred count>");
  add_edges(node, readout_);
  for (const Address block : readout_.claims()) {
    index_.claim(block);
    if (claims_) claims_->push_back({block, node});
  }
  if (readout_.has_extras()) apply_extras(node, readout_.extras());
}

/// Asks for the memory of an object whose turn comes soon after that of `node`.
[[gnu::always_inline]] inline void Walker::prefetch(NodeId node) const {
  constexpr uint32_t kAhead = 16;
  const Column<NodeId, Address>& addresses = builder_.draft().address;
  if (const NodeId later{raw(node) + kAhead}; addresses.contains(later))
    heap_.memory().prefetch(addresses[later]);
}

void Walker::read_all(Progress& progress) {
  for (NodeId node = builder_.open_node(); raw(node) < draft().node_count();
       node = builder_.open_node()) {
    if (raw(node) % 4096 == 0) {
      progress.at("walking the heap", static_cast<double>(raw(node)) / draft().node_count());
      if (memory().failure()) break;
      builder_.fault_ahead();
    }
    if (draft().target.size() > kMostIds)
      throw std::length_error("the heap has over 4 billion references");
    if (const Type& type = types()[draft().class_of[node]]; !type.is_leaf) {
      prefetch(node);
      read(node, type);
    }
    builder_.close_node();
    if (raw(node) + 1 == draft().node_count()) resolve_batch();
  }
  resolve_batch();
  builder_.erase_edges(std::exchange(dangling_, {}));
}

void Walker::warn(std::string warning) { draft().process.warnings.push_back(std::move(warning)); }

void Walker::warn_of_unread() {
  if (damaged_references_ != 0) {
    warn(fmt::format("Left out {} to unreadable or half-made objects.",
                     counted(damaged_references_, "reference")));
  }
  for (const std::string& name : types().mismatched()) {
    warn(fmt::format("The type {} has an unknown layout, so its references are inferred.",
                     printable(name)));
  }
}

}  // namespace unpin::python
