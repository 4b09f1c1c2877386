#include "capture/native_search/native_holders.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/native_search/python_blocks.h"

namespace unpin::native_search {
namespace {

using platform::kWord;

constexpr size_t kLongestName = 60;

/// Classes whose count of owners follows the vtable.
bool counts_itself(const cpp::ClassInfo& type) {
  return type.is_a("N3c1020intrusive_ptr_targetE") || type.is_a("N3tsl4core10RefCountedE");
}

}  // namespace

NativeHolders::NativeHolders(python::Walker& walker, cpp::Rtti& rtti, const malloc::HeapMap& heap,
                             const PointerSearch& search, PrivateRoutes& routes)
    : walker_(walker),
      rtti_(rtti),
      heap_(heap),
      search_(search),
      routes_(routes),
      holders_(search.visits.size()) {}

void NativeHolders::add(const Hit& hit) {
  link(holder_of(hit.visit, hit.pointer), hit.target, hit.visit);
}

void NativeHolders::add_unknown(const Hit& hit) {
  link(root_named(std::string(kUnknownHolder), 0, hit.pointer), hit.target, hit.visit);
}

void NativeHolders::finish() && {
  while (!shared_.empty()) {
    const Shared shared = shared_.back();
    shared_.pop_back();
    add_other_owners(shared);
  }
  walker_.builder().insert_edges(std::move(edges_));
}

NodeId NativeHolders::add_node(const std::string& name, Address address, uint32_t owners) {
  const auto [entry, is_new] = classes_.try_emplace(name);
  if (is_new) {
    entry->second =
        walker_.types().add_native(shorten(printable(name), 2 * kLongestName), Shape::Native, {});
  }
  return walker_.builder().add_node(address, entry->second, owners);
}

void NativeHolders::link(Holder holder, NodeId target, uint32_t visit) {
  // A stack slot is nobody's entry: it goes when its function returns.
  const bool is_stack = search_.seeds[search_.visits[visit].seed].source == Source::Stack &&
                        walker_.draft().owners[holder.node] == 0;
  edges_.push_back({holder.node, target,
                    walker_.builder().label(
                        is_stack ? LabelKind::Fixed : LabelKind::Native, is_stack ? "<slot>" : "",
                        Flags(LabelFlag::Inferred).set(LabelFlag::Hidden, !holder.is_visible))});
}

std::string NativeHolders::name_of_variable(uint64_t library, Address pointer) {
  const LoadedLibrary& own = heap_.libraries()[library];
  const std::string symbol =
      variables_.try_emplace(library, walker_.memory(), own.range.start).first->second.at(pointer);
  if (symbol.empty()) return std::string(file_name(own.path));
  return fmt::format(
      "{} in {}",
      shorten(printable(symbol.starts_with("_Z") ? cpp::demangle(symbol) : symbol), kLongestName),
      file_name(own.path));
}

NativeHolders::Holder NativeHolders::holder_at_seed(const Seed& seed, Address pointer) {
  if (seed.owner != NodeId::None) {
    const python::Type& type = walker_.types()[walker_.draft().class_of[seed.owner]];
    const auto [entry, is_new] = visible_classes_.try_emplace(type.id);
    if (is_new) entry->second = shows_native_references(walker_, type);
    const Shape shape = walker_.draft().shape(seed.owner);
    return {seed.owner, entry->second && (shape == Shape::Object || shape == Shape::Graph)};
  }
  std::string name(seed.source == Source::Stack ? "native stack" : kNativeMemory);
  if (seed.source == Source::Library) name = name_of_variable(seed.name, pointer);
  return root_named(name, seed.name, pointer);
}

NativeHolders::Holder NativeHolders::root_named(const std::string& name, uint64_t place,
                                                Address pointer) {
  const auto [entry, is_new] = roots_.try_emplace({name, place});
  if (is_new) entry->second = add_node(name, pointer, 0);
  return {entry->second};
}

NativeHolders::Holder NativeHolders::holder_within(uint32_t index, Holder outer) {
  const Visit& visit = search_.visits[index];
  Memory& memory = walker_.memory();
  const cpp::ClassInfo* type = rtti_.class_of(visit.start);
  std::string name = type == nullptr ? "" : type->name();
  uint32_t counted_at = index;
  uint32_t owners = 1;
  if (type != nullptr && type->is_control_block()) {
    name = cpp::first_template_argument(name);
    owners = rtti_.shared_count(visit.start);
  } else if (type != nullptr && counts_itself(*type)) {
    owners = memory.get<uint32_t>(visit.start + kWord);
  } else if (const Address control = memory.pointer(visit.pointer + kWord);
             rtti_.shared_count(control) != 0 && heap_.chunk_at(control) != kNone &&
             memory.pointer(visit.pointer) == visit.start) {
    owners = rtti_.shared_count(control);
    counted_at = search_.visit_of_chunk[heap_.chunk_at(control)];
  } else if (routes_.is_contested(index)) {
    owners = 2;
    counted_at = kNone;
  }
  if (name.starts_with("std::")) name.clear();
  if (name.size() > kLongestName && name.ends_with('>'))
    name = name.substr(0, name.find('<')) + "<…>";
  if (name.empty() && owners <= 1) return outer;

  const Holder holder{
      add_node(name.empty() ? "shared C++ object" : name, visit.start, std::max(owners, 1U)),
      outer.is_visible};
  walker_.draft().flags[holder.node].set(NodeFlag::Tracked, holder.is_visible);
  link(outer, holder.node, index);
  if (owners > 1 && counted_at < search_.visits.size())
    shared_.push_back({holder.node, counted_at, 1});
  return holder;
}

NativeHolders::Holder NativeHolders::holder_of(uint32_t visit, Address pointer) {
  std::vector<uint32_t> way;
  while (holders_[visit].node == NodeId::None && search_.visits[visit].parent != kNone) {
    way.push_back(visit);
    pointer = search_.visits[visit].pointer;
    visit = search_.visits[visit].parent;
  }
  Holder holder = holders_[visit];
  if (holder.node == NodeId::None)
    holder = holder_at_seed(search_.seeds[search_.visits[visit].seed], pointer);
  for (; !way.empty(); way.pop_back())
    holder = holders_[way.back()] = holder_within(way.back(), holder);
  return holder;
}

bool NativeHolders::is_below(uint32_t visit, uint32_t ancestor) const {
  // A visit comes after its parent.
  while (visit != kNone && visit > ancestor) visit = search_.visits[visit].parent;
  return visit == ancestor;
}

void NativeHolders::add_other_owners(Shared shared) {
  std::vector<OtherPointer> candidates;
  for (uint32_t other = search_.visits[shared.visit].last_other; other != kNone;
       other = search_.others[other].previous)
    candidates.push_back(search_.others[other]);
  // The owner that is known may point at it twice: a shared_ptr at the object and at its count,
  // and a pybind11 instance through its value and its holder.
  const Visit& own = search_.visits[shared.visit];
  const bool points_twice = walker_.memory().pointer(own.pointer) != own.start ||
                            search_.visits[own.parent].parent == kNone;
  if (const auto twice = std::ranges::find(candidates, own.parent, &OtherPointer::from);
      points_twice && twice != candidates.end())
    candidates.erase(twice);
  std::ranges::sort(candidates, {}, [&](const OtherPointer& other) {
    return std::tuple(search_.seeds[search_.visits[other.from].seed].source, other.from,
                      other.pointer);
  });
  for (const auto& [visit, previous, pointer] : candidates) {
    if (shared.owners_found == walker_.draft().owners[shared.node]) return;
    // A pointer back from its own parts is no owner.
    if (is_below(visit, shared.visit) || holders_[visit].node == shared.node) continue;
    link(holder_of(visit, pointer), shared.node, visit);
    ++shared.owners_found;
  }
}

}  // namespace unpin::native_search
