#include "python/values.h"

#include <algorithm>

#include "base/text.h"

namespace unpin::python {
namespace {

// No container is this long; the limit keeps a damaged count from overflowing a product.
constexpr uint64_t kLongest = uint64_t{1} << 40U;

struct StringState {
  explicit StringState(uint8_t bits)
      : character_size((bits >> 2U) & 7U),
        compact((bits & 0x20U) != 0),
        ascii((bits & 0x40U) != 0) {}
  uint64_t character_size;
  bool compact;
  bool ascii;
};

constexpr uint64_t kStringState = 32;

}  // namespace

Pointers::Pointers(Memory& memory, Address first, uint64_t count)
    : words_(count < kLongest ? memory.view(first, count * platform::kWord) : View()) {}

DictEntries::DictEntries(Memory& memory, Address keys) {
  constexpr uint64_t kLog2IndexBytes = 9, kKind = 10, kEntryCount = 24, kIndices = 32;
  const View header = memory.view(keys, kIndices);
  const bool has_hashes = header.get<uint8_t>(kKind) == 0;
  stride_ = has_hashes ? 24 : 16;
  const uint64_t count = header.word(kEntryCount);
  const auto index_bits = header.get<uint8_t>(kLog2IndexBytes);
  if (count < kLongest && index_bits < platform::kAddressBits) {
    entries_ = memory.view(keys + kIndices + (uint64_t{1} << index_bits), count * stride_);
  }
}

bool Values::has_type_flag(Address object, uint64_t flag) const {
  return (memory_.word(memory_.pointer(object + abi::kType) + abi::kTpFlags) & flag) != 0;
}

std::string Values::string(Address object, uint64_t limit) const {
  if (!has_type_flag(object, abi::kStringFlag)) return {};
  const StringState state(memory_.get<uint8_t>(object + kStringState));
  Address data = object + (state.ascii ? layout_.string.ascii_data : layout_.string.compact_data);
  if (!state.compact) data = memory_.pointer(object + layout_.string.compact_data);
  const uint64_t length = memory_.word(object + abi::kSize);
  const View characters = memory_.view(data, std::min(length, limit) * state.character_size);
  std::string text;
  for (uint64_t offset = 0; offset < characters.size(); offset += state.character_size) {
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
  const StringState state(memory_.get<uint8_t>(object + kStringState));
  return (state.ascii ? layout_.string.ascii_data : layout_.string.compact_data) +
         (memory_.word(object + abi::kSize) + 1) * state.character_size;
}

View Values::bytes(Address object) const {
  if (!has_type_flag(object, abi::kBytesFlag)) return {};
  return memory_.view(object + abi::kBytesData, memory_.word(object + abi::kSize));
}

Pointers Values::tuple(Address object) const {
  if (!has_type_flag(object, abi::kTupleFlag)) return {};
  return {memory_, object + abi::kTupleItems, memory_.word(object + abi::kSize)};
}

std::optional<uint32_t> Values::small_integer(Address object) const {
  constexpr uint64_t kDigits = 24, kTagZero = 1, kTagOnePositiveDigit = 8;
  const uint64_t size = memory_.word(object + abi::kSize);
  if (size == (layout_.tagged_integer_size ? kTagZero : 0)) return 0;
  if (size != (layout_.tagged_integer_size ? kTagOnePositiveDigit : 1)) return std::nullopt;
  return memory_.get<uint32_t>(object + kDigits);
}

Address Values::globals(Address module) const {
  return memory_.pointer(module +
                         memory_.word(memory_.pointer(module + abi::kType) + abi::kTpDictOffset));
}

Address Values::lookup(Address dict, std::string_view key) const {
  if (!has_type_flag(dict, abi::kDictFlag)) return Address::Null;
  const DictEntries entries(memory_, memory_.pointer(dict + kDictKeys));
  for (uint64_t index = 0; index < entries.size(); ++index) {
    const Address name = entries.key(index);
    if (memory_.word(name + abi::kSize) == key.size() && string(name) == key)
      return entries.value(index);
  }
  return Address::Null;
}

}  // namespace unpin::python
