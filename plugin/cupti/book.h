#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string_view>
#include <vector>

#include "capture/gpu/ledger_format.h"

namespace unpin::cupti {

struct Allocation {
  Kind kind = Kind::Empty;
  uint64_t address = 0;
  uint64_t bytes = 0;
  int16_t device = kHost;
  const void* context = nullptr;  // whose end frees it
  uint32_t handle_hash = 0;
};

/// What the allocations from a memory pool are, and where.
struct PoolKind {
  Kind kind = Kind::StreamOrdered;
  int16_t device = kHost;
};

/// Keeps the exported ledger in step with the driver's calls. Any thread may call any method.
class Book {
 public:
  /// What can keep an allocation alive. Virtual memory lasts until its handles and its mappings
  /// are all gone.
  enum class By : uint8_t { Address, Handle, Mapping };

  struct Entry;
  struct Hold {
    By by;
    uint64_t key;
    std::shared_ptr<Entry> entry;
  };

  explicit Book(Ledger& ledger) : ledger_(ledger) {}

  void add(By by, uint64_t key, const Allocation& allocation, std::string_view library);
  void map(uint64_t handle, uint64_t address, uint64_t bytes);
  void retain(uint64_t handle, uint64_t address);
  /// Notes that an IPC handle was made for the allocation that has `address`.
  void lend(uint64_t address, uint32_t handle_hash);

  /// Nothing forgets the pool.
  void set_pool(const void* pool, std::optional<PoolKind> kind);
  std::optional<PoolKind> kind_of_pool(const void* pool);

  /// Takes out one hold on `key`, or every mapping in a range. They can be put back.
  std::vector<Hold> release(By by, uint64_t key, uint64_t bytes = 1);
  void restore(std::vector<Hold> holds);

  void end_context(const void* context);
  void trim_graphs(int16_t device);

  void set_capturing(const void* stream, bool is_capturing);
  bool is_capturing(const void* stream);

 private:
  using Table = std::multimap<uint64_t, std::shared_ptr<Entry>>;

  Table& table(By by) { return tables_[static_cast<size_t>(by)]; }
  void insert(Hold hold);
  Table::iterator erase(By by, Table::iterator place);
  template <typename Test>
  void erase_addresses_if(Test test);
  void write(uint32_t row, const Allocation& allocation, uint16_t library);
  uint16_t index_of(std::string_view library);

  Ledger& ledger_;
  std::mutex mutex_;
  std::array<Table, 3> tables_;
  std::vector<uint32_t> free_rows_;
  std::set<const void*> capturing_;
  std::map<const void*, PoolKind> pools_;
  uint16_t libraries_used_ = 1;
};

/// Any status but Recording is final: nothing is written after it.
void set_status(Ledger& ledger, Status status, uint32_t code = 0);
Status status_of(Ledger& ledger);

}  // namespace unpin::cupti
