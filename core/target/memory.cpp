#include "target/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

#include "base/huge_pages.h"

namespace unpin {
namespace {

using platform::kPageSize;

constexpr uint64_t kFetchSize = uint64_t{64} << 10U;
constexpr uint64_t kPieceSize = uint64_t{4} << 20U;
constexpr unsigned kMostThreads = 8;

Address page_of(Address address) { return address - raw(address) % kPageSize; }

/// The item of a sorted list whose range holds `address`.
template <typename Items>
auto* holding(Items& items, Address address) {
  auto next = std::ranges::upper_bound(items, address, {},
                                       [](const auto& item) { return item.range.start; });
  const bool found = next != items.begin() && address < std::prev(next)->range.end;
  return found ? &*std::prev(next) : nullptr;
}

struct Piece {
  Address start;
  std::span<std::byte> mirror;
  Result<size_t> copied = 0;
};

template <typename MirrorOf>
std::vector<Piece> split(std::span<const AddressRange> ranges, MirrorOf mirror_of) {
  std::vector<Piece> pieces;
  for (const AddressRange& range : ranges) {
    std::byte* mirror = mirror_of(range.start);
    for (uint64_t done = 0; mirror != nullptr && done < range.size(); done += kPieceSize) {
      pieces.push_back(
          {range.start + done, {mirror + done, std::min(kPieceSize, range.size() - done)}});
    }
  }
  return pieces;
}

template <typename Work>
void in_parallel(std::vector<Piece>& pieces, Work work) {
  std::atomic<size_t> next = 0;
  const auto drain = [&] {
    for (size_t index = next++; index < pieces.size(); index = next++) work(pieces[index]);
  };
  std::vector<std::jthread> helpers;
  for (unsigned i = 1; i < std::min(kMostThreads, std::thread::hardware_concurrency()); ++i) {
    helpers.emplace_back(drain);
  }
  drain();
}

}  // namespace

Memory::Memory(Target& target, std::vector<Mapping> mappings) : target_(target) {
  reset(std::move(mappings));
}

Memory::~Memory() {
  for (const auto* list : {&spans_, &retired_}) {
    for (const Span& span : *list) {
      if (span.mirror != nullptr) ::munmap(span.mirror, span.range.size());
    }
  }
}

void Memory::reset(std::vector<Mapping> mappings) {
  mappings_ = std::move(mappings);
  pages_ = {};
  std::vector<Span> previous = std::exchange(spans_, {});
  for (const Mapping& mapping : mappings_) {
    if (!spans_.empty() && spans_.back().range.end == mapping.range.start) {
      spans_.back().range.end = mapping.range.end;
    } else {
      spans_.push_back({mapping.range});
    }
  }
  for (Span& span : spans_) {
    Span* old = holding(previous, span.range.start);
    if (old != nullptr && old->range.start == span.range.start &&
        old->range.end == span.range.end) {
      span.mirror = std::exchange(old->mirror, nullptr);
    }
  }
  // Unmapping takes time, and the target may be waiting: only let the kernel have the pages back.
  for (const Span& old : previous) {
    if (old.mirror == nullptr) continue;
    ::madvise(old.mirror, old.range.size(), MADV_FREE);
    retired_.push_back(old);
  }
}

std::byte* Memory::mirror_of(Address address) {
  Span* span = holding(spans_, address);
  if (span == nullptr) return nullptr;
  if (span->mirror == nullptr) {
    void* mirror = ::mmap(nullptr, span->range.size(), PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror == MAP_FAILED) {
      failure_ = Error{"There is no address space left to copy the target's memory into.",
                       "Raise `ulimit -v` for unpin, or free some memory."};
      return nullptr;
    }
    span->mirror = static_cast<std::byte*>(mirror);
  }
  return span->mirror + (raw(address) - raw(span->range.start));
}

void Memory::publish(Address start, uint64_t size, const std::byte* mirror) {
  for (uint64_t done = 0; done + kPageSize <= size; done += kPageSize) {
    pages_.set(start + done, mirror + done);
  }
}

bool Memory::fetch(Address page) {
  const Mapping* mapping = holding(mappings_, page);
  std::byte* mirror = mapping != nullptr && !failure_ ? mirror_of(page) : nullptr;
  if (mirror == nullptr) return false;
  const auto covers = [&](AddressRange range) { return range.contains(page); };
  if (std::ranges::any_of(failed_copies_, covers)) return false;
  if (copied_ && mapping->writable && mapping->file.empty()) {
    std::memset(mirror, 0, kPageSize);
    publish(page, kPageSize, mirror);
    return true;
  }
  // Take the missing neighbours too, but never read a page twice: it may have changed.
  const Address block = page - raw(page) % kFetchSize;
  const Address low = std::max(block, mapping->range.start);
  const Address high = std::min(block + kFetchSize, mapping->range.end);
  Address start = page;
  Address end = page + kPageSize;
  while (start > low && pages_.find(start - kPageSize) == nullptr) start = start - kPageSize;
  while (end < high && pages_.find(end) == nullptr) end = end + kPageSize;
  for (const AddressRange range :
       {AddressRange{start, end}, AddressRange{page, page + kPageSize}}) {
    std::byte* into = mirror - (raw(page) - raw(range.start));
    const Result<size_t> got = target_.read(range.start, {into, range.size()});
    if (!got) {
      failure_ = got.error();
      return false;
    }
    publish(range.start, *got, into);
    if (pages_.find(page) != nullptr) return true;
  }
  return false;
}

bool Memory::is_mapped(Address address, uint64_t size) const {
  const Span* span = holding(spans_, address);
  return span != nullptr && size <= raw(span->range.end) - raw(address);
}

std::vector<AddressRange> Memory::touched_pages(AddressRange range) {
  if (!copied_) return target_.touched_pages(range);
  std::vector<AddressRange> touched;
  for (auto copy = std::ranges::upper_bound(*copied_, range.start, {}, &AddressRange::end);
       copy != copied_->end() && copy->start < range.end; ++copy) {
    touched.push_back({std::max(copy->start, range.start), std::min(copy->end, range.end)});
  }
  return touched;
}

std::vector<std::string> Memory::paths_to_file_at(Address address) const {
  const Mapping* mapping = holding(mappings_, address);
  return mapping == nullptr ? std::vector<std::string>() : target_.paths_to(*mapping);
}

View Memory::load(Address address, uint64_t size) {
  if (size == 0 || !is_mapped(address, size)) return {};
  for (Address page = page_of(address); page < address + size; page = page + kPageSize) {
    if (pages_.find(page) == nullptr && !fetch(page)) return {};
  }
  return View({mirror_of(address), size});
}

std::string Memory::c_string(Address address, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const char next = get<char>(address + text.size());
    if (next == '\0') break;
    text += next;
  }
  return text;
}

