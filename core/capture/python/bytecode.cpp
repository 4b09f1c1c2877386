#include "capture/python/bytecode.h"

#include <algorithm>
#include <bit>

#include "capture/python/line_table.h"
#include "capture/python/opcodes.h"

namespace unpin::python {
namespace {

using platform::kWord;

constexpr uint64_t kLongestCode = uint64_t{1} << 26U;

struct CodeUnit {
  uint8_t number;
  uint8_t argument;
};

class Decoder {
 public:
  Decoder(Memory& memory, const Layout& layout, Address code)
      : memory_(memory),
        layout_(layout),
        values_(memory, layout),
        opcodes_(opcodes_for(layout)),
        code_(code) {}

  std::vector<Instruction> run() {
    const View units = code_units();
    Positions positions(layout_.line_table,
                        values_.bytes(values_.field(code_, layout_.code.line_table)),
                        values_.get<uint32_t>(code_, layout_.code.first_line));
    std::vector<Instruction> instructions;
    instructions.reserve(units.size() / 4);
    uint32_t extension = 0;
    for (uint32_t offset = 0, next = 0; uint64_t{2} * offset < units.size(); offset = next) {
      const CodeUnit unit = as_compiled(units.get<CodeUnit>(uint64_t{2} * offset), offset);
      const Opcode& opcode = opcodes_[unit.number];
      next = offset + 1 + opcode.caches;
      const uint32_t argument = extension | unit.argument;
      extension = opcode.argument == Argument::Extension ? argument << 8U : 0;
      if (opcode.op == Op::Prefix) continue;
      Instruction instruction{opcode.op, effect_of(opcode.effect, argument), argument, offset};
      interpret_argument(opcode, instruction, next);
      positions.locate(instruction);
      instructions.push_back(instruction);
      if (opcode.argument == Argument::Pair)
        instructions.push_back({opcode.second, 0, argument % 16, offset, instruction.line});
    }
    return instructions;
  }

 private:
  View code_units() {
    if (layout_.code.bytecode != 0) {
      const View units = values_.bytes(values_.field(code_, layout_.code.bytecode));
      return units.size() <= 2 * kLongestCode ? units : View();
    }
    return memory_.view(values_.body(code_) + layout_.code.size,
                        2 * std::min(values_.word(code_, abi::kSize), kLongestCode));
  }

  Address monitoring_table(uint64_t field) {
    return memory_.pointer(values_.field(code_, layout_.code.monitoring) + field);
  }

  /// The JIT, sys.settrace and sys.monitoring overwrite an opcode and keep the original aside.
  CodeUnit as_compiled(CodeUnit unit, uint64_t offset) {
    if (opcodes_[unit.number].argument == Argument::Executor) {
      constexpr uint64_t kOriginal = 32;
      const Address executors = values_.field(code_, layout_.code.executors) + kWord;
      unit = values_.get<CodeUnit>(memory_.pointer(executors + unit.argument * kWord), kOriginal);
    }
    if (opcodes_[unit.number].argument == Argument::MonitoredLine) {
      // From 3.12.9 and 3.13.2 the size of an entry comes first. Before, that byte belongs to the
      // first instruction, which is never monitored.
      const Address lines = monitoring_table(layout_.monitoring.lines);
      const auto entry = memory_.get<uint8_t>(lines);
      const bool is_sized = entry >= 2 && entry <= 5;
      unit.number = memory_.get<uint8_t>(lines + (is_sized ? 1 + entry * offset : 2 * offset));
    }
    if (opcodes_[unit.number].argument == Argument::MonitoredInstruction) {
      unit.number =
          memory_.get<uint8_t>(monitoring_table(layout_.monitoring.instruction_opcodes) + offset);
    }
    return unit;
  }

  static int16_t effect_of(StackEffect effect, uint32_t argument) {
    return static_cast<int16_t>(effect.fixed + int64_t{effect.per_argument} * argument -
                                std::popcount(argument & effect.popping_bits));
  }

  void interpret_argument(const Opcode& opcode, Instruction& instruction, uint32_t next) {
    constexpr uint32_t kInPlaceAdd = 13, kInPlaceOr = 20, kSubscript = 26;
    uint32_t& argument = instruction.argument;
    switch (opcode.argument) {
      case Argument::Flagged:
        if (opcode.op == Op::LoadAttribute && argument % 2 == 1) instruction.op = Op::LoadMethod;
        argument /= 2;
        break;
      case Argument::Pair: argument /= 16; break;
      case Argument::Cell:
        argument += values_.tuple(values_.field(code_, layout_.code.local_names)).size();
        break;
      case Argument::Absolute: argument /= layout_.jump_unit; break;
      case Argument::Operator:
        if (argument == kInPlaceAdd || argument == kInPlaceOr) instruction.op = Op::InPlace;
        if (argument == kSubscript) instruction.op = Op::LoadItem;
        break;
      case Argument::Immediate: argument = kNone; break;
      default:
        if (opcode.op == Op::JumpBack || opcode.op == Op::BranchBack) {
          argument = next - argument;
        } else if (is_jump(opcode.op)) {
          argument = next + argument / layout_.jump_unit;
        }
    }
  }

  Memory& memory_;
  const Layout& layout_;
  Values values_;
  const OpcodeTable& opcodes_;
  Address code_;
};

}  // namespace

std::vector<Instruction> decode_bytecode(Memory& memory, const Layout& layout, Address code) {
  return Decoder(memory, layout, code).run();
}

}  // namespace unpin::python
