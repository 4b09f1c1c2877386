#include "commands/run/count_ledger.h"

#include <algorithm>
#include <tuple>

namespace unpin {
namespace {

/// How well a release fits a take: by the calls that both are inside, then by whether both or
/// neither are further down, as when one helper fills a struct and another clears it, then by
/// depth.
std::tuple<size_t, bool, ptrdiff_t> fit_of(const CountLedger::Stack& take,
                                           const CountLedger::Stack& release) {
  size_t shared = 1;
  while (shared < std::min(take.size(), release.size()) &&
         take[take.size() - shared].instruction == release[release.size() - shared].instruction)
    ++shared;
  return {shared, (take.size() == shared) == (release.size() == shared),
          -std::abs(std::ssize(take) - std::ssize(release))};
}

void add_once(const CountLedger::Stack& stack, std::vector<CountLedger::Stack>& stacks) {
  if (std::ranges::none_of(stacks, [&](const auto& known) { return is_same_path(known, stack); }))
    stacks.push_back(stack);
}

}  // namespace

bool is_same_path(const CountLedger::Stack& one, const CountLedger::Stack& other) {
  return std::ranges::equal(one, other, {}, &Traps::Frame::instruction, &Traps::Frame::instruction);
}

void CountLedger::take(Stack stack) {
  ++changes_;
  takes_.push_back({std::move(stack)});
}

void CountLedger::release(const Stack& stack) {
  ++changes_;
  Take* nearest = nullptr;
  for (Take& take : takes_) {
    if (!take.is_released &&
        (nearest == nullptr || fit_of(take.stack, stack) >= fit_of(nearest->stack, stack)))
      nearest = &take;
  }
  if (nearest != nullptr) nearest->is_released = true;
}

std::vector<CountLedger::Stack> CountLedger::unreleased() const {
  std::vector<Stack> stacks;
  for (const Take& take : takes_) {
    if (!take.is_released) add_once(take.stack, stacks);
  }
  std::ranges::stable_sort(stacks, std::greater(), [&](const Stack& stack) {
    return std::ranges::count_if(takes_, [&](const Take& take) {
      return !take.is_released && is_same_path(take.stack, stack);
    });
  });
  return stacks;
}

std::vector<CountLedger::Stack> CountLedger::takes() const {
  std::vector<Stack> stacks = unreleased();
  for (const Take& take : takes_) add_once(take.stack, stacks);
  return stacks;
}

}  // namespace unpin
