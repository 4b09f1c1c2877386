#include "capture/python/tracked.h"

#include "capture/malloc/mimalloc.h"

namespace unpin::python {
namespace {

using platform::kWord;

constexpr uint64_t kReadAhead = 512;

class TrackedObjectLister {
 public:
  TrackedObjectLister(Walker& walker, Progress& progress)
      : walker_(walker), memory_(walker.memory()), layout_(walker.layout()), progress_(progress) {}

  void add_lists(Address gc) {
    const Address young = gc + layout_.gc.generations, permanent = gc + layout_.gc.permanent;
    for (const Address head :
         {permanent, young + 2 * abi::kGenerationSize, young + abi::kGenerationSize, young}) {
      if (add_list(head, true, head == permanent)) continue;
      add_list(head, false, head == permanent);
      walker_.warn(
          "A list of the collector was being changed, so a few dead objects may be missing.");
    }
  }

  /// A free-threaded build has no lists. It allocates what it may track from heaps of their own.
  void add_heaps() {
    Address start{};
    for (const Mapping& mapping : memory_.mappings()) {
      if (!mapping.writable || !mapping.file.empty()) continue;
      for (const AddressRange& pages : memory_.touched_pages(mapping.range)) {
        for (start = aligned(std::max(start, pages.start)); start < pages.end;
             start = aligned(start)) {
          const malloc::MimallocSegment segment = malloc::mimalloc_segment_at(memory_, start);
          for (const malloc::MimallocPage& page : segment.pages) add_page(page);
          start = start + std::max(segment.size, malloc::kSegmentAlignment);
        }
      }
    }
  }

 private:
  static Address aligned(Address address) {
    return address + -raw(address) % malloc::kSegmentAlignment;
  }

  void add(Address object, bool is_frozen) {
    if (walker_.draft().node_count() % 1024 == 0) {
      progress_.at("listing objects");
      walker_.builder().fault_ahead();
    }
    const NodeId node = walker_.node_at(object);
    if (node != NodeId::None)
      walker_.draft().flags[node].set(NodeFlag::Tracked).set(NodeFlag::Frozen, is_frozen);
  }

  /// Follows one direction of a circular list, checking each link against the opposite one. A
  /// thread may have stopped halfway through linking an object; the list is then open there.
  bool add_list(Address head, bool forward, bool is_frozen) {
    const auto neighbour = [&](Address link, bool next) {
      return Address{memory_.word(link + (next ? 0 : kWord)) & ~abi::kGcLinkFlags};
    };
    for (Address link = head;;) {
      const Address following = neighbour(link, forward);
      if (following == head) return true;
      if (following == Address::Null || neighbour(following, !forward) != link) return false;
      link = following;
      // Objects that were made in turn mostly lie in turn, in one of a few pools.
      memory_.prefetch(link + kReadAhead);
      add(link + abi::kGcHeader, is_frozen);
    }
  }

  void add_page(const malloc::MimallocPage& page) {
    if (page.heap < malloc::MimallocPage::Heap::Collected) return;
    const uint64_t prefix =
        page.heap == malloc::MimallocPage::Heap::CollectedWithPrefix ? 2 * kWord : 0;
    for (uint64_t index = 0; index < page.is_free.size(); ++index) {
      if (page.is_free[index]) continue;
      Address block = page.first + index * page.block_size;
      if (memory_.word(block + kWord) == abi::kObjectGuard) block = block + 2 * kWord;
      const Address object = block + prefix;
      if (walker_.counts().is_tracked(object)) add(object, walker_.counts().is_frozen(object));
    }
  }

  Walker& walker_;
  Memory& memory_;
  const Layout& layout_;
  Progress& progress_;
};

// gc.set_threshold(0) stops it too.
bool is_collector_on(const HeapView& heap, Address gc) {
  const auto& layout = heap.layout().gc;
  return heap.memory().get<int32_t>(gc + layout.enabled) != 0 &&
         heap.memory().get<int32_t>(gc + layout.generations + abi::kThreshold) != 0;
}

}  // namespace

std::vector<uint64_t> collector_settings(const HeapView& heap) {
  std::vector<uint64_t> words;
  for (const Address state : heap.python().states(heap.memory())) {
    const Address gc = state + heap.layout().interpreter.gc,
                  frozen = gc + heap.layout().gc.permanent;
    words.insert(words.end(), {uint64_t{is_collector_on(heap, gc)}, heap.memory().word(frozen),
                               heap.memory().word(frozen + kWord)});
  }
  return words;
}

void add_tracked_objects(Walker& walker, Progress& progress) {
  const Layout& layout = walker.layout();
  TrackedObjectLister lister(walker, progress);
  // The main interpreter is the last.
  for (const Address state : walker.python().states(walker.memory())) {
    const Address gc = state + layout.interpreter.gc;
    walker.draft().process.collector_enabled = is_collector_on(walker.heap(), gc);
    if (!layout.is_free_threaded) lister.add_lists(gc);
  }
  if (!layout.is_free_threaded) return;
  lister.add_heaps();
  if (walker.draft().node_count() == 0)
    walker.warn("The collector's heaps were not recognised, so dead objects are missing.");
}

}  // namespace unpin::python
