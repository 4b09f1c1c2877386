#include "launch/rising_counts.h"

#include <fmt/format.h>

#include <algorithm>

namespace unpin {
namespace {

constexpr size_t kMostRisingClasses = 64, kMostLasting = 16, kMostLastingOfClass = 6;
// Stale pointers hide only a few objects. More than that have a real native holder.
constexpr uint64_t kMostHidden = 8;
// As capture/native_search names it.
constexpr std::string_view kStackClass = "native stack";

struct IncomingEdges {
  uint32_t decoded = 0;
  uint32_t native = 0;  // without those from a stack, which are mostly stale
};

Column<NodeId, IncomingEdges> count_incoming_edges(const Snapshot& snapshot) {
  Column<NodeId, IncomingEdges> incoming(snapshot.node_count());
  for (const NodeId holder : snapshot.nodes()) {
    for (const EdgeId edge : snapshot.edges(holder)) {
      if (!snapshot.holds(edge)) continue;
      IncomingEdges& edges = incoming[snapshot.target[edge]];
      const Label& label = snapshot.label(edge);
      const bool is_found =
          label.flags.has(LabelFlag::Inferred) && snapshot.shape(holder) == Shape::Native;
      if (!is_found && label.kind != LabelKind::Native) {
        ++edges.decoded;
      } else if (snapshot.strings[snapshot.type(holder).name] != kStackClass) {
        ++edges.native;
      }
    }
  }
  return incoming;
}

bool may_have_a_taker(const Snapshot& snapshot, NodeId node, const IncomingEdges& edges) {
  const bool is_lost = snapshot.has(node, NodeFlag::Lost);
  if (!is_lost && (edges.decoded != 0 || snapshot.has(node, NodeFlag::Root))) return false;
  // The interpreter caches strings, and its free lists keep counts on its own classes.
  const ClassId defined = snapshot.defined_class(node);
  return snapshot.shape(node) != Shape::Native &&
         (is_lost || snapshot.shape(node) != Shape::Text) &&
         (defined == ClassId::None || snapshot.classes[defined].origin != Origin::Standard);
}

}  // namespace

std::string class_key(const Snapshot& snapshot, ClassId type) {
  const Class& own = snapshot.classes[type];
  return fmt::format("{}.{}", snapshot.strings[own.module], snapshot.strings[own.name]);
}

void RisingCounts::add(const Snapshot& snapshot) {
  const Column<NodeId, IncomingEdges> incoming = count_incoming_edges(snapshot);
  absl::flat_hash_map<Address, Object> objects;
  std::map<ClassId, Course> by_class;
  for (const NodeId node : snapshot.nodes()) {
    const IncomingEdges& edges = incoming[node];
    if (!may_have_a_taker(snapshot, node, edges)) continue;
    const Address address = snapshot.address[node];
    Object& object = objects[address];
    object.lost = std::max(snapshot.owners[node], edges.decoded + 1) - edges.decoded;
    object.has_native_holder = edges.native != 0;
    const Object* before = find(address);
    object.rise = object.lost - std::min(object.lost, before == nullptr ? 0 : before->lost);
    Course& course = by_class[snapshot.class_of[node]];
    course.lost += object.lost;
    course.is_sure |= snapshot.has(node, NodeFlag::Lost);
    if (object.rise == 0) continue;
    object.rise = std::max(object.rise, edges.native + 1) - edges.native;
    course.sample = address;
    if ((before != nullptr || edges.decoded + edges.native != 0) &&
        course.lasting.size() < kMostLastingOfClass)
      course.lasting.push_back(address);
  }
  std::map<std::string, Course> classes;
  for (auto& [type, course] : by_class) {
    Course& sum = classes[class_key(snapshot, type)];
    course.lost += sum.lost;
    sum = std::move(course);
  }
  ++snapshots_;
  for (auto& [key, course] : classes) {
    const Course& before = classes_[key];
    if (course.lost == before.lost) {
      const bool is_sure = course.is_sure;
      course = before;
      course.is_sure = is_sure;
    } else if (course.lost > before.lost && snapshots_ > 1) {
      course.latest_rise = course.lost - before.lost;
      course.rises = before.rises + 1;
      course.rose_at = snapshots_;
    }
  }
  objects_ = std::move(objects);
  classes_ = std::move(classes);
}

const RisingCounts::Object* RisingCounts::find(Address address) const {
  const auto found = objects_.find(address);
  return found == objects_.end() ? nullptr : &found->second;
}

bool RisingCounts::has_risen(size_t times) const {
  return std::ranges::any_of(classes_, [&](const auto& entry) {
    const Course& course = entry.second;
    return course.is_sure && course.rises >= times && course.rose_at == snapshots_;
  });
}

std::vector<std::string> RisingCounts::classes(size_t times) const {
  std::vector<std::string> keys;
  for (const auto& [key, course] : classes_) {
    if (course.rises >= times && (course.is_sure || course.lost <= kMostHidden))
      keys.push_back(key);
  }
  std::ranges::stable_sort(keys, std::greater(),
                           [&](const std::string& key) { return classes_.at(key).latest_rise; });
  keys.resize(std::min(keys.size(), kMostRisingClasses));
  return keys;
}

std::string RisingCounts::orders(std::span<const std::string> classes) const {
  std::string orders;
  size_t lasting = 0;
  for (const std::string& key : classes) {
    const Course& course = classes_.at(key);
    orders += fmt::format("like {}\n", raw(course.sample));
    for (const Address address : course.lasting) {
      if (++lasting <= kMostLasting) orders += fmt::format("object {}\n", raw(address));
    }
  }
  return orders;
}

}  // namespace unpin
