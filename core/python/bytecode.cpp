#include "python/bytecode.h"

#include <algorithm>

#include "python/opcodes.h"

namespace unpin::python {
namespace {

constexpr uint64_t kLongestCode = uint64_t{1} << 26U;

/// Reads co_linetable in order (CPython's Objects/locations.md).
class Locations {
 public:
  Locations(View table, uint32_t first_line) : table_(table), line_(first_line) {}

  void locate(Instruction& instruction) {
    while (end_ <= instruction.offset && position_ < table_.size()) read_entry();
    instruction.line = line_;
    instruction.column = column_;
  }

 private:
  uint8_t next() { return table_.get<uint8_t>(position_++); }

  uint32_t varint() {
    uint32_t value = 0;
    for (unsigned shift = 0; shift < 32; shift += 6) {
      const uint8_t byte = next();
      value |= (byte & 63U) << shift;
      if ((byte & 64U) == 0) break;
    }
    return value;
  }

  void add_line_delta() {
    const uint32_t delta = varint();
    line_ = delta % 2 == 1 ? line_ - delta / 2 : line_ + delta / 2;
  }

  void read_entry() {
    constexpr unsigned kOneLine = 10, kNoColumn = 13, kLong = 14;
    const uint8_t head = next();
    const unsigned form = (head >> 3U) & 15U;
    end_ += (head & 7U) + 1;
    column_ = -1;
    if (form < kOneLine) {
      column_ = static_cast<int32_t>(form * 8 + (next() >> 4U));
    } else if (form < kNoColumn) {
      line_ += form - kOneLine;
      column_ = next();
      next();
    } else if (form == kNoColumn) {
      add_line_delta();
    } else if (form == kLong) {
      add_line_delta();
      varint();
      column_ = static_cast<int32_t>(varint() - 1);
      varint();
    }
  }

  View table_;
  uint64_t position_ = 0;
  uint32_t end_ = 0;
  uint32_t line_;
  int32_t column_ = -1;
};

/// sys.settrace and sys.monitoring overwrite an opcode and keep the original on the side.
uint8_t original_opcode(Memory& memory, Address monitoring, uint8_t number, uint64_t offset) {
  constexpr uint64_t kLines = 40, kInstructionOpcodes = 56;
  if (number == kInstrumentedLine)
    number = memory.get<uint8_t>(memory.pointer(monitoring + kLines) + 2 * offset);
  if (number == kInstrumentedInstruction) {
    number = memory.get<uint8_t>(memory.pointer(monitoring + kInstructionOpcodes) + offset);
  }
  return number;
}

struct Handler {
  uint32_t start, end, target;
};

std::vector<Handler> decode_handlers(View table) {
  uint64_t position = 0;
  const auto varint = [&] {
    uint32_t value = 0;
    uint8_t byte = 0;
    do {
      byte = table.get<uint8_t>(position++);
      value = value << 6U | (byte & 63U);
    } while ((byte & 64U) != 0);
    return value;
  };
  std::vector<Handler> handlers;
  while (position < table.size()) {
    const uint32_t start = varint();
    const uint32_t end = start + varint();
    handlers.push_back({start, end, varint()});
    varint();
  }
  return handlers;
}

bool is_jump(Op op) { return op >= Op::Jump; }

/// Whether some way on from instruction `first` reads `slot` before it assigns or deletes it.
bool is_read_again(const std::vector<Instruction>& code, const std::vector<Handler>& handlers,
                   size_t first, uint32_t slot) {
  const auto index_of = [&](uint32_t offset) {
    return static_cast<size_t>(std::ranges::lower_bound(code, offset, {}, &Instruction::offset) -
                               code.begin());
  };
  std::vector<bool> seen(code.size());
  std::vector<size_t> pending{first};
  while (!pending.empty()) {
    const size_t index = pending.back();
    pending.pop_back();
    if (index >= code.size() || seen[index]) continue;
    seen[index] = true;
    const Op op = code[index].op;
    if (code[index].argument == slot) {
      if (op == Op::LoadFast || op == Op::LoadCell || op == Op::LoadClosure) return true;
      if (op == Op::StoreFast || op == Op::DeleteFast) continue;
    }
    const auto handler = std::ranges::upper_bound(handlers, code[index].offset, {}, &Handler::end);
    if (handler != handlers.end() && handler->start <= code[index].offset) {
      pending.push_back(index_of(handler->target));
    }
    if (is_jump(op)) pending.push_back(index_of(code[index].argument));
    if (op != Op::Exit && op != Op::Jump && op != Op::JumpBack) pending.push_back(index + 1);
  }
  return false;
}

}  // namespace

std::vector<Instruction> decode_bytecode(Memory& memory, const Layout& layout, Address code) {
  const OpcodeTable& opcodes = opcodes_for(layout);
  const uint64_t length = std::min(memory.word(code + abi::kSize), kLongestCode);
  const View units = memory.view(code + layout.code.instructions, 2 * length);
  const Address monitoring =
      layout.code.monitoring == 0 ? Address::Null : memory.pointer(code + layout.code.monitoring);
  Locations locations(Values(memory, layout).bytes(memory.pointer(code + abi::kCodeLineTable)),
                      memory.get<uint32_t>(code + layout.code.first_line));
  std::vector<Instruction> instructions;
  instructions.reserve(units.size() / 4);
  uint32_t extension = 0;
  for (uint32_t offset = 0, next = 0; uint64_t{2} * offset < units.size(); offset = next) {
    const uint8_t number =
        original_opcode(memory, monitoring, units.get<uint8_t>(uint64_t{2} * offset), offset);
    const Opcode& opcode = opcodes[number];
    next = offset + 1 + opcode.caches;
    Instruction instruction{opcode.op, extension | units.get<uint8_t>(uint64_t{2} * offset + 1),
                            offset};
    const bool extends =
        opcode.op == Op::Prefix && (number == kExtendedArg || number == kExtendedArgQuick);
    extension = extends ? instruction.argument << 8U : 0;
    if (opcode.op == Op::Prefix) continue;
    if (opcode.flag_in_argument) {
      if (opcode.op == Op::LoadAttribute && instruction.argument % 2 == 1)
        instruction.op = Op::LoadMethod;
      instruction.argument /= 2;
    } else if (is_jump(opcode.op)) {
      const bool back = opcode.op == Op::JumpBack || opcode.op == Op::BranchBack;
      instruction.argument = back ? next - instruction.argument : next + instruction.argument;
    } else if (opcode.op == Op::InPlace) {
      constexpr uint32_t kInPlaceAdd = 13, kInPlaceOr = 20;
      if (instruction.argument != kInPlaceAdd && instruction.argument != kInPlaceOr)
        instruction.op = Op::Other;
    }
    locations.locate(instruction);
    instructions.push_back(instruction);
  }
  return instructions;
}

std::vector<bool> locals_still_needed(Memory& memory, const Layout& layout, Address code,
                                      uint32_t offset) {
  const Values values(memory, layout);
  const std::vector<Instruction> instructions = decode_bytecode(memory, layout, code);
  const std::vector<Handler> handlers =
      decode_handlers(values.bytes(memory.pointer(code + abi::kCodeExceptionTable)));
  const auto first = std::ranges::lower_bound(instructions, offset, {}, &Instruction::offset);
  std::vector<bool> needed(values.tuple(memory.pointer(code + abi::kCodeLocalNames)).size(), true);
  if (first == instructions.end()) return needed;
  for (uint32_t slot = 0; slot < needed.size(); ++slot) {
    needed[slot] = is_read_again(instructions, handlers, first - instructions.begin(), slot);
  }
  return needed;
}

}  // namespace unpin::python
