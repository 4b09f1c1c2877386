#include <fmt/format.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "capture/arch/platform.h"
#include "capture/capture.h"
#include "capture/dump/dumped_process.h"
#include "fuzz/targets.h"
#include "snapshot/validate.h"

namespace unpin::fuzz {
namespace {

using platform::kWord;

/// A word in or behind an object. Choosing the class first gives the rare ones their share.
struct Place {
  uint16_t type, instance;
  uint8_t word, word_behind;
};

enum class Change : uint8_t { Set, Small, Add, FlipBit, PointAtItself, PointAtOther, Copy, Count };

struct Damage {
  Place place, other;
  uint8_t change;
  uint64_t value;
};

template <typename T>
T or_exit(Result<T> result) {
  if (result) return std::move(*result);
  fmt::print(stderr, "UNPIN_FUZZ_CORE: {}\n", result.error().cause);
  std::exit(2);
}

/// A real process with some words changed.
class Damaged final : public Target {
 public:
  explicit Damaged(const char* core) : whole_(or_exit(open_dump(core == nullptr ? "" : core))) {
    Progress progress;
    const Snapshot snapshot = or_exit(capture(*whole_, progress));
    std::map<ClassId, std::vector<Address>> by_class;
    for (const NodeId node : snapshot.nodes())
      by_class[snapshot.class_of[node]].push_back(snapshot.address[node]);
    for (auto& [type, objects] : by_class) objects_.push_back(std::move(objects));
  }

  void apply(std::string_view input) {
    words_.clear();
    for (Damage patch{}; input.size() >= sizeof patch; input.remove_prefix(sizeof patch)) {
      std::memcpy(&patch, &input.front(), sizeof patch);
      const Address address = address_of(patch.place);
      words_[address] = changed(word_at(address), patch);
    }
  }

  uint64_t pid() const override { return whole_->pid(); }
  Architecture architecture() const override { return whole_->architecture(); }
  std::optional<DumpFile> dump() const override { return whole_->dump(); }
  Result<std::vector<Mapping>> mappings() override { return whole_->mappings(); }
  std::vector<Registers> registers() override { return whole_->registers(); }
  std::vector<AddressRange> touched_pages(AddressRange range) override {
    return whole_->touched_pages(range);
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    const size_t got = *whole_->read(address, into);
    for (auto word = words_.lower_bound(address);
         word != words_.end() && raw(word->first) - raw(address) < got / kWord * kWord; ++word)
      std::memcpy(&into[raw(word->first) - raw(address)], &word->second, kWord);
    return got;
  }

 private:
  uint64_t word_at(Address address) {
    uint64_t word = 0;
    return *whole_->read(address, std::as_writable_bytes(std::span(&word, 1))) == kWord ? word : 0;
  }

  Address object_at(Place place) const {
    const std::vector<Address>& objects = objects_[place.type % objects_.size()];
    return objects[place.instance % objects.size()];
  }

  /// Mostly among the first words, which include the headers before an object.
  Address address_of(Place place) {
    const auto offset = [](uint8_t word) { return (word < 128 ? word % 16 : word - 128) * kWord; };
    const Address field = object_at(place) + offset(place.word) - 4 * kWord;
    const Address address = place.word_behind % 2 == 0
                                ? field
                                : Address{word_at(field)} + offset(place.word_behind / 2);
    return address - raw(address) % kWord;
  }

  uint64_t changed(uint64_t word, const Damage& patch) {
    switch (static_cast<Change>(patch.change % raw(Change::Count))) {
      case Change::Small: return patch.value % 4;
      case Change::Add: return word + patch.value % 65 - 32;
      case Change::FlipBit: return word ^ (uint64_t{1} << (patch.value % 64));
      case Change::PointAtItself: return raw(object_at(patch.place));
      case Change::PointAtOther: return raw(object_at(patch.other));
      case Change::Copy: return word_at(address_of(patch.other));
      default: return patch.value;
    }
  }

  std::unique_ptr<Target> whole_;
  std::vector<std::vector<Address>> objects_;
  std::map<Address, uint64_t> words_;
};

}  // namespace

bool heap(std::string_view input) {
  static Damaged target(std::getenv("UNPIN_FUZZ_CORE"));
  target.apply(input);
  Progress progress;
  const Result<Snapshot> snapshot = capture(target, progress);
  if (!snapshot) return false;
  // Whatever a capture gives must open again once it is saved.
  if (const auto table = find_inconsistency(*snapshot)) {
    fmt::print(stderr, "The capture's {} are inconsistent\n", *table);
    std::abort();
  }
  report_on(*snapshot);
  return true;
}

}  // namespace unpin::fuzz
