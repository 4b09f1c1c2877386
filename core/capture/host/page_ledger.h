#pragma once

#include <map>

#include "capture/host/block_uses.h"

namespace unpin::host {

/// Divides resident pages among layers of claims, so that no byte is counted twice. A byte goes to
/// the first layer that claims it.
class PageLedger {
 public:
  /// Starts a layer, under the earlier ones. Its claims must ascend and not overlap.
  void add_layer() { layers_.emplace_back(); }
  void claim(AddressRange range, const Use& use, uint32_t blocks = 1);

  /// Counts a mapping's anonymous pages, and gives what no layer claims to `otherwise`. Mappings
  /// must come in ascending order. Returns what those pages add to Pss.
  uint64_t count_runs(const ResidentMapping& mapping, const Use& otherwise);
  /// Counts bytes that need no dividing.
  HostPart& add(const Use& use, uint64_t bytes, uint64_t proportional_bytes);

  /// Those that have bytes.
  std::vector<HostPart> parts() &&;

 private:
  /// The fractions come from pages that are shared.
  struct Account {
    HostPart part;
    double bytes = 0;
    double proportional_bytes = 0;
  };
  struct Claim {
    AddressRange range;
    uint32_t account;  // that of the copied bytes follows it
  };
  struct Layer {
    std::vector<Claim> claims;
    size_t next = 0;
  };
  struct Weights {
    double resident;
    double proportional;
    bool is_copied;
  };

  uint32_t account_of(const Use& use);
  void divide(AddressRange range, size_t layer, uint32_t otherwise, const Weights& weights);
  void credit(uint32_t account, uint64_t bytes, const Weights& weights);

  std::vector<Layer> layers_;
  std::vector<Account> accounts_;
  std::map<Use, uint32_t> by_use_;
  std::optional<std::pair<Use, uint32_t>> recent_;
};

}  // namespace unpin::host
