#include "capture/host/page_ledger.h"

#include <cmath>

namespace unpin::host {

uint32_t PageLedger::account_of(const Use& use) {
  if (recent_ && recent_->first == use) return recent_->second;
  const auto [entry, is_new] = by_use_.try_emplace(use, accounts_.size());
  for (uint8_t is_copied = 0; is_new && is_copied < 2; ++is_copied)
    accounts_.push_back({{use.use, use.allocator, is_copied, 0, use.name, use.cpp_namespace}});
  recent_ = *entry;
  return entry->second;
}

void PageLedger::claim(AddressRange range, const Use& use, uint32_t blocks) {
  const uint32_t account = account_of(use);
  accounts_[account].part.count += blocks;
  std::vector<Claim>& claims = layers_.back().claims;
  if (!claims.empty()) range.start = std::max(range.start, claims.back().range.end);
  if (range.end <= range.start) return;
  if (claims.empty() || claims.back().account != account || claims.back().range.end != range.start)
    claims.push_back({range, account});
  claims.back().range.end = range.end;
}

void PageLedger::credit(uint32_t account, uint64_t bytes, const Weights& weights) {
  Account& credited = accounts_[account + uint32_t{weights.is_copied}];
  credited.bytes += weights.resident * static_cast<double>(bytes);
  credited.proportional_bytes += weights.proportional * static_cast<double>(bytes);
}

// NOLINTNEXTLINE(misc-no-recursion): it goes no deeper than there are layers.
void PageLedger::divide(AddressRange range, size_t layer, uint32_t otherwise,
                        const Weights& weights) {
  if (layer == layers_.size()) return credit(otherwise, range.size(), weights);
  auto& [claims, next] = layers_[layer];
  while (range.start < range.end) {
    while (next < claims.size() && claims[next].range.end <= range.start) ++next;
    const bool is_claimed = next < claims.size() && claims[next].range.start <= range.start;
    Address end = range.end;
    if (next < claims.size())
      end = std::min(end, is_claimed ? claims[next].range.end : claims[next].range.start);
    if (is_claimed) {
      credit(claims[next].account, raw(end) - raw(range.start), weights);
    } else {
      divide({range.start, end}, layer + 1, otherwise, weights);
    }
    range.start = end;
  }
}

uint64_t PageLedger::count_runs(const ResidentMapping& mapping, const Use& otherwise) {
  const uint32_t account = account_of(otherwise);
  ++accounts_[account].part.count;
  double proportional = 0;
  for (const ResidentRun& run : mapping.runs) {
    const Weights weights =
        run.is_exclusive ? Weights{1, 1, run.is_copied}
                         : Weights{mapping.resident_share, mapping.proportional_share, false};
    divide(run.range, 0, account, weights);
    proportional += weights.proportional * static_cast<double>(run.range.size());
  }
  return std::llround(proportional);
}

HostPart& PageLedger::add(const Use& use, uint64_t bytes, uint64_t proportional_bytes) {
  Account& account = accounts_[account_of(use)];
  account.bytes += static_cast<double>(bytes);
  account.proportional_bytes += static_cast<double>(proportional_bytes);
  ++account.part.count;
  return account.part;
}

std::vector<HostPart> PageLedger::parts() && {
  std::vector<HostPart> parts;
  for (auto& [part, bytes, proportional_bytes] : accounts_) {
    part.bytes = std::llround(bytes);
    part.proportional_bytes = std::llround(proportional_bytes);
    if (part.bytes != 0) parts.push_back(part);
  }
  return parts;
}

}  // namespace unpin::host
