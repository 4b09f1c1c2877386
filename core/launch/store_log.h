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
/// 17 is a frame, tag 18 a `CountRecord`, and the others are an `Action`; their fields are 64-bit
/// words, in the order of the structs below. Texts are numbered from 0, and frames from 1.
struct StoreLog {
  /// Each comment gives the operands.
  enum class Action : uint8_t {
    Attribute,  // value, object
    Item,       // value, container, key
    Variable,   // value
    InPlace,    // left, right
    Call,       // of native code: the callable or the object that it is bound to, then arguments
    Result,     // what the last Call with the same frame returned
    Last = Result,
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

  /// What an instruction that ran an extension's code did to an object (_count_log.py).
  enum class Sign : uint8_t {
    Kept,       // its count rose, and no object is in sight that could own the reference
    Hidden,     // its count rose, and `owner` or other code may own the reference
    Returned,   // it came out of the call with more counts than pointers, and may be older
    Stored,     // its count rose, and `owner`, which is an extension's, gained a pointer to it
    Released,   // its count fell
    Outlived,   // its count had fallen before the call, and `owner` had died
    HandedOut,  // it came out of the call with the right count; with no object, many did
    Died,
    Ran,      // the instruction ran for the first time
    Dropped,  // the instruction has cost too much, and is not watched from here on
    GaveUp,   // the whole step has
    Last = GaveUp,
  };

  /// The fields after `sign` may be left out.
  struct CountRecord {
    uint32_t frame = 0;
    uint32_t name = 0;  // that Python has for the native function
    uint32_t library = 0;
    Address code{};
    bool is_dispatcher = false;  // the code serves many functions
    bool is_standard = false;
    Sign sign = Sign::Ran;
    Address object{};
    Address type{};
    uint32_t references = 0;
    Address owner{};
    uint32_t rank = 0;  // of the object, among those that were measured at the call
  };

  std::vector<std::string> texts;  // each is printable
  std::vector<Frame> frames{1};
  std::vector<Entry> entries;       // in the order in which they ran
  std::vector<CountRecord> counts;  // likewise

  /// Reads up to the first record that is cut short or makes no sense.
  static StoreLog parse(std::string_view file);
};

}  // namespace unpin
