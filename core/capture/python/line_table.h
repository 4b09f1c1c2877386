#pragma once

#include "capture/python/instruction.h"
#include "capture/python/layout.h"
#include "capture/target/view.h"

namespace unpin::python {

/// Reads a code object's table of source positions in order, in any of its three formats.
class Positions {
 public:
  Positions(LineTable format, View table, uint32_t first_line)
      : format_(format), table_(table), line_(first_line) {}

  /// Sets the line and the columns. Instructions must come in order.
  void locate(Instruction& instruction);

 private:
  uint8_t next() { return table_.get<uint8_t>(position_++); }
  uint32_t varint();
  void add_line_delta();
  void read_increment();
  void read_range();
  void read_location();

  LineTable format_;
  View table_;
  uint64_t position_ = 0;
  uint64_t end_ = 0;  // in bytes of bytecode, of what the current position applies to
  uint32_t line_;
  int32_t column_ = -1;
  int32_t end_column_ = -1;
};

}  // namespace unpin::python
