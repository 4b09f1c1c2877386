#include "capture/target/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "base/parallel.h"
#include "capture/target/ranges.h"

namespace unpin {
namespace {

constexpr uint64_t kFetchSize = uint64_t{64} << 10U;
constexpr uint64_t kPieceSize = uint64_t{4} << 20U;

std::vector<AddressRange> joined_across_short_gaps(std::span<const AddressRange> ranges) {
  std::vector<AddressRange> runs;
  for (const AddressRange& range : ranges) {
    if (runs.empty() || range.start > runs.back().end + kPieceSize) runs.push_back(range);
    runs.back().end = range.end;
  }
  return runs;
}

/// Calls `work` with the index of each piece, on all cores. Neighbours share a page table and its
/// lock, so they go to one thread.
void for_each_piece(std::span<const CopyPiece> pieces, const std::function<void(size_t)>& work) {
  std::vector<size_t> starts;
  const auto window = [&](size_t index) { return raw(pieces[index].start) / kPieceSize; };
  for (size_t index = 0; index < pieces.size(); ++index) {
    if (index == 0 || window(index) != window(index - 1)) starts.push_back(index);
  }
  starts.push_back(pieces.size());
  in_parallel(starts.size() - 1, [&](size_t group) {
    for (size_t index = starts[group]; index < starts[group + 1]; ++index) work(index);
  });
}

}  // namespace

Memory::Memory(Target& target, std::vector<Mapping> mappings, Mirrors* spare)
    : target_(target), architecture_(target.architecture()), spare_(spare) {
  reset(std::move(mappings));
  if (spare == nullptr) return;
  room_ = std::exchange(*spare, {});
  std::vector<AddressRange> ranges(spans_.size());
  std::ranges::transform(spans_, ranges.begin(), &Span::range);
  room_.keep_for(ranges);
  if (!room_.is_empty()) early_room_.emplace();
}

Memory::~Memory() {
  if (spare_ != nullptr && copy_) {
    room_.lend_to_kernel();
    *spare_ = std::move(room_);
    return;
  }
  // The kernel would free the pages on one core.
  if (!copy_ || total_size(copy_->copied) < 16 * kPieceSize) return;
  try {
    // Each call interrupts the other cores, so one covers the gaps of a sparse copy too.
    std::vector<CopyPiece> pieces;
    for (const Span& span : spans_) {
      const std::vector<AddressRange> parts = parts_within(span.range, copy_->copied);
      std::ranges::copy(pieces_of(joined_across_short_gaps(parts)), std::back_inserter(pieces));
    }
    in_parallel(pieces.size(), [&](size_t index) {
      ::madvise(pieces[index].mirror.data(), pieces[index].mirror.size(), MADV_DONTNEED);
    });
  } catch (const std::bad_alloc&) {
    room_ = {};
  }
}

void Memory::reset(std::vector<Mapping> mappings) {
  mappings_ = std::move(mappings);
  granules_ = {};
  spans_.clear();
  relocated_.clear();
  for (const Mapping& mapping : mappings_) {
    if (spans_.empty() || spans_.back().range.end != mapping.range.start)
      spans_.push_back({mapping.range});
    spans_.back().range.end = mapping.range.end;
  }
}

std::byte* Memory::mirror_of(Address address, Purpose purpose) {
  Span* span = holding(spans_, address);
  if (span == nullptr) return nullptr;
  const bool is_early = purpose == Purpose::Fetch && early_room_ && !copy_;
  std::byte*& mirror = is_early ? span->early_mirror : span->mirror;
  try {
    if (mirror == nullptr) mirror = (is_early ? *early_room_ : room_).reserve(span->range);
  } catch (const std::bad_alloc&) {
    failure_ = Error{"There is no address space left to copy the target's memory into.",
                     "Raise `ulimit -v` for unpin, or free some memory."};
    return nullptr;
  }
  return mirror + (raw(address) - raw(span->range.start));
}

void Memory::publish(Address start, uint64_t size, const std::byte* mirror) {
  const uint64_t whole_pages = size - size % page_size();
  // Last granule first: another thread that finds a page's first granule may then use any of them.
  for (uint64_t end = whole_pages; end != 0; end -= kGranule)
    granules_.set(start + (end - kGranule), mirror + (end - kGranule));
}

bool Memory::fetch(Address page) {
  const Mapping* mapping = holding(mappings_, page);
  std::byte* mirror = mapping != nullptr && !failure_ ? mirror_of(page, Purpose::Fetch) : nullptr;
  if (mirror == nullptr) return false;
  if (covers(failed_copies_, page)) return false;
  if (const Payload* payload = copy_ ? holding(copy_->left_out, page) : nullptr)
    return fetch_left_out(*payload, page, mirror);
  if (fetch_unchanged(*mapping, page, mirror)) return true;
  // Reading a library's page makes the process map it.
  const bool is_alone = target_.is_local() && !mapping->file.empty();
  return fetch_with_neighbours(is_alone ? AddressRange{page, page + page_size()} : mapping->range,
                               page, mirror);
}

/// Whether the process had not written to the page when it was stopped.
bool Memory::is_unchanged(const Mapping& mapping, Address page) {
  const AddressRange range{page, page + page_size()};
  if (mapping.writable) return copy_ && parts_within(range, copy_->copied).empty();
  if (mapping.file.empty() || !target_.is_local()) return false;
  const auto [entry, is_new] = relocated_.try_emplace(mapping.range.start);
  if (is_new) entry->second = target_.touched_pages(mapping.range);
  return parts_within(range, entry->second).empty();
}

bool Memory::is_as_in_file(Address address) {
  const std::scoped_lock lock(fetching_);
  const Mapping* mapping = holding(mappings_, address);
  return mapping != nullptr && !mapping->file.empty() &&
         is_unchanged(*mapping, architecture_.page_of(address));
}

bool Memory::is_sound() {
  const std::scoped_lock lock(fetching_);
  return misjudged_.empty() && !failure_;
}

bool Memory::fetch_unchanged(const Mapping& mapping, Address page, std::byte* mirror) {
  if (!is_unchanged(mapping, page)) return false;
  if (mapping.file.empty()) {
    std::memset(mirror, 0, page_size());
  } else if (!target_.read_from_file(mapping, page, {mirror, page_size()})) {
    return false;
  }
  publish(page, page_size(), mirror);
  return true;
}

// Numbers that are still numbers mislead nobody, but zeros may have been a table's entries.
bool Memory::fetch_left_out(const Payload& payload, Address page, std::byte* mirror) {
  const bool was_read = fetch_with_neighbours({page, page + page_size()}, page, mirror);
  const View words({mirror, page_size()});
  bool is_sound = was_read && payload.is_filled;
  for (uint64_t offset = 0; is_sound && offset < page_size(); offset += platform::kWord)
    is_sound = words.word(offset) == 0 || !is_mapped(words.pointer(offset), 1);
  if (!is_sound && (misjudged_.empty() || !misjudged_.back().contains(page)))
    misjudged_.push_back(payload.range);
  return was_read;
}

// Never reads a page twice: it may have changed.
bool Memory::fetch_with_neighbours(AddressRange limits, Address page, std::byte* mirror) {
  const uint64_t block_size = std::max(kFetchSize, page_size());
  const Address block = page - raw(page) % block_size;
  const Address low = std::max(block, limits.start);
  const Address high = std::min(block + block_size, limits.end);
  Address start = page;
  Address end = page + page_size();
  while (start > low && granules_.find(start - page_size()) == nullptr) start = start - page_size();
  while (end < high && granules_.find(end) == nullptr) end = end + page_size();
  for (const AddressRange range :
       {AddressRange{start, end}, AddressRange{page, page + page_size()}}) {
    std::byte* into = mirror - (raw(page) - raw(range.start));
    const Result<size_t> got = target_.read(range.start, {into, range.size()});
    if (!got) {
      failure_ = got.error();
      return false;
    }
    publish(range.start, *got, into);
    if (granules_.find(page) != nullptr) return true;
  }
  return false;
}

bool Memory::is_mapped(Address address, uint64_t size) const {
  const Span* span = holding(spans_, address);
  return span != nullptr && size <= raw(span->range.end) - raw(address);
}

std::vector<AddressRange> Memory::touched_pages(AddressRange range) {
  if (!copy_) return target_.touched_pages(range);
  std::vector<AddressRange> touched = parts_within(range, copy_->copied);
  for (const Payload& payload : copy_->left_out) {
    if (!payload.is_filled)
      std::ranges::copy(parts_within(range, {&payload.range, 1}), std::back_inserter(touched));
  }
  std::ranges::sort(touched, {}, &AddressRange::start);
  return touched;
}

std::vector<AddressRange> Memory::pages_at_hand(AddressRange range) {
  return copy_ ? parts_within(range, copy_->copied) : target_.touched_pages(range);
}

std::vector<std::string> Memory::paths_to_file_at(Address address) const {
  const Mapping* mapping = holding(mappings_, address);
  return mapping == nullptr ? std::vector<std::string>() : target_.paths_to(*mapping);
}

[[gnu::noinline]] View Memory::load(Address address, uint64_t size) {
  if (size == 0 || !is_mapped(address, size)) return {};
  for (Address page = architecture_.page_of(address); page < address + size;
       page = page + page_size()) {
    if (granules_.find(page) != nullptr) continue;
    const std::scoped_lock lock(fetching_);
    if (granules_.find(page) == nullptr && !fetch(page)) return {};
  }
  return View({granules_.find(address) + raw(address) % kGranule, size});
}

std::string Memory::c_string(Address address, size_t limit) {
  std::string text;
  while (text.size() < limit) {
    const Address next = address + text.size();
    const uint64_t room = std::min(limit - text.size(), kGranule - raw(next) % kGranule);
    const std::string_view rest = view(next, room).text();
    const std::string_view part = rest.substr(0, rest.find('\0'));
    text += part;
    if (part.size() < room) break;
  }
  return text;
}

void Memory::prepare(std::span<const AddressRange> ranges) {
  // Each of CPython's arenas is smaller than a huge page, and may end in a few untouched pages.
  for (const Span& span : spans_) {
    for (const AddressRange& run : nearly_joined(parts_within(span.range, ranges))) {
      std::byte* mirror = mirror_of(run.start, Purpose::Copy);
      if (mirror != nullptr) prefer_huge_pages(mirror, run.size());
    }
  }
  std::vector<CopyPiece> pieces = pieces_of(ranges);
  for_each_piece(pieces, [&](size_t index) {
    const std::span<std::byte> mirror = pieces[index].mirror;
    if (fault_in(mirror.data(), mirror.size())) return;
    // These are our own pages, and none is smaller than a granule.
    for (size_t offset = 0; offset < mirror.size(); offset += kGranule)
      write_as_it_is(mirror[offset]);
  });
  granules_ = {};
}

std::vector<CopyPiece> Memory::pieces_of(std::span<const AddressRange> ranges) {
  std::vector<CopyPiece> pieces;
  for (const AddressRange& range : ranges) {
    std::byte* mirror = mirror_of(range.start, Purpose::Copy);
    for (Address start = range.start; mirror != nullptr && start < range.end;) {
      const AddressRange piece{start, std::min(round_up(start + 1, kPieceSize), range.end)};
      pieces.push_back({start, {mirror, piece.size()}});
      mirror += piece.size();
      start = piece.end;
    }
  }
  return pieces;
}

std::unique_ptr<CopyChanges> Memory::copy(CopyPlan plan, const CopyRecord* earlier) {
  std::vector<CopyPiece> pieces = pieces_of(plan.copied);
  for (CopyPiece& piece : pieces) {
    const AddressRange range{piece.start, piece.start + piece.mirror.size()};
    piece.is_unshared = parts_between(range, plan.unshared).empty();
  }
  std::unique_ptr<CopyChanges> changes;
  if (earlier != nullptr && earlier->has_layout_of(pieces))
    changes = std::make_unique<CopyChanges>();
  std::vector<Result<size_t>> copied(pieces.size());
  for_each_piece(pieces, [&](size_t index) {
    const CopyPiece& piece = pieces[index];
    copied[index] =
        changes ? changes->update(target_, piece) : piece.read(target_, 0, piece.mirror);
  });
  if (early_room_) granules_ = {};
  for (size_t index = 0; index < pieces.size(); ++index) {
    const auto [start, mirror, is_unshared] = pieces[index];
    if (!copied[index]) {
      failure_ = copied[index].error();
      return nullptr;
    }
    publish(start, *copied[index], mirror.data());
    if (*copied[index] < mirror.size())
      failed_copies_.push_back({start + *copied[index], start + mirror.size()});
  }
  copy_ = std::move(plan);
  return changes;
}

std::optional<CopyRecord> Memory::record_of_copy() {
  if (!copy_ || !failed_copies_.empty()) return std::nullopt;
  return CopyRecord(pieces_of(copy_->copied));
}

}  // namespace unpin
