#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "base/ids.h"

// A getter is a load, a raised count and a return, so a few opcodes are enough to follow one.
namespace unpin {

using ByteAt = std::function<uint8_t(Address)>;

namespace getters {

// What a register holds: these, or else the offset of the field that it was loaded from.
inline constexpr int64_t kUnknownValue = -1, kFirstArgument = -2;

enum class Next : uint8_t { Continue, Return, GiveUp };

/// If the machine code can return one word of the struct that its first argument points at, with no
/// call on the way, the offset of that word. `Path::step` runs one instruction, and adds the path
/// that takes a branch to its argument. `Path::result` is the register that is returned.
template <typename Path>
std::optional<uint64_t> field_returned(const Path& start) {
  constexpr int kMostInstructions = 96;
  std::optional<uint64_t> field;
  std::vector<Path> paths{start};
  for (int budget = kMostInstructions; !paths.empty();) {
    Path path = paths.back();
    paths.pop_back();
    Next next = Next::Continue;
    while (next == Next::Continue && budget-- > 0) next = path.step(paths);
    if (next == Next::Continue) return std::nullopt;
    // Other paths may raise an error, free something, or return None for an empty field.
    if (next == Next::GiveUp || path.result() < 0) continue;
    if (field && *field != static_cast<uint64_t>(path.result())) return std::nullopt;
    field = path.result();
  }
  return field;
}

}  // namespace getters
}  // namespace unpin
