#pragma once

#include <array>
#include <cstdint>

// The memory that libunpin_cupti.so writes and unpin reads from outside. The reader cannot take a
// lock, and the process may be stopped between any two stores.
namespace unpin::cupti {

inline constexpr const char* kLibraryName = "libunpin_cupti.so";
inline constexpr const char* kLedgerSymbol = "unpin_cupti_ledger";
inline constexpr uint64_t kMagic = 0x4744'4c4e'4950'4e55;  // "UNPINLDG"
inline constexpr uint32_t kVersion = 1;

inline constexpr uint32_t kMostRows = 1U << 18U;
inline constexpr uint32_t kMostLibraries = 256;
inline constexpr int16_t kHost = -1, kUnknownDevice = -2;

/// CUPTI has agreed to take other subscribers beside the ledger.
inline constexpr uint32_t kSharesCupti = 1;

enum class Status : uint32_t {
  NotStarted,
  Recording,  // with kSharesCupti in `code`, if it does
  NoDriver,
  NoCupti,
  OtherSubscriber,
  Refused,  // with CUPTI's error in `code`
  Stopped,  // CUPTI shut itself down, with its error in `code`
  Forked,
  Overflowed,
};

enum class Kind : uint32_t {
  Empty,
  Plain,
  StreamOrdered,
  Virtual,
  Managed,
  Pinned,
  Registered,
  Imported,  // another process's memory
  Graph,     // live only while its graph has been launched and has not freed it
  Last = Graph,
};

struct Row {
  uint32_t sequence;  // odd while the row is being written
  Kind kind;
  uint64_t address;  // of virtual memory, where it was first mapped, while that mapping lasted
  uint64_t bytes;
  int16_t device;
  uint16_t library;      // 0 when it is not known
  uint32_t handle_hash;  // of the IPC handle that it was lent or borrowed by; else 0
};

struct Header {
  uint64_t magic;
  uint32_t version;
  Status status;
  uint32_t code;
  uint32_t rows_used;  // no later row has ever been written
};

using Path = std::array<char, 256>;  // the end of it, if it is longer

/// It starts as zeros, so the pages that are never used cost nothing.
struct Ledger {
  Header header;
  std::array<Path, kMostLibraries> libraries;
  std::array<Row, kMostRows> rows;
};

}  // namespace unpin::cupti
