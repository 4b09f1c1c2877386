#include "launch/store_log.h"

#include <array>
#include <cstring>

#include "base/text.h"

namespace unpin {
namespace {

constexpr uint32_t kTextRecord = 16, kFrameRecord = 17, kCountRecord = 18;

/// The agent sets one bit of each object's address (plugin/python/unpin/_operands.py).
Address undisguised(uint64_t word) { return Address{word & ~(uint64_t{1} << 59U)}; }

bool add_count_record(std::vector<uint64_t> words, StoreLog& log) {
  constexpr size_t kFewestFields = 7, kFields = 12;
  if (words.size() < kFewestFields || words[2] >= log.texts.size() ||
      words[6] > raw(StoreLog::Sign::Last))
    return false;
  words.resize(kFields);
  const auto field = [&](size_t index) { return static_cast<uint32_t>(words[index]); };
  log.counts.push_back({field(0), field(1), field(2), Address{words[3]}, words[4] != 0,
                        words[5] != 0, static_cast<StoreLog::Sign>(words[6]), undisguised(words[7]),
                        Address{words[8]}, field(9), undisguised(words[10]), field(11)});
  return true;
}

bool add_log_record(uint32_t tag, std::string_view body, StoreLog& log) {
  if (tag == kTextRecord) {
    log.texts.push_back(printable(body));
    return true;
  }
  std::vector<uint64_t> words(body.size() / sizeof(uint64_t));
  if (words.size() < 3) return false;
  std::memcpy(words.data(), &body.front(), words.size() * sizeof(uint64_t));
  const auto field = [&](size_t index) { return static_cast<uint32_t>(words[index]); };
  if (words[0] >= log.frames.size() || words[1] >= log.texts.size()) return false;
  if (tag == kFrameRecord) {
    if (words.size() < 5 || words[2] >= log.texts.size()) return false;
    log.frames.push_back({field(0), field(1), field(2), field(3), field(4)});
    return true;
  }
  if (tag == kCountRecord) return add_count_record(std::move(words), log);
  if (tag > raw(StoreLog::Action::Last)) return false;
  StoreLog::Entry entry{static_cast<StoreLog::Action>(tag), field(0), field(1)};
  for (size_t index = 2; index < words.size(); ++index)
    entry.operands.push_back(undisguised(words[index]));
  log.entries.push_back(std::move(entry));
  return true;
}

}  // namespace

StoreLog StoreLog::parse(std::string_view file) {
  StoreLog log;
  std::array<uint32_t, 2> header{};
  while (file.size() >= sizeof header) {
    std::memcpy(header.data(), &file.front(), sizeof header);
    file.remove_prefix(sizeof header);
    const auto [tag, size] = header;
    if (size > file.size() || !add_log_record(tag, file.substr(0, size), log)) break;
    file.remove_prefix(size);
  }
  return log;
}

}  // namespace unpin
