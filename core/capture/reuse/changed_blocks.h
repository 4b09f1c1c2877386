#pragma once

#include <optional>
#include <span>
#include <vector>

#include "capture/reuse/baseline.h"

// Finds what the words that have changed are parts of.
namespace unpin::reuse {

/// The changed words that can matter, by where they are. Each list ascends.
struct ChangedWords {
  /// Nothing if one is where a change always matters: in malloc's own tables, or in a block of it
  /// that is neither a Python object nor a part of one.
  static std::optional<ChangedWords> sort(std::span<const Address> words, const Baseline& baseline,
                                          const Snapshot& snapshot, const Memory& memory);

  std::vector<Address> in_pools;
  std::vector<Address> in_chunks;
  std::vector<Address> in_variables;
};

struct ChangedBlock {
  AddressRange range;
  std::vector<Address> words;
  bool is_pooled = false;
};

/// The blocks with a changed word that are in use at one of the two moments.
struct ChangedBlocks {
  /// At the moment that `memory` shows. Nothing if a word is in no pool of pymalloc.
  static std::optional<ChangedBlocks> of(const ChangedWords& words, const MemoryUses& uses,
                                         Memory& memory, uint64_t pool_size);

  std::vector<ChangedBlock> blocks;  // ascending
  uint64_t pooled_bytes = 0;         // in use, in all the pools that have a changed word
};

}  // namespace unpin::reuse
