#pragma once

#include <array>
#include <cstdint>

// The memory that libunpin_sampler.so writes and unpin reads from outside. The reader cannot take a
// lock, and the process may be stopped or forked between any two stores.
namespace unpin::sampler {

inline constexpr const char* kLibraryName = "libunpin_sampler.so";
inline constexpr const char* kOperatorsLibraryName = "libunpin_sampler_new.so";
inline constexpr const char* kTableSymbol = "unpin_sampler_table";
inline constexpr uint64_t kMagic = 0x504d'534e'4950'4e55;  // "UNPINSMP"
inline constexpr uint32_t kVersion = 1;

/// The mean number of bytes between two samples. A block of that size or more is always sampled.
inline constexpr uint64_t kMallocInterval = 256U << 10U, kObjectInterval = 16U << 10U;

inline constexpr uint32_t kMostRows = 1U << 17U, kMostNativeFrames = 1U << 19U;
inline constexpr uint32_t kNativeDepth = 64, kPythonDepth = 64;
inline constexpr uint32_t kStacksInSlab = 1024;

/// A number that is stored inverted, so that no scan for pointers takes it for one. Zeroed memory
/// holds none.
class Hidden {
 public:
  Hidden() = default;
  explicit Hidden(uint64_t value) : bits_(~value) {}

  uint64_t value() const { return ~bits_; }
  explicit operator bool() const { return bits_ != 0; }
  bool operator==(const Hidden&) const = default;

 private:
  uint64_t bits_;
};

/// Counts from 1 in `Table::rows` or `Table::native_frames`; 0 is none.
using Index = uint32_t;

/// An Index in the upper half of a word, with the top bit set so that the word is no address.
class Link {
 public:
  Link() = default;
  explicit Link(Index index) : bits_(index | kTopBit) {}

  Index index() const { return bits_ & ~kTopBit; }

 private:
  static constexpr uint32_t kTopBit = 1U << 31U;
  uint32_t bits_;
};

enum class Kind : uint8_t { Malloc, Mapping, PythonObject, Device, Last = Device };

struct Row {
  Hidden start;  // stored last and cleared first, so a row that has one is whole
  Hidden size;
  uint8_t python_depth;
  Kind kind;
  Link outermost_native;
  uint32_t reserved;
  Link next;  // in its bucket, or among the free rows
};

/// Native stacks form a tree whose roots are the innermost frames. A frame is never removed.
struct NativeFrame {
  Hidden return_address;
  Index callee;  // always an earlier frame
  Link next;     // in its bucket
  Hidden sizes;  // the last four that the frame was seen to have, in words, 16 bits each
};

struct PythonFrame {
  Hidden code;           // none where frames were left out of a deep stack
  uint32_t instruction;  // f_lasti, or from 3.11 the lower half of the instruction's address
  uint32_t fingerprint;  // of the code, which may be freed before the capture
};

/// Innermost first.
using PythonStack = std::array<PythonFrame, kPythonDepth>;
inline constexpr uint64_t kSlabSize = kStacksInSlab * sizeof(PythonStack);

struct Header {
  uint64_t magic;  // 0 until the library has started
  uint32_t version;
  uint8_t lacks_rows;    // a sample has been dropped
  uint8_t lacks_frames;  // a native stack has been cut short
  uint8_t is_bypassed;   // another malloc comes before the sampler's
  uint8_t reserved;
  uint64_t rows_used;  // no later row has ever been written
  uint64_t native_frames_used;
  /// Mappings of `kStacksInSlab` Python stacks each, in the order of the rows.
  std::array<Hidden, kMostRows / kStacksInSlab> slabs;
};

struct Table {
  Header header;
  std::array<Row, kMostRows> rows;
  std::array<NativeFrame, kMostNativeFrames> native_frames;
};

}  // namespace unpin::sampler