void Memory::prepare(std::span<const AddressRange> ranges) {
  for (const AddressRange& range : ranges) {
    std::byte* mirror = mirror_of(range.start);
    if (mirror != nullptr) prefer_huge_pages(mirror, range.size());
  }
  std::vector<Piece> pieces = split(ranges, [&](Address start) { return mirror_of(start); });
  in_parallel(pieces, [](Piece& piece) {
    for (size_t offset = 0; offset < piece.mirror.size(); offset += kPageSize)
      piece.mirror[offset] = {};
  });
  pages_ = {};
}

void Memory::copy(std::span<const AddressRange> ranges) {
  std::vector<Piece> pieces = split(ranges, [&](Address start) { return mirror_of(start); });
  in_parallel(pieces,
              [&](Piece& piece) { piece.copied = target_.read(piece.start, piece.mirror); });
  for (const Piece& piece : pieces) {
    if (!piece.copied) {
      failure_ = piece.copied.error();
      return;
    }
    publish(piece.start, *piece.copied, piece.mirror.data());
    if (*piece.copied < piece.mirror.size()) {
      failed_copies_.push_back({piece.start + *piece.copied, piece.start + piece.mirror.size()});
    }
  }
  copied_.emplace(ranges.begin(), ranges.end());
}

}  // namespace unpin
