#include "capture/python/walker.h"

#include <fmt/format.h>

#include <algorithm>
#include <stdexcept>

#include "base/text.h"

namespace unpin::python {
namespace {

constexpr uint64_t kMostOwnersOfAGuess = 4096;
constexpr uint64_t kValuesCapacity = 0, kValuesAreValid = 3, kValuesHeader = 8;  // PyDictValues
constexpr uint32_t kMostIds = kNone - (1U << 28U);

CommonLabels common_labels(SnapshotBuilder& builder) {
  return {.item = builder.label(LabelKind::Item),
          .element = builder.label(LabelKind::Element),
          .key = builder.label(LabelKind::Key),
          .value = builder.label(LabelKind::Value),
          .through = builder.label(LabelKind::Through),
          .instance_class = builder.label(LabelKind::Fixed, "__class__"),
          .instance_dict = builder.label(LabelKind::Attribute, "__dict__"),
          .referent =
              builder.label({.name = builder.string("<referent>"), .strength = Strength::Weak})};
}

}  // namespace

Walker::Walker(Memory& memory, const Interpreter& python, SnapshotBuilder& builder)
    : memory_(memory),
      python_(python),
      builder_(builder),
      values_(memory, *python.layout),
      counts_(memory, python),
      types_(memory, python, counts_, builder),
      codes_(memory, *python.layout, builder),
      labels_(common_labels(builder)) {}

[[gnu::flatten]] NodeId Walker::discover(Address address) {
  const uint32_t count = counts_.owners(address);
  if (count == 0 || raw(address) % platform::kWord != 0) return NodeId::None;
  const Type* type = types_.at(values_.type_of(address));
  if (type == nullptr) return NodeId::None;
  const NodeId node = builder_.add_node(address, type->id, count);
  draft().flags[node].set(NodeFlag::Root, count == Counts::kImmortal);
  index_.set(address, node);
  // Half of a heap is leaves, which are at hand now and would not be when their turn comes.
  if (type->is_leaf) {
    const bool is_text = type->has(abi::kStringFlag);
    add_size(node, is_text ? values_.string_size(address) : fixed_size(*type));
  }
  return node;
}

uint32_t Walker::fixed_size(const Type& type) const {
  const uint64_t header = type.address == Address::Null ? 0 : layout().longer_header;
  return static_cast<uint32_t>(header + type.basic_size +
                               (type.has(abi::kGcFlag) ? layout().gc_header : 0));
}

NodeId Walker::native_node_at(Address address, ClassId type, uint32_t owners) {
  NodeId node = index_.find(address);
  if (node == NodeId::None) {
    node = builder_.add_node(address, type, owners);
    index_.set(address, node);
  }
  return node;
}

void Walker::alias(Address address, NodeId node) {
  index_.claim(address);
  aliases_.emplace_back(address, node);
}

Address Walker::globals_of(std::string_view module) {
  for (const Address state : python_.states(memory_)) {
    const Address found =
        values_.lookup(memory_.pointer(state + layout().interpreter.modules), module);
    if (found != Address::Null) return values_.globals(found);
  }
  return Address::Null;
}

EdgeId Walker::link(Address target, LabelId label) {
  if (target == Address::Null) return EdgeId::None;
  const NodeId node = node_at(target);
  if (node != NodeId::None) return builder_.add_edge(node, label);
  count_damage(target);
  return EdgeId::None;
}

[[gnu::flatten]] void Walker::resolve() {
  const std::span batch(unresolved_.data(), std::exchange(unresolved_count_, 0));
  for (const Unresolved& each : batch) index_.prefetch_page(each.target);
  for (const Unresolved& each : batch) {
    if (index_.prefetch_id(each.target)) continue;
    memory_.prefetch(each.target);
    memory_.prefetch(each.target + kStringState);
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

// An object that is being destroyed has a count of zero, and that is no damage.
void Walker::count_damage(Address target) {
  const bool is_dying =
      layout().is_free_threaded ? counts_.owners(target) == 0 : memory_.word(target) == 0;
  if (!memory_.view(target, abi::kObjectHeader) || !is_dying) ++damaged_references_;
}

NodeId Walker::guess_node_at(Address address) {
  if (raw(address) < platform::kLowestAddress) return NodeId::None;
  if (const NodeId known = index_.find(address); known != NodeId::None) {
    const bool is_python = draft().address[known] == address &&
                           types_[draft().class_of[known]].address != Address::Null;
    return is_python ? known : NodeId::None;
  }
  // Reused memory keeps a type pointer behind whatever now stands in the place of the count.
  const uint32_t count = counts_.owners(address);
  if (count > kMostOwnersOfAGuess && unresolved_count_ != 0) {
    resolve();
    return guess_node_at(address);
  }
  if (count == 0 || count > kMostOwnersOfAGuess) return NodeId::None;
  // Every tracked object already has a node, so one that claims to be tracked is a look-alike.
  const Type* type = types_.at(values_.type_of(address));
  const bool has_gc_header =
      type != nullptr && type->has(abi::kGcFlag) && !type->has(abi::kTypeFlag);
  return has_gc_header && counts_.is_tracked(address) ? NodeId::None : discover(address);
}

void Walker::link_if_object(Address target, LabelId label) {
  const NodeId node = guess_node_at(target);
  if (node != NodeId::None && node != builder_.open_node()) builder_.add_edge(node, label);
}

void Walker::link_split_values(Address keys, Address values, LabelKind kind) {
  const auto [entry, is_new] = split_labels_.try_emplace({keys, kind});
  std::vector<LabelId>& labels = entry->second;
  if (is_new) {
    const DictEntries entries(memory_, layout(), keys);
    for (uint64_t index = 0; index < entries.size(); ++index) {
      labels.push_back(builder_.label(kind, values_.string(entries.key(index))));
    }
    // Before 3.11 a class gives up the names that its instances share, and leaves them to those.
    if (layout().instance_values == InstanceValues::None)
      add_lead(values_.body(draft().address[builder_.open_node()]) + kDictKeys, platform::kWord);
  }
  claim(values);
  uint64_t count = labels.size();
  if (layout().instance_values == InstanceValues::Inline) {
    count = std::min<uint64_t>(count, memory_.get<uint8_t>(values + kValuesCapacity));
    values = values + kValuesHeader;
  }
  const Pointers slots(memory_, values, count);
  for (uint64_t index = 0; index < slots.size(); ++index) link_soon(slots[index], labels[index]);
  add_size(builder_.open_node(), slots.size() * platform::kWord);
}

void Walker::add_size(NodeId node, uint64_t bytes) {
  uint32_t& size = draft().size[node];
  size += static_cast<uint32_t>(std::min<uint64_t>(bytes, kNone - size));
}

void Walker::warn(std::string warning) { draft().process.warnings.push_back(std::move(warning)); }

/// Links the values that an instance keeps in place of a dict. Returns the dict, if there is one.
Address Walker::link_managed_values(const Object& object) {
  const Address slot = object.address - layout().managed_dict;
  Address dict = memory_.pointer(slot);
  Address values{};
  if (layout().instance_values == InstanceValues::BesideDict) {
    values = memory_.pointer(slot - platform::kWord);
  } else if (layout().instance_values == InstanceValues::TaggedDict) {
    if (raw(dict) % 2 == 1) values = std::exchange(dict, Address::Null) + 1;
  } else if (object.type.has(abi::kInlineValuesFlag)) {
    // A dict can borrow them where they are, and then they are read as its own.
    const Address own = object.body + object.type.basic_size;
    if (memory_.get<uint8_t>(own + kValuesAreValid) != 0 && values_.field(dict, kDictValues) != own)
      values = own;
  }
  if (values != Address::Null)
    link_split_values(object.type.shared_keys, values, LabelKind::Attribute);
  return dict;
}

void Walker::link_attributes(const Object& object) {
  const Type& type = object.type;
  Address dict{};
  if (type.has(abi::kManagedDictFlag)) {
    dict = link_managed_values(object);
  } else if (type.dict_offset > 0) {
    dict = object.bytes.pointer(type.dict_offset);
  } else if (type.dict_offset < 0) {
    const auto items =
        static_cast<uint64_t>(std::abs(object.bytes.get<int32_t>(abi::kSize) + int64_t{0}));
    const uint64_t size = type.basic_size + items * type.item_size;
    const uint64_t padded = (size + platform::kWord - 1) / platform::kWord * platform::kWord;
    dict = memory_.pointer(object.body + padded + static_cast<uint64_t>(type.dict_offset));
  }
  link_soon(dict, labels_.instance_dict);
}

void Walker::read(NodeId node, const Type& type) {
  const Address address = draft().address[node];
  const Address body = type.address == Address::Null ? address : values_.body(address);
  View bytes = memory_.view(body, type.basic_size);
  // Short strings and static types are smaller than their class says, and may end a mapping.
  if (!bytes) bytes = memory_.view_to_end_of_page(body);
  const Object object{node, address, type, body, bytes};
  draft().size[node] = fixed_size(type);

  if (type.read) type.read(*this, object);
  link_attributes(object);
  const bool is_static_type =
      type.has(abi::kTypeFlag) && (bytes.word(abi::kTpFlags) & abi::kHeapTypeFlag) == 0;
  if (!is_static_type) {
    for (const Field& field : type.fields) link_soon(bytes.pointer(field.offset), field.label);
    for (const Field& field : type.guesses)
      link_if_object(bytes.pointer(field.offset), field.label);
    if (type.has(abi::kHeapTypeFlag)) link_soon(type.address, labels_.instance_class);
  }
  // Only the collector frees such an object, as if it held itself.
  if (body != address && counts_.is_deferred(address) && !draft().has(node, NodeFlag::Root))
    link(address, "<deferred count>");
}

/// Of the objects whose turn comes soon after that of `node`.
void Walker::prefetch(NodeId node) const {
  constexpr uint32_t kAhead = 16;
  const Column<NodeId, Address>& addresses = builder_.draft().address;
  if (const NodeId later{raw(node) + kAhead}; addresses.contains(later))
    memory_.prefetch(addresses[later]);
}

void Walker::read_all(Progress& progress) {
  for (NodeId node = builder_.open_node(); raw(node) < draft().node_count();
       node = builder_.open_node()) {
    if (raw(node) % 4096 == 0) {
      progress.at("walking the heap", static_cast<double>(raw(node)) / draft().node_count());
      if (memory_.failure()) break;
      builder_.fault_ahead();
    }
    if (draft().target.size() > kMostIds)
      throw std::length_error("the heap has over 4 billion references");
    if (const Type& type = types_[draft().class_of[node]]; !type.is_leaf) {
      prefetch(node);
      read(node, type);
    }
    builder_.close_node();
    if (raw(node) + 1 == draft().node_count()) resolve();
  }
  resolve();
  builder_.erase_edges(std::exchange(dangling_, {}));
}

void Walker::warn_of_unread() {
  if (damaged_references_ != 0) {
    warn(fmt::format("Left out {} to unreadable or half-made objects.",
                     counted(damaged_references_, "reference")));
  }
  for (const std::string& name : types_.mismatched()) {
    warn(fmt::format("The type {} has an unknown layout, so its references are inferred.",
                     printable(name)));
  }
}

}  // namespace unpin::python
