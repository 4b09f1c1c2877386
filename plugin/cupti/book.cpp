#include "book.h"

#include <algorithm>
#include <atomic>

namespace unpin::cupti {

struct Book::Entry {
  Allocation allocation;
  uint16_t library = 0;
  uint32_t row = 0;
  uint32_t holds = 0;
};

void set_status(Ledger& ledger, Status status, uint32_t code) {
  ledger.header.code = code;
  std::atomic_ref(ledger.header.status).store(status);
}

Status status_of(Ledger& ledger) { return std::atomic_ref(ledger.header.status).load(); }

void Book::write(uint32_t row, const Allocation& allocation, uint16_t library) {
  Row& place = ledger_.rows[row];
  std::atomic_ref sequence(place.sequence);
  ++sequence;
  place.kind = allocation.kind;
  place.address = allocation.address;
  place.bytes = allocation.bytes;
  place.device = allocation.device;
  place.library = library;
  place.handle_hash = allocation.handle_hash;
  ++sequence;
}

uint16_t Book::index_of(std::string_view library) {
  library.remove_prefix(library.size() - std::min(library.size(), sizeof(Path) - 1));
  for (uint16_t index = 0; index < libraries_used_; ++index) {
    if (library == ledger_.libraries[index].data()) return index;
  }
  if (libraries_used_ == kMostLibraries) return 0;
  std::ranges::copy(library, ledger_.libraries[libraries_used_].begin());
  return libraries_used_++;
}

void Book::insert(Hold hold) {
  Entry& entry = *hold.entry;
  const bool needs_row = entry.holds == 0;
  if (table(hold.by).size() >= kMostRows ||
      (needs_row && free_rows_.empty() && ledger_.header.rows_used == kMostRows)) {
    set_status(ledger_, Status::Overflowed);
    return;
  }
  table(hold.by).emplace(hold.key, std::move(hold.entry));
  ++entry.holds;
  if (!needs_row) return;
  if (free_rows_.empty()) {
    entry.row = ledger_.header.rows_used++;
  } else {
    entry.row = free_rows_.back();
    free_rows_.pop_back();
  }
  write(entry.row, entry.allocation, entry.library);
}

Book::Table::iterator Book::erase(By by, Table::iterator place) {
  if (Entry& entry = *place->second; --entry.holds == 0) {
    write(entry.row, {}, 0);
    free_rows_.push_back(entry.row);
  }
  return table(by).erase(place);
}

void Book::add(By by, uint64_t key, const Allocation& allocation, std::string_view library) {
  const std::scoped_lock lock(mutex_);
  // An address that is handed out again was freed in a way that has no callback, as by a graph.
  if (const auto old = table(by).find(key); by == By::Address && old != table(by).end())
    erase(by, old);
  insert({by, key, std::make_shared<Entry>(Entry{allocation, index_of(library)})});
}

void Book::map(uint64_t handle, uint64_t address, uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  const auto known = table(By::Handle).find(handle);
  if (known == table(By::Handle).end()) return;
  Entry& entry = *known->second;
  // NCCL maps a pool's memory a second time, and it is the first place that ties it to the pool.
  const auto earlier = table(By::Mapping).find(entry.allocation.address);
  if (earlier == table(By::Mapping).end() || earlier->second != known->second)
    entry.allocation.address = address;
  // An imported handle does not state its size.
  entry.allocation.bytes = std::max(entry.allocation.bytes, bytes);
  write(entry.row, entry.allocation, entry.library);
  insert({By::Mapping, address, known->second});
}

void Book::retain(uint64_t handle, uint64_t address) {
  const std::scoped_lock lock(mutex_);
  auto mapping = table(By::Mapping).upper_bound(address);
  if (mapping == table(By::Mapping).begin()) return;
  --mapping;
  if (address - mapping->first < mapping->second->allocation.bytes)
    insert({By::Handle, handle, mapping->second});
}

void Book::lend(uint64_t address, uint32_t handle_hash) {
  const std::scoped_lock lock(mutex_);
  const auto next = table(By::Address).upper_bound(address);
  if (next == table(By::Address).begin()) return;
  Entry& entry = *std::prev(next)->second;
  if (address - entry.allocation.address >= entry.allocation.bytes) return;
  entry.allocation.handle_hash = handle_hash;
  write(entry.row, entry.allocation, entry.library);
}

void Book::set_pool(const void* pool, std::optional<PoolKind> kind) {
  const std::scoped_lock lock(mutex_);
  if (!kind) {
    pools_.erase(pool);
  } else if (pools_.size() < kMostRows) {
    pools_[pool] = *kind;
  }
}

std::optional<PoolKind> Book::kind_of_pool(const void* pool) {
  const std::scoped_lock lock(mutex_);
  const auto known = pools_.find(pool);
  return known == pools_.end() ? std::nullopt : std::optional(known->second);
}

std::vector<Book::Hold> Book::release(By by, uint64_t key, uint64_t bytes) {
  const std::scoped_lock lock(mutex_);
  std::vector<Hold> holds;
  for (auto place = table(by).lower_bound(key); place != table(by).end() &&
                                                place->first - key < bytes &&
                                                (by == By::Mapping || holds.empty());) {
    holds.push_back({by, place->first, place->second});
    place = erase(by, place);
  }
  return holds;
}

void Book::restore(std::vector<Hold> holds) {
  const std::scoped_lock lock(mutex_);
  for (Hold& hold : holds) insert(std::move(hold));
}

template <typename Test>
void Book::erase_addresses_if(Test test) {
  const std::scoped_lock lock(mutex_);
  for (auto place = table(By::Address).begin(); place != table(By::Address).end();)
    place = test(place->second->allocation) ? erase(By::Address, place) : std::next(place);
}

void Book::end_context(const void* context) {
  erase_addresses_if([&](const Allocation& allocation) {
    return allocation.context != nullptr && allocation.context == context;
  });
}

void Book::trim_graphs(int16_t device) {
  erase_addresses_if([&](const Allocation& allocation) {
    return allocation.kind == Kind::Graph && allocation.device == device;
  });
}

void Book::set_capturing(const void* stream, bool is_capturing) {
  const std::scoped_lock lock(mutex_);
  if (!is_capturing) {
    capturing_.erase(stream);
  } else if (capturing_.size() < kMostRows) {
    capturing_.insert(stream);
  }
}

bool Book::is_capturing(const void* stream) {
  const std::scoped_lock lock(mutex_);
  return capturing_.contains(stream);
}

}  // namespace unpin::cupti
