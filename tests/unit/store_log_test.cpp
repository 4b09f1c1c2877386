#include "launch/store_log.h"

#include <gtest/gtest.h>

#include <cstring>

namespace unpin {
namespace {

std::string log_record(uint32_t tag, const std::vector<uint64_t>& words) {
  const std::array header{tag, static_cast<uint32_t>(8 * words.size())};
  std::string bytes(sizeof header + header[1], '\0');
  std::memcpy(bytes.data(), header.data(), sizeof header);
  std::memcpy(bytes.data() + sizeof header, words.data(), header[1]);
  return bytes;
}

TEST(StoreLog, IsReadUpToItsFirstBadRecord) {
  const std::string good = log_record(16, {0x6161616161616161}) + log_record(17, {0, 0, 0, 1, 7}) +
                           log_record(0, {1, 0, 64, 128});
  for (const std::string& bad :
       {log_record(0, {2, 0, 64}), log_record(0, {1, 1, 64}), log_record(9, {1, 0, 64}),
        log_record(17, {0, 0, 0}), log_record(18, {1, 0, 0, 0}),
        log_record(18, {1, 0, 1, 0, 0, 0, 0}), log_record(18, {1, 0, 0, 0, 0, 0, 99}),
        log_record(0, {1, 0, 64}).substr(0, 20)}) {
    const StoreLog log = StoreLog::parse(good + bad);
    ASSERT_EQ(log.entries.size(), 1);
    EXPECT_TRUE(log.counts.empty());
    EXPECT_EQ(log.frames[log.entries[0].frame].line, 7);
    EXPECT_EQ(log.entries[0].operands, (std::vector{Address{64}, Address{128}}));
  }
}

}  // namespace
}  // namespace unpin
