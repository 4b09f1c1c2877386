#include "capture/python/values.h"

#include <algorithm>

#include "base/text.h"

namespace unpin::python {
namespace {

struct StringState {
  StringState(uint32_t bits, const Layout& layout)
      : character_size((bits >> layout.string.kind_bit) & 7U),
        compact(((bits >> layout.string.kind_bit) & 8U) != 0),
        ascii(((bits >> layout.string.kind_bit) & 16U) != 0) {}
  uint64_t character_size;
  bool compact;
  bool ascii;
};

}  // namespace

DictEntries::DictEntries(Memory& memory, const Layout& layout, Address keys) : stride_(24) {
  if (!layout.has_typed_dict_keys) {
    constexpr uint64_t kSlots = 8, kCount = 32, kTable = 40;
    const View header = memory.view(keys, kTable);
    const uint64_t slots = header.word(kSlots);
    const uint64_t index_size = slots <= 0xFF         ? 1
                                : slots <= 0xFFFF     ? 2
                                : slots <= 0xFFFFFFFF ? 4
                                                      : 8;
    if (slots < kLongest && header.word(kCount) <= slots)
      entries_ = memory.view(keys + kTable + slots * index_size, header.word(kCount) * stride_);
    return;
  }
  constexpr uint64_t kLog2IndexBytes = 9, kKind = 10, kEntryCount = 24, kIndices = 32;
  const View header = memory.view(keys, kIndices);
  const bool has_hashes = header.get<uint8_t>(kKind) == 0;
  if (!has_hashes) stride_ = 16;
  const uint64_t count = header.word(kEntryCount);
  const auto index_bits = header.get<uint8_t>(kLog2IndexBytes);
  if (count < kLongest && index_bits < memory.architecture().address_bits) {
    entries_ = memory.view(keys + kIndices + (uint64_t{1} << index_bits), count * stride_);
  }
}

bool Values::has_type_flag(Address object, uint64_t flag) const {
  return (word(type_of(object), abi::kTpFlags) & flag) != 0;
}

std::string Values::string(Address object, uint64_t limit) const {
  if (!has_type_flag(object, abi::kStringFlag)) return {};
  const StringState state(get<uint32_t>(object, kStringState), layout_);
  Address data =
      body(object) + (state.ascii ? layout_.string.ascii_data : layout_.string.compact_data);
  if (!state.compact) data = field(object, layout_.string.compact_data);
  const uint64_t length = word(object, abi::kSize);
  const View characters = memory_.view(data, std::min(length, limit) * state.character_size);
  const bool is_utf8 = state.ascii && state.character_size == 1;
  std::string text(is_utf8 ? characters.text() : "");
  for (uint64_t offset = text.size(); offset < characters.size(); offset += state.character_size) {
    switch (state.character_size) {
      case 1: append_utf8(text, characters.get<uint8_t>(offset)); break;
      case 2: append_utf8(text, characters.get<uint16_t>(offset)); break;
      default: append_utf8(text, characters.get<uint32_t>(offset));
    }
  }
  if (length > limit) text += "…";
  return text;
}

uint64_t Values::string_size(Address object) const {
  const StringState state(get<uint32_t>(object, kStringState), layout_);
  return (state.ascii ? layout_.string.ascii_data : layout_.string.compact_data) +
         (word(object, abi::kSize) + 1) * state.character_size;
}

View Values::bytes(Address object) const {
  if (!has_type_flag(object, abi::kBytesFlag)) return {};
  return memory_.view(body(object) + abi::kBytesData, word(object, abi::kSize));
}

Pointers Values::tuple(Address object) const {
  if (!has_type_flag(object, abi::kTupleFlag)) return {};
  return {memory_, body(object) + layout_.tuple_items, word(object, abi::kSize)};
}

std::optional<uint32_t> Values::small_integer(Address object) const {
  constexpr uint64_t kDigits = 24, kTagZero = 1, kTagOnePositiveDigit = 8;
  // From 3.14 a bit of the tag marks the cached small integers.
  const uint64_t size =
      word(object, abi::kSize) & ~uint64_t{layout_.has_tagged_integer_size ? 4U : 0U};
  if (size == (layout_.has_tagged_integer_size ? kTagZero : 0)) return 0;
  if (size != (layout_.has_tagged_integer_size ? kTagOnePositiveDigit : 1)) return std::nullopt;
  return get<uint32_t>(object, kDigits);
}

std::optional<uint64_t> Values::two_digit_integer(Address object) const {
  constexpr uint64_t kDigits = 24, kTagTwoPositiveDigits = 16, kDigitBits = 30;
  if (word(object, abi::kSize) != (layout_.has_tagged_integer_size ? kTagTwoPositiveDigits : 2))
    return std::nullopt;
  return get<uint32_t>(object, kDigits) |
         uint64_t{get<uint32_t>(object, kDigits + sizeof(uint32_t))} << kDigitBits;
}

Address Values::globals(Address module) const {
  return field(module, in_body(word(type_of(module), abi::kTpDictOffset)));
}

Address Values::lookup(Address dict, std::string_view key) const {
  if (!has_type_flag(dict, abi::kDictFlag)) return Address::Null;
  const DictEntries table = entries(dict);
  for (uint64_t index = 0; index < table.size(); ++index) {
    const Address name = table.key(index);
    if (word(name, abi::kSize) == key.size() && string(name) == key) return table.value(index);
  }
  return Address::Null;
}

bool Values::is_like_interned_strings(Address dict) const {
  constexpr uint64_t kFewest = 256;
  if (!has_type_flag(dict, abi::kDictFlag)) return false;
  const DictEntries table = entries(dict);
  for (uint64_t index = 0; index < table.size(); ++index) {
    if (table.key(index) != table.value(index)) return false;
  }
  return table.size() >= kFewest;
}

}  // namespace unpin::python
