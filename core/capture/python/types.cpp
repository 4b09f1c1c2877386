#include "capture/python/types.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "capture/python/field_names.h"
#include "snapshot/queries.h"
#include "snapshot/snapshot.h"

namespace unpin::python {
namespace {

using platform::kWord;

constexpr int kDeepestHierarchy = 256;
constexpr uint64_t kLargestInstance = uint64_t{1} << 24U;
constexpr uint64_t kLargestScan = 4096;

}  // namespace

/// The fields of a type while they are gathered. A rule, a member and the scan may all name one
/// word, and only the first to take it makes a field of it.
struct Types::Plan {
  Type& type;
  std::set<uint64_t> taken{};

  bool take(uint64_t offset) {
    return offset >= abi::kObjectHeader && offset % kWord == 0 && offset < type.basic_size &&
           taken.insert(offset).second;
  }
};

Types::Types(Memory& memory, const Interpreter& python, const Counts& counts, Interner interner)
    : memory_(memory),
      python_(python),
      counts_(counts),
      interner_(interner),
      values_(memory, *python.layout) {}

void Types::add_rule(TypeRule rule) {
  const std::string name(rule.name);
  rules_[name].push_back(std::move(rule));
}

ClassId Types::add_native(std::string_view name, Shape shape, Reader read) {
  Type& type = *types_.emplace_back(std::make_unique<Type>());
  type.read = std::move(read);
  type.shape = shape;
  type.id = interner_.add_class({.name = interner_.string(name), .shape = shape});
  return type.id;
}

bool Types::is_type(Address address) {
  const View bytes = memory_.view(values_.body(address), abi::kTypeSize);
  if (raw(address) % kWord != 0 || counts_.owners(address) == 0 ||
      bytes.word(abi::kTpBasicSize) < python_.layout->longer_header + abi::kObjectHeader ||
      bytes.word(abi::kTpBasicSize) > kLargestInstance) {
    return false;
  }
  Address metatype = bytes.pointer(abi::kType);
  for (int depth = 0; depth < kDeepestHierarchy; ++depth) {
    if (metatype == python_.type_type) return true;
    if ((values_.word(metatype, abi::kTpFlags) & abi::kTypeFlag) == 0) return false;
    metatype = values_.field(metatype, abi::kTpBase);
  }
  return false;
}

[[gnu::noinline]] const Type* Types::add_python_type(Address address) {
  if (!is_type(address)) return nullptr;
  const View bytes = memory_.view(values_.body(address), abi::kTypeSize);
  Type& type = *types_.emplace_back(std::make_unique<Type>());
  type.address = address;
  type.flags = bytes.word(abi::kTpFlags);
  type.basic_size = values_.basic_size(address);
  type.item_size = bytes.word(abi::kTpItemSize);
  type.fixed_size = python_.layout->longer_header + type.basic_size +
                    (type.has(abi::kGcFlag) ? python_.layout->gc_header : 0);
  type.dict_offset = static_cast<int64_t>(values_.in_body(bytes.word(abi::kTpDictOffset)));
  if (type.has(abi::kHeapTypeFlag)) {
    type.shared_keys = values_.field(address, python_.layout->heap_type.cached_keys);
  }
  Class description = describe(address, type.flags);
  plan_reading(type, description);
  plan_named_items(type);
  type.shape = description.shape;
  type.is_leaf = is_plain_value(description.shape) && type.fields.empty() &&
                 type.scanned_fields.empty() && type.dict_offset == 0 &&
                 !type.has(abi::kHeapTypeFlag | abi::kGcFlag);
  type.id = interner_.add_class(description);
  by_address_[address] = &type;
  record_ancestors(type);
  return &type;
}

Class Types::describe(Address address, uint64_t flags) {
  const std::string c_name = values_.type_name(address);
  const size_t dot = c_name.rfind('.');
  std::string module = dot == std::string::npos ? "builtins" : c_name.substr(0, dot);
  std::string name = c_name.substr(dot + 1);
  Class description;
  if ((flags & abi::kHeapTypeFlag) != 0) {
    const auto& heap_type = python_.layout->heap_type;
    name = values_.string(values_.field(address, heap_type.qualname));
    const std::string stated =
        values_.string(values_.lookup(values_.field(address, abi::kTpDict), "__module__"));
    if (!stated.empty()) module = stated;
    description.flags.set(ClassFlag::HasSlots, values_.word(address, heap_type.slots) != 0);
  }
  description.flags.set(ClassFlag::WeakReferenceable,
                        values_.word(address, abi::kTpWeakListOffset) != 0);
  description.name = interner_.string(name);
  description.module = interner_.string(module);
  return description;
}

const TypeRule* Types::rule_for(Address type) {
  const std::string name = values_.type_name(type);
  // A class statement can take a builtin's name, but makes a mutable heap type with no dot in it.
  const uint64_t flags = values_.word(type, abi::kTpFlags);
  // Without __slots__, it adds at most a dict and a list of weak references to its base.
  const uint64_t added =
      values_.basic_size(type) - values_.basic_size(values_.field(type, abi::kTpBase));
  const auto found = rules_.find(name);
  if (found == rules_.end()) return nullptr;
  const bool from_c = (flags & abi::kHeapTypeFlag) == 0 || (flags & abi::kImmutableFlag) != 0 ||
                      name.find('.') != std::string::npos ||
                      (!found->second.back().is_complete && added > 2 * kWord &&
                       values_.word(type, python_.layout->heap_type.slots) == 0);
  if (!from_c) return nullptr;
  for (const TypeRule& rule : found->second) {
    if (rule.size == 0 || rule.size == values_.basic_size(type)) return &rule;
  }
  if (std::ranges::find(mismatched_, name) == mismatched_.end()) mismatched_.push_back(name);
  return nullptr;
}

void Types::plan_by_rule(const TypeRule& rule, Plan& plan) {
  if (!plan.type.read) plan.type.read = rule.read;
  plan.type.shows_native_references |= rule.shows_native_references;
  for (const NamedField& field : rule.fields) {
    if (plan.take(field.offset))
      plan.type.fields.push_back({field.offset, interner_.label(field.kind, field.name)});
  }
}

void Types::plan_members(Address layer, Plan& plan) {
  constexpr uint64_t kMemberSize = 40, kKind = 8, kOffset = 16, kFlags = 24;
  constexpr int32_t kObject = 6, kObjectOrError = 16;
  for (Address entry = values_.field(layer, abi::kTpMembers);; entry = entry + kMemberSize) {
    const View member = memory_.view(entry, kMemberSize);
    if (member.pointer(0) == Address::Null) return;
    // These only tell the type where its dict and weak references are; a subclass has others.
    const std::string name = memory_.c_string(member.pointer(0));
    if (name == "__dictoffset__" || name == "__weaklistoffset__") continue;
    const auto kind = member.get<int32_t>(kKind);
    const uint64_t offset = values_.in_body(member.word(kOffset));
    if (plan.type.has(abi::kTupleFlag) && offset >= python_.layout->tuple_items) {
      const uint64_t items = (offset - python_.layout->tuple_items) / kWord + 1;
      if (offset < kLargestScan) plan.type.least_items = std::max(plan.type.least_items, items);
      continue;
    }
    if (!plan.take(offset) || (kind != kObject && kind != kObjectOrError)) continue;
    const bool read_only = (member.get<uint32_t>(kFlags) & 1U) != 0;
    plan.type.fields.push_back(
        {offset, interner_.label(read_only ? LabelKind::Fixed : LabelKind::Attribute, name)});
  }
}

void Types::plan_scan(uint64_t start, Plan& plan) {
  Type& type = plan.type;
  std::vector<uint64_t> offsets;
  for (uint64_t offset = start; offset < std::min(type.basic_size, kLargestScan); offset += kWord) {
    if (plan.take(offset)) offsets.push_back(offset);
  }
  if (offsets.empty()) return;
  FieldNames names;
  Address layer = type.address;
  for (int depth = 0; depth < kDeepestHierarchy && values_.basic_size(layer) > offsets.front();
       ++depth, layer = values_.field(layer, abi::kTpBase)) {
    const auto [own, is_new] = field_names_.try_emplace(layer);
    if (is_new) add_field_names(memory_, *python_.layout, layer, pxd_files_, own->second);
    names.insert(own->second.begin(), own->second.end());
  }
  for (const uint64_t offset : offsets) {
    const uint64_t stated = python_.layout->longer_header + offset;
    const bool is_named = names.contains(offset) && stated / kWord <= UINT8_MAX;
    const Label label{.name = interner_.string(is_named ? names[offset] : unnamed_field(stated)),
                      .flags = LabelFlag::Inferred,
                      .field_word = static_cast<uint8_t>(is_named ? stated / kWord : 0)};
    type.scanned_fields.push_back({offset, interner_.label(label)});
  }
}

// An instance is its bases' structs end to end. Those up to the nearest fully known base are read
// by its rule, the others by their members, and what is left of them by a scan.
void Types::plan_reading(Type& type, Class& description) {
  Plan plan{type};
  if (!type.has(abi::kManagedDictFlag)) plan.take(type.dict_offset);
  plan.take(values_.in_body(values_.word(type.address, abi::kTpWeakListOffset)));
  uint64_t scan_from = abi::kObjectHeader;
  bool identified = false;
  Address layer = type.address;
  for (int depth = 0; layer != Address::Null && depth < kDeepestHierarchy; ++depth) {
    const TypeRule* rule = rule_for(layer);
    if (rule != nullptr) {
      if (!identified) description.shape = rule->shape;
      identified = true;
      plan_by_rule(*rule, plan);
      if (rule->is_complete) {
        // Past a variable-sized base come its items, not more fields; a metatype is the exception.
        const bool has_items = type.item_size != 0 && !type.has(abi::kTypeFlag);
        scan_from = has_items ? type.basic_size : values_.basic_size(layer);
        break;
      }
    }
    plan_members(layer, plan);
    layer = values_.field(layer, abi::kTpBase);
  }
  plan_scan(scan_from, plan);
  if (!type.scanned_fields.empty()) {
    type.unknown_from = scan_from;
  } else if (type.item_size != 0 && !identified) {
    type.unknown_from = type.basic_size;
  }
}

void Types::plan_named_items(Type& type) {
  if (!type.has(abi::kTupleFlag)) return;
  const Pointers mro = values_.tuple(values_.field(type.address, abi::kTpMro));
  for (uint64_t base = 0; base < mro.size() && type.item_labels.empty(); ++base) {
    const Pointers names =
        values_.tuple(values_.lookup(values_.field(mro[base], abi::kTpDict), "_fields"));
    for (uint64_t index = 0; index < names.size(); ++index) {
      type.item_labels.push_back(interner_.label(LabelKind::Fixed, values_.string(names[index])));
    }
  }
}

void Types::record_ancestors(const Type& type) {
  if (ancestor_depth_ >= kDeepestHierarchy) return;
  const Pointers mro = values_.tuple(values_.field(type.address, abi::kTpMro));
  std::vector<ClassId> ancestors;
  ++ancestor_depth_;
  for (uint64_t index = 1; index < mro.size(); ++index) {
    if (const Type* ancestor = at(mro[index])) ancestors.push_back(ancestor->id);
  }
  --ancestor_depth_;
  interner_.set_ancestors(type.id, ancestors);
}

}  // namespace unpin::python
