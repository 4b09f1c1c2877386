#include "capture/malloc/inventory.h"

#include "capture/target/loaded_image.h"
#include "capture/target/ranges.h"

namespace unpin::malloc {

bool Slab::mark_free(Address block) {
  if (!range.contains(block)) return false;
  const uint64_t offset = raw(block) - raw(range.start), index = offset / block_size;
  if (offset % block_size != 0 || is_free[index]) return false;
  is_free[index] = true;
  return true;
}

// No block is marked twice, which ends a list that damage has closed into a loop.
uint64_t Slab::mark_free_list(Memory& memory, Address head) {
  uint64_t marked = 0;
  for (; mark_free(head); head = memory.pointer(head)) ++marked;
  return marked;
}

void Inventory::sort_slabs() {
  std::ranges::sort(slabs, {}, [](const Slab& slab) { return slab.range.start; });
}

bool Inventory::mark_free(Address block) {
  Slab* slab = holding(slabs, block);
  return slab != nullptr && slab->mark_free(block);
}

void Inventory::mark_free_list(Memory& memory, Address head, uint64_t length) {
  for (; length != 0 && mark_free(head); --length) head = memory.pointer(head);
}

std::vector<AddressRange> anonymous_spans(const Memory& memory) {
  std::vector<AddressRange> spans;
  for (const Mapping& mapping : memory.mappings()) {
    if (!mapping.writable || !mapping.file.empty()) continue;
    if (spans.empty() || spans.back().end != mapping.range.start) spans.push_back(mapping.range);
    spans.back().end = mapping.range.end;
  }
  return spans;
}

bool is_anonymous(const Suspect& suspect, Address address) {
  const auto span = std::ranges::upper_bound(suspect.anonymous, address, {}, &AddressRange::end);
  return span != suspect.anonymous.end() && span->contains(address);
}

bool is_payload(const Suspect& suspect, Address address) {
  const auto after = std::ranges::upper_bound(suspect.payloads, address, {}, &AddressRange::start);
  return after != suspect.payloads.begin() && std::prev(after)->contains(address);
}

bool exports(Memory& memory, const LoadedLibrary& library, std::string_view symbol) {
  const std::optional<LoadedImage> image = LoadedImage::at(memory, library.range.start);
  return image && image->find_symbol(symbol) != Address::Null;
}

std::vector<StaticWord> static_pointers(const Suspect& suspect) {
  std::vector<StaticWord> pointers;
  for (const AddressRange& data : suspect.library.data) {
    const View words = suspect.memory.view(data.start, data.size());
    for (uint64_t offset = 0; offset < words.size(); offset += platform::kWord) {
      const Address value = words.pointer(offset);
      if (value != Address::Null && raw(value) % platform::kWord == 0 &&
          (is_anonymous(suspect, value) || suspect.library.range.contains(value)) &&
          !is_payload(suspect, value))
        pointers.push_back({data.start + offset, value});
    }
  }
  return pointers;
}

}  // namespace unpin::malloc
