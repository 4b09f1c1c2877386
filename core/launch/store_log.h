#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace unpin {

/// What the agent saw in a watched step (plugin/python/unpin/_store_log.py): each instruction that
/// may have stored a reference, with the addresses of its operands.
///
/// A record of the file is a 32-bit tag, a 32-bit size and that many bytes. Tag 16 is a text. Tag
/// 17 is a frame, and the others are an `Action`; the fields of both are 64-bit words, in the order
/// of the structs below. Texts are numbered from 0, and frames from 1.
struct StoreLog {
  /// Each comment gives the operands.
  enum class Action : uint8_t {
    Attribute,  // value, object
    Item,       // value, container, key
    Variable,   // value
    InPlace,    // left, right
    Call,       // of native code: the callable or the object that it is bound to, then arguments
    Last = Call,
  };

  struct Frame {
    uint32_t caller = 0;
    uint32_t file = 0;
    uint32_t function = 0;
    uint32_t first_line = 0;
    uint32_t line = 0;
  };

  struct Entry {
    Action action = Action::Call;
    uint32_t frame = 0;
    uint32_t name = 0;  // of the attribute, variable or method
    std::vector<Address> operands;
  };

  std::vector<std::string> texts;  // each is printable
  std::vector<Frame> frames{1};
  std::vector<Entry> entries;  // in the order in which they ran

  /// Reads up to the first record that is cut short or makes no sense.
  static StoreLog parse(std::string_view file);
};

}  // namespace unpin
