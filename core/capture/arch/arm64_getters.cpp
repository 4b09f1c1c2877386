#include "capture/arch/arm64_getters.h"

#include <array>

namespace unpin {
namespace {

using getters::kFirstArgument;
using getters::kUnknownValue;
using getters::Next;

/// The masks and values are those of the encoding index in the Arm Architecture Reference Manual.
class Arm64Path {
 public:
  Arm64Path(Address start, const ByteAt& byte_at) : at_(start), byte_at_(&byte_at) {
    registers_.fill(kUnknownValue);
    registers_[0] = kFirstArgument;
  }

  int64_t result() const { return registers_[0]; }

  Next step(std::vector<Arm64Path>& others) {
    word_ = 0;
    for (unsigned index = 0; index < 4; ++index)
      word_ |= uint32_t{(*byte_at_)(at_ + index)} << (8 * index);
    at_ = at_ + 4;
    if (is(0xFFFF'FFFF, 0xD65F'03C0) || is(0xFFFF'FBFF, 0xD65F'0BFF)) return Next::Return;
    if (is(0xFFFF'F01F, 0xD503'201F)) return Next::Continue;  // nop, bti, paciasp and other hints
    if (is(0xFC00'0000, 0x1400'0000)) return jump(0, 26);     // b
    if (is(0xFF00'0010, 0x5400'0000) || is(0x7E00'0000, 0x3400'0000))  // b.cond, cbz and cbnz
      return others.emplace_back(*this).jump(5, 19);
    if (is(0x7E00'0000, 0x3600'0000)) return others.emplace_back(*this).jump(5, 14);  // tbz, tbnz
    if (is(0xFFC0'0000, 0xF940'0000)) return load_word();
    if (is(0xFFE0'FFE0, 0xAA00'03E0)) return set(0, value(16));  // mov
    // csel chooses between the field and None.
    if (is(0xFFE0'0C00, 0x9A80'0000)) return set(0, value(5) >= 0 ? value(5) : value(16));
    if (is(0x3FC0'0000, 0x3900'0000) || is(0x3E40'0000, 0x2800'0000))
      return Next::Continue;             // str, stp
    if (is(0x3E40'0000, 0x2840'0000)) {  // ldp
      set(10, kUnknownValue);
      return set(0, kUnknownValue);
    }
    // Other loads at an offset, and arithmetic with a constant or with registers.
    if (is(0x3F00'0000, 0x3900'0000) || is(0x1C00'0000, 0x1000'0000) ||
        is(0x1E00'0000, 0x0A00'0000))
      return set(0, kUnknownValue);
    return Next::GiveUp;
  }

 private:
  static constexpr uint32_t kZeroOrStack = 31;

  bool is(uint32_t mask, uint32_t pattern) const { return (word_ & mask) == pattern; }
  uint32_t bits(unsigned first, unsigned count) const {
    return word_ >> first & ((1U << count) - 1);
  }
  /// Of the register whose number is at this bit of the instruction.
  int64_t value(unsigned first) const { return registers_[bits(first, 5)]; }

  Next set(unsigned first, int64_t to) {
    if (bits(first, 5) != kZeroOrStack) registers_[bits(first, 5)] = to;
    return Next::Continue;
  }
  Next load_word() {
    const int64_t offset = int64_t{8} * bits(10, 12);
    return set(0, value(5) == kFirstArgument && offset > 0 ? offset : kUnknownValue);
  }
  /// The distance is signed, in instructions, and counts from the jump itself.
  Next jump(unsigned first, unsigned count) {
    const uint64_t sign = uint64_t{1} << (count - 1);
    at_ = at_ + 4 * ((bits(first, count) ^ sign) - sign - 1);
    return Next::Continue;
  }

  Address at_;
  const ByteAt* byte_at_;
  std::array<int64_t, 32> registers_{};
  uint32_t word_ = 0;
};

}  // namespace

std::optional<uint64_t> arm64_field_returned_by(Address function, const ByteAt& byte_at) {
  return getters::field_returned(Arm64Path(function, byte_at));
}

}  // namespace unpin
