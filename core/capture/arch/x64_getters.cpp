#include "capture/arch/x64_getters.h"

#include <array>

namespace unpin {
namespace {

using getters::kFirstArgument;
using getters::kUnknownValue;
using getters::Next;

constexpr int kRax = 0, kRdi = 7;

class X64Path {
 public:
  X64Path(Address start, const ByteAt& byte_at) : at_(start), byte_at_(&byte_at) {
    registers_.fill(kUnknownValue);
    registers_[kRdi] = kFirstArgument;
  }

  int64_t result() const { return registers_[kRax]; }

  Next step(std::vector<X64Path>& others) {
    uint8_t op = byte();
    while (op == 0x66 || op == 0xF3 || op == 0x2E) op = byte();
    rex_ = (op & 0xF0U) == 0x40 ? op : 0;
    if (rex_ != 0) op = byte();
    if (op == 0x0F) return step_long(byte(), others);
    if (op >= 0x70 && op <= 0x7F) return branch(number(1), others);
    if (op >= 0x50 && op <= 0x57) return Next::Continue;                   // push
    if (op >= 0x58 && op <= 0x5F) return forget(extended(op - 0x58U, 1));  // pop
    switch (op) {
      case 0xC3: return Next::Return;
      case 0x90: return Next::Continue;
      case 0xEB: return jump(number(1));
      case 0xE9: return jump(number(4));
      case 0x8B: return load(operands());
      case 0x89: return store(operands());
      case 0x8D: return forget(operands().reg);  // lea
      case 0x39:                                 // cmp and test
      case 0x3B:
      case 0x85: operands(); return Next::Continue;
      case 0x81: return add_constant(operands(), 4);
      case 0x83: return add_constant(operands(), 1);
      case 0xFF: {
        const Operands both = operands();
        return both.reg % 8 == 0 ? add_constant(both, 0) : Next::GiveUp;  // inc, or else a call
      }
      default: return Next::GiveUp;
    }
  }

 private:
  struct Operands {
    int reg = 0;
    int other = 0;  // a register, or the base of an address; -1 for any other address
    bool is_memory = false;
    int64_t displacement = 0;
  };

  uint8_t byte() {
    at_ = at_ + 1;
    return (*byte_at_)(at_ - 1);
  }
  int64_t number(int size) {
    uint32_t bits = 0;
    for (int index = 0; index < size; ++index) bits |= uint32_t{byte()} << (8U * index);
    return size == 1 ? int64_t{static_cast<int8_t>(bits)} : int64_t{static_cast<int32_t>(bits)};
  }
  int extended(unsigned bits, unsigned rex_bit) const {
    return static_cast<int>((bits & 7U) + ((rex_ & rex_bit) != 0 ? 8 : 0));
  }
  bool is_wide() const { return (rex_ & 8U) != 0; }

  Operands operands() {
    const unsigned bits = byte(), mode = bits >> 6U;
    Operands both{extended(bits >> 3U, 4), extended(bits, 1), mode != 3};
    if (!both.is_memory) return both;
    const unsigned base = (bits & 7U) == 4 ? byte() & 7U : bits & 7U;
    const bool has_no_base = mode == 0 && base == 5;
    if ((bits & 7U) == 4 || has_no_base) both.other = -1;
    both.displacement = number(mode == 2 || has_no_base ? 4 : static_cast<int>(mode));
    return both;
  }

  Next step_long(uint8_t op, std::vector<X64Path>& others) {
    if (op >= 0x80 && op <= 0x8F) return branch(number(4), others);
    const bool is_conditional_move = op >= 0x40 && op <= 0x4F;
    if (op != 0x1E && op != 0x1F && !is_conditional_move) return Next::GiveUp;  // endbr64 and nop
    const Operands both = operands();
    // It chooses between the field and None.
    if (is_conditional_move && registers_[both.reg] < 0) load(both);
    return Next::Continue;
  }

  Next jump(int64_t distance) {
    at_ = at_ + static_cast<uint64_t>(distance);
    return Next::Continue;
  }
  Next branch(int64_t distance, std::vector<X64Path>& others) const {
    return others.emplace_back(*this).jump(distance);
  }
  Next forget(int reg) {
    registers_[reg] = kUnknownValue;
    return Next::Continue;
  }
  Next load(const Operands& both) {
    int64_t value = both.other < 0 || !is_wide() ? kUnknownValue : registers_[both.other];
    if (both.is_memory)
      value = value == kFirstArgument && both.displacement > 0 ? both.displacement : kUnknownValue;
    registers_[both.reg] = value;
    return Next::Continue;
  }
  Next store(const Operands& both) {
    return both.is_memory ? Next::Continue : load({both.other, both.reg});
  }
  Next add_constant(const Operands& both, int size) {
    constexpr int kCompare = 7;
    number(size);
    return both.is_memory || both.reg % 8 == kCompare ? Next::Continue : forget(both.other);
  }

  Address at_;
  const ByteAt* byte_at_;
  std::array<int64_t, 16> registers_{};
  uint8_t rex_ = 0;
};

}  // namespace

std::optional<uint64_t> x64_field_returned_by(Address function, const ByteAt& byte_at) {
  return getters::field_returned(X64Path(function, byte_at));
}

}  // namespace unpin
