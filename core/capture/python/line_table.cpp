#include "capture/python/line_table.h"

#include <limits>

namespace unpin::python {

void Positions::locate(Instruction& instruction) {
  while (end_ <= uint64_t{2} * instruction.offset && position_ < table_.size()) {
    switch (format_) {
      case LineTable::Increments: read_increment(); break;
      case LineTable::Ranges: read_range(); break;
      case LineTable::Locations: read_location(); break;
    }
  }
  instruction.line = line_;
  instruction.column = column_;
  instruction.end_column = end_column_;
}

uint32_t Positions::varint() {
  uint32_t value = 0;
  for (unsigned shift = 0; shift < 32; shift += 6) {
    const uint8_t byte = next();
    value |= (byte & 63U) << shift;
    if ((byte & 64U) == 0) break;
  }
  return value;
}

void Positions::add_line_delta() {
  const uint32_t delta = varint();
  line_ = delta % 2 == 1 ? line_ - delta / 2 : line_ + delta / 2;
}

// co_lnotab: a number of bytes, then the change of line that comes after them.
void Positions::read_increment() {
  if (position_ != 0) line_ += static_cast<int8_t>(next());
  end_ += next();
}

// 3.10: a number of bytes, then the change of line that comes before them.
void Positions::read_range() {
  constexpr int8_t kNoLine = -128;
  end_ += next();
  if (const auto delta = static_cast<int8_t>(next()); delta != kNoLine) line_ += delta;
}

// CPython's InternalDocs/code_objects.md.
void Positions::read_location() {
  constexpr unsigned kOneLine = 10, kNoColumn = 13, kLong = 14;
  const uint8_t head = next();
  const unsigned form = (head >> 3U) & 15U;
  end_ += uint64_t{2} * ((head & 7U) + 1);
  column_ = -1;
  if (form < kOneLine) {
    const uint8_t columns = next();
    column_ = static_cast<int32_t>(form * 8 + (columns >> 4U));
    end_column_ = column_ + static_cast<int32_t>(columns & 15U);
  } else if (form < kNoColumn) {
    line_ += form - kOneLine;
    column_ = next();
    end_column_ = next();
  } else if (form == kNoColumn) {
    add_line_delta();
  } else if (form == kLong) {
    add_line_delta();
    const bool has_more_lines = varint() != 0;
    column_ = static_cast<int32_t>(varint() - 1);
    end_column_ = static_cast<int32_t>(varint() - 1);
    if (has_more_lines) end_column_ = std::numeric_limits<int32_t>::max();
  }
}

}  // namespace unpin::python
