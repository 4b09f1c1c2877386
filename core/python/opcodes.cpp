#include "python/opcodes.h"

#include <initializer_list>

namespace unpin::python {
namespace {

/// An opcode with all its specialised and instrumented forms.
struct Family {
  Opcode opcode;
  std::initializer_list<uint8_t> numbers;
};

OpcodeTable table_of(std::initializer_list<Family> own) {
  const std::initializer_list<Family> shared = {
      {{Op::Prefix}, {9, kExtendedArg, 172}},
      {{Op::LoadFast}, {124}},
      {{Op::LoadCell}, {137}},
      {{Op::LoadClosure}, {136}},
      {{Op::LoadName}, {101}},
      {{Op::LoadConstant}, {100}},
      {{Op::StoreFast}, {125}},
      {{Op::StoreCell}, {138}},
      {{Op::StoreGlobal}, {97}},
      {{Op::StoreName}, {90}},
      {{Op::DeleteFast}, {126}},
      {{Op::Is}, {117}},
      {{Op::Call}, {142}},
      {{Op::BuildContainer}, {103, 104, 105}},
      {{Op::Exit}, {83, 119, 130}},
      {{Op::Jump}, {110}},
      {{Op::JumpBack}, {134, 140}},
      {{Op::Branch}, {114, 115, 128, 129}},
  };
  OpcodeTable table{};
  for (const auto& families : {shared, own}) {
    for (const Family& family : families) {
      for (const uint8_t number : family.numbers) table[number] = family.opcode;
    }
  }
  return table;
}

}  // namespace

// The numbers are `dis._all_opmap` and the caches `opcode._inline_cache_entries`.
const OpcodeTable& opcodes_for(const Layout& layout) {
  static const OpcodeTable kPython311 = table_of({
      {{Op::Prefix}, {kExtendedArgQuick}},
      {{Op::Prefix, 1},
       {166, 64, 65, 66, 67, 72, 73, 76, 77, 78, 79, 80, 81, 113, 121, 127, 141, 143}},
      {{Op::LoadFast}, {45, 46}},
      {{Op::LoadCell}, {148}},
      {{Op::LoadGlobal, 5, true}, {116, 47, 48, 55}},
      {{Op::LoadAttribute, 4}, {106, 39, 40, 41, 42, 43}},
      {{Op::LoadMethod, 10}, {160, 56, 57, 58, 59, 62, 63}},
      {{Op::LoadConstant}, {44}},
      {{Op::LoadItem, 4}, {25, 17, 18, 19, 20, 21}},
      {{Op::StoreFast}, {161, 167}},
      {{Op::StoreAttribute, 4}, {95, 153, 154, 158, 159}},
      {{Op::StoreItem, 1}, {60, 168, 169, 170}},
      {{Op::Call, 4}, {171, 22, 23, 24}},
      {{Op::InPlace, 1}, {122, 3, 4, 5, 6, 7, 8, 13, 14, 16}},
      {{Op::JumpBack}, {38}},
      {{Op::Branch}, {93, 111, 112, 123}},
      {{Op::BranchBack}, {173, 174, 175, 176}},
      {{Op::Other, 1}, {92, 177, 178, 179, 180}},
      {{Op::Other, 2}, {107, 26, 27, 28, 29}},
  });
  static const OpcodeTable kPython312 = table_of({
      {{Op::LoadFast}, {127, 86, 88}},
      {{Op::LoadCell}, {176}},
      {{Op::LoadGlobal, 4, true}, {116, 111, 112}},
      {{Op::LoadAttribute, 9, true}, {106, 70, 72, 73, 76, 77, 78, 79, 80, 81, 82}},
      {{Op::LoadConstant}, {84}},
      {{Op::LoadItem, 1}, {25, 19, 20, 21, 22}},
      {{Op::StoreFast}, {154, 158}},
      {{Op::StoreAttribute, 4}, {95, 113, 148, 153}},
      {{Op::StoreItem, 1}, {60, 159, 160}},
      {{Op::Call, 3},
       {171, 23, 24, 28, 29, 34, 38, 39, 40, 41, 42, 43, 44, 45, 46, 47, 48, 56, 241}},
      {{Op::Call}, {244}},
      {{Op::InPlace, 1}, {122, 6, 7, 8, 10, 13, 14, 16, 18}},
      {{Op::Exit}, {121, 242, 247}},
      {{Op::Jump}, {245}},
      {{Op::JumpBack}, {246}},
      {{Op::Branch}, {238, 239, 249, 250}},
      {{Op::Branch, 1}, {93, 62, 63, 64, 65, 248, 123, 168}},
      {{Op::Other, 1}, {92, 161, 166, 167, 107, 57, 58, 59, 141, 66, 67, 237}},
  });
  return layout.minor == 11 ? kPython311 : kPython312;
}

}  // namespace unpin::python
