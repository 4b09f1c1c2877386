#include "capture/python/object_reader.h"

#include <algorithm>
#include <utility>

namespace unpin::python {
namespace {

using platform::kWord;

constexpr uint64_t kValuesCapacity = 0, kValuesAreValid = 3, kValuesHeader = 8;  // PyDictValues

/// Reports the values that an instance keeps in place of a dict. Returns the dict, if there is one.
Address read_managed_values(HeapView& heap, const Object& object, Readout& out) {
  const Layout& layout = heap.layout();
  Memory& memory = heap.memory();
  const Address slot = object.address - layout.managed_dict;
  Address dict = memory.pointer(slot);
  Address values{};
  if (layout.instance_values == InstanceValues::BesideDict) {
    values = memory.pointer(slot - kWord);
  } else if (layout.instance_values == InstanceValues::TaggedDict) {
    if (raw(dict) % 2 == 1) values = std::exchange(dict, Address::Null) + 1;
  } else if (object.type.has(abi::kInlineValuesFlag)) {
    // A dict can borrow the values where they are, and then they are read as the dict's own.
    const Address own = object.body + object.type.basic_size;
    if (memory.get<uint8_t>(own + kValuesAreValid) != 0 &&
        heap.values().field(dict, kDictValues) != own)
      values = own;
  }
  if (values != Address::Null)
    read_split_values(heap, object, object.type.shared_keys, values, LabelKind::Attribute, out);
  return dict;
}

void read_attributes(HeapView& heap, const Object& object, Readout& out) {
  const Type& type = object.type;
  Address dict{};
  if (type.has(abi::kManagedDictFlag)) {
    dict = read_managed_values(heap, object, out);
  } else if (type.dict_offset > 0) {
    dict = object.bytes.pointer(type.dict_offset);
  } else if (type.dict_offset < 0) {
    const auto items =
        static_cast<uint64_t>(std::abs(object.bytes.get<int32_t>(abi::kSize) + int64_t{0}));
    const uint64_t size = type.basic_size + items * type.item_size;
    const uint64_t padded = (size + kWord - 1) / kWord * kWord;
    dict = heap.memory().pointer(object.body + padded + static_cast<uint64_t>(type.dict_offset));
  }
  out.link_batched(dict, heap.labels().instance_dict);
}

}  // namespace

void read_split_values(HeapView& heap, const Object& holder, Address keys, Address values,
                       LabelKind kind, Readout& out) {
  const auto [labels, is_new] = heap.shared_keys(keys, kind);
  // Before 3.11 a class can give up the names that its instances share, so one instance stands in
  // as their holder.
  if (is_new && heap.layout().instance_values == InstanceValues::None)
    out.add_undecoded(holder.body + kDictKeys, kWord);
  out.claim(values);
  uint64_t count = labels.size();
  if (heap.layout().instance_values == InstanceValues::Inline) {
    count = std::min<uint64_t>(count, heap.memory().get<uint8_t>(values + kValuesCapacity));
    values = values + kValuesHeader;
  }
  const Pointers slots(heap.memory(), values, count);
  for (uint64_t index = 0; index < slots.size(); ++index)
    out.link_batched(slots[index], labels[index]);
  out.add_size(slots.size() * kWord);
}

void read_object(HeapView& heap, Address address, const Type& type, Readout& out) {
  const Address body = type.is_native() ? address : heap.values().body(address);
  View bytes = heap.memory().view(body, type.basic_size);
  // Short strings and static types are smaller than their class says, and may end a mapping.
  if (!bytes) bytes = heap.memory().view_to_end_of_page(body);
  const Object object{address, type, body, bytes};
  out.set_size(type.fixed_size);

  if (type.read) type.read(heap, object, out);
  read_attributes(heap, object, out);
  const bool is_static_type =
      type.has(abi::kTypeFlag) && (bytes.word(abi::kTpFlags) & abi::kHeapTypeFlag) == 0;
  if (is_static_type) return;
  for (const Field& field : type.fields) out.link_batched(bytes.pointer(field.offset), field.label);
  for (const Field& field : type.scanned_fields)
    out.link_if_object(bytes.pointer(field.offset), field.label);
  if (type.has(abi::kHeapTypeFlag)) out.link_batched(type.address, heap.labels().instance_class);
}

AddressRange unknown_words(const HeapView& heap, Address object, const Type& type) {
  constexpr uint64_t kMostItems = uint64_t{1} << 24U;
  const Address body = heap.values().body(object);
  const uint64_t items = type.has(abi::kTypeFlag) ? 0 : heap.memory().word(body + abi::kSize);
  return {body + type.unknown_from,
          body + type.basic_size + (items < kMostItems ? items * type.item_size : 0)};
}

}  // namespace unpin::python
