#include "capture/python/opcodes.h"

#include <initializer_list>
#include <map>

namespace unpin::python {
namespace {

/// Opcodes that are read alike, such as one with all its specialised and instrumented forms.
struct Family {
  Opcode opcode;
  std::initializer_list<uint8_t> numbers;
};

OpcodeTable table_of(std::initializer_list<Family> families) {
  OpcodeTable table{};
  for (const Family& family : families) {
    for (const uint8_t number : family.numbers) table[number] = family.opcode;
  }
  return table;
}

}  // namespace

const OpcodeTable& opcodes_for(const Layout& layout) {
  using enum Op;
  using enum Argument;
  static const std::map<unsigned, OpcodeTable> kTables = {
#include "capture/python/opcodes.inc"
  };
  return kTables.at(layout.minor);
}

}  // namespace unpin::python
