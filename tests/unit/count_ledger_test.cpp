#include "commands/run/count_ledger.h"

#include <gtest/gtest.h>

namespace unpin {
namespace {

/// The instructions are the innermost first.
CountLedger::Stack stack_at(std::initializer_list<uint64_t> instructions) {
  CountLedger::Stack stack;
  for (const uint64_t instruction : instructions) stack.push_back({Address{instruction}});
  return stack;
}

std::vector<uint64_t> unreleased_in(const CountLedger& ledger) {
  std::vector<uint64_t> instructions;
  for (const CountLedger::Stack& stack : ledger.unreleased())
    instructions.push_back(raw(stack.front().instruction));
  return instructions;
}

TEST(CountLedger, AFunctionReleasesItsOwnTakeAndNotAHelpers) {
  CountLedger ledger;
  ledger.take(stack_at({10}));
  ledger.take(stack_at({50, 11}));
  ledger.release(stack_at({12}));
  EXPECT_EQ(unreleased_in(ledger), std::vector<uint64_t>{50});
  EXPECT_EQ(ledger.takes().size(), 2);
}

TEST(CountLedger, ThatHoldsWhenTakingAndReleasingAreCallsToo) {
  CountLedger ledger;
  ledger.take(stack_at({90, 10}));
  ledger.take(stack_at({90, 50, 11}));
  ledger.release(stack_at({95, 12}));
  ASSERT_EQ(ledger.unreleased().size(), 1);
  EXPECT_TRUE(is_same_path(ledger.unreleased().front(), stack_at({90, 50, 11})));
}

TEST(CountLedger, AHelperReleasesWhatAnotherHelperTook) {
  CountLedger ledger;
  ledger.take(stack_at({70, 50, 10}));
  ledger.take(stack_at({11}));
  ledger.release(stack_at({60, 12}));
  EXPECT_EQ(unreleased_in(ledger), std::vector<uint64_t>{11});
}

TEST(CountLedger, TheTakeThatIsLeftMostOftenComesFirst) {
  CountLedger ledger;
  ledger.release(stack_at({9}));
  for (const uint64_t instruction : {10, 11, 11}) ledger.take(stack_at({instruction}));
  EXPECT_EQ(unreleased_in(ledger), (std::vector<uint64_t>{11, 10}));
}

}  // namespace
}  // namespace unpin
