#include "capture/reuse/description.h"

#include "capture/native_search/python_blocks.h"
#include "capture/python/frames.h"
#include "capture/python/object_reader.h"
#include "capture/python/roots.h"
#include "capture/python/tracked.h"
#include "capture/target/ranges.h"

namespace unpin::reuse {
namespace {

using platform::kWord;
using python::Readout;
using python::Type;

constexpr size_t kLongestDescription = size_t{4} << 20U;

class Describer {
 public:
  Describer(const Moment& moment, const MemoryUses& uses, const TouchedObjects& touched)
      : heap_(moment.heap),
        moment_(moment),
        changed_(moment.changed),
        uses_(uses),
        touched_(touched),
        is_described_(changed_.blocks.size()),
        pooled_bytes_(changed_.pooled_bytes) {}

  std::optional<Description> run() && {
    std::ranges::copy(python::collector_settings(heap_), std::back_inserter(words_));
    add_roots();
    const bool is_whole =
        std::ranges::all_of(touched_.pinned, [&](Address object) { return add_whole(object); }) &&
        add_met_objects() && add_stack_slots() &&
        std::ranges::none_of(touched_.all, [&](Address object) { return is_unmet(object); }) &&
        std::ranges::all_of(changed_.blocks, [&](const auto& block) { return is_harmless(block); });
    add(pooled_bytes_);
    return is_whole && !is_too_long() ? std::optional(std::move(words_)) : std::nullopt;
  }

 private:
  enum class Name : uint8_t { Nothing, Value, Number };

  bool is_too_long() const { return words_.size() > kLongestDescription; }
  void add(uint64_t word) {
    if (!is_too_long()) words_.push_back(word);
  }
  void add(Name kind, uint64_t word) {
    add(raw(kind));
    add(word);
  }

  bool is_replaceable(Address object) const {
    return (touched_.all.contains(object) || holding(changed_.blocks, object) != nullptr) &&
           !std::ranges::binary_search(touched_.pinned, object);
  }

  bool is_unmet(Address object) {
    return is_replaceable(object) && !numbers_.contains(object) && heap_.is_object(object) &&
           !moment_.cached.are_all_that_holds(object);
  }

  void add_roots() {
    for (const auto& [address, type, thread_name] : python::find_roots(heap_).roots) {
      add_object(address);
      if (thread_name != kNone) add(absl::HashOf(moment_.names.strings[StringId{thread_name}]));
      add_contents(address, heap_.types()[type]);
      if (heap_.types()[type].shape == Shape::Frame) add(python::current_offset(heap_, address));
    }
  }

  /// A slot that may be past the top of a value stack is stale, unless it alone leads to its
  /// object.
  bool add_stack_slots() {
    for (size_t next = 0; next < stack_slots_.size();) {
      if (const Address object = stack_slots_[next++]; is_unmet(object)) add_object(object);
      if (!add_met_objects()) return false;
    }
    return true;
  }

  bool add_whole(Address object) {
    const Type* type = heap_.type_of_object(object);
    if (type == nullptr || is_too_long()) return false;
    add_header(object, *type);
    add_contents(object, *type);
    // Before 3.11 a generator's variables are in a frame object, and are read with the generator.
    if (type->shape != Shape::Frame || !heap_.layout().has_heap_frames) return true;
    const Address generator = heap_.memory().pointer(object + heap_.layout().frame.owner);
    if (const Type* its_type = heap_.type_of_object(generator)) {
      add_header(generator, *its_type);
      add_contents(generator, *its_type);
    }
    return true;
  }

  bool add_met_objects() {
    while (next_met_ < met_.size()) {
      if (!add_whole(met_[next_met_++])) return false;
    }
    return true;
  }

  void add_object(Address object) {
    if (!is_replaceable(object)) return add(Name::Value, raw(object));
    const auto [entry, is_new] = numbers_.try_emplace(object, met_.size());
    if (is_new) met_.push_back(object);
    add(Name::Number, entry->second);
  }

  void add_number(Address object) {
    const Type* type = heap_.type_of_object(object);
    if (type != nullptr && type->shape == Shape::Integer)
      add(heap_.values().small_integer(object).value_or(kNone));
  }

  void add_reference(Address target, LabelId id) {
    add_object(target);
    if (id == LabelId::None) return;
    const Label label = moment_.names.labels[id];
    add(absl::HashOf(moment_.names.strings[label.name], label.kind, label.strength,
                     label.flags.bits()));
    if (label.kind == LabelKind::Key) add_number(target);
  }

  void add_header(Address object, const Type& type) {
    add(raw(type.address));
    add(heap_.counts().owners(object) - moment_.cached.references_to(object));
    // A static type has no collector's header.
    if (type.has(python::abi::kGcFlag) && !type.has(python::abi::kTypeFlag))
      add(uint64_t{heap_.counts().is_tracked(object)});
    if (type.shape == Shape::Text) add(absl::HashOf(heap_.values().string(object)));
    if (type.shape == Shape::Generator) add(python::offset_of_generator(heap_, object));
    if (type.shape == Shape::Integer) {
      const Address disguised{heap_.values().two_digit_integer(object).value_or(0)};
      add(uses_.is_native(disguised) ? raw(disguised) : 0);
    }
  }

  void add_contents(Address address, const Type& type) {
    readout_.clear();
    python::read_object(heap_, address, type, readout_);
    // A dict's size also counts the entries that were deleted since its table was made.
    if (type.shape != Shape::Dict) add(readout_.size());
    add(readout_.flags().bits());
    add_references(type.shape);
    note_described(address);
    for (const Address part : readout_.claims()) note_described(part);
    const Readout::Extras& extras = readout_.extras();
    if (readout_.flags().has(NodeFlag::Bounded)) add(extras.detail.value_or(kNone));
    if (extras.payload) add(extras.payload->bytes);
    for (const Readout::Undecoded& range : extras.undecoded) add_words(range.words);
    if (type.unknown_from != 0) add_words(python::unknown_words(heap_, address, type));
  }

  void add_references(Shape shape) {
    using Kind = Readout::Reference::Kind;
    const python::Pointers* items = readout_.item_runs().data();
    const python::DictEntries* entries = readout_.entry_runs().data();
    for (const auto& [target, label, kind, flags] : readout_.references()) {
      const bool is_guess = kind == Kind::Guess || kind == Kind::Scanned || kind == Kind::Uncounted;
      if (kind == Kind::Items) {
        add_items(*items++, label);
      } else if (kind == Kind::Entries) {
        add_entries(*entries++);
      } else if (is_guess && !heap_.is_object(target)) {
        continue;
      } else if (kind == Kind::Scanned && (shape == Shape::Frame || shape == Shape::Generator)) {
        stack_slots_.push_back(target);
      } else {
        add_reference(target, label);
      }
    }
    add(Name::Nothing, 0);
  }

  void add_items(python::Pointers items, LabelId label) {
    for (uint64_t index = 0; index < items.size() && !is_too_long(); ++index)
      add_reference(items[index], label);
  }

  void add_entries(python::DictEntries entries) {
    for (uint64_t index = 0; index < entries.size() && !is_too_long(); ++index) {
      if (entries.value(index) == Address::Null) continue;
      add_reference(entries.key(index), heap_.labels().key);
      add_reference(entries.value(index), heap_.labels().value);
    }
  }

  void add_words(AddressRange range) {
    for (Address word = range.start; word < range.end && !is_too_long(); word = word + kWord) {
      const Address value = heap_.memory().pointer(word);
      if (heap_.is_object(value)) {
        add_object(value);
      } else {
        add(Name::Value, raw(value));
      }
    }
  }

  void note_described(Address address) {
    if (const ChangedBlock* block = holding(changed_.blocks, address))
      is_described_[block - changed_.blocks.data()] = true;
  }

  bool is_harmless(const ChangedBlock& block) {
    const auto has_word = [&](auto matters) {
      return std::ranges::any_of(
          block.words, [&](Address word) { return matters(heap_.memory().pointer(word)); });
    };
    if (is_described_[&block - changed_.blocks.data()])
      return !has_word([&](Address value) { return uses_.is_native(value); });
    if (!block.is_pooled) return false;
    const malloc::Block whole{block.range.start, block.range.size()};
    native_search::meet_types_in(heap_, whole);
    if (native_search::is_on_a_free_list(heap_, whole)) return true;
    const Address object = native_search::python_object_in(heap_, whole);
    if (object == Address::Null)
      return !has_word([&](Address value) { return matters_to_search(heap_, uses_, value); });
    pooled_bytes_ -= whole.size;
    return moment_.cached.are_all_that_holds(object);
  }

  python::HeapView& heap_;
  const Moment& moment_;
  const ChangedBlocks& changed_;
  const MemoryUses& uses_;
  const TouchedObjects& touched_;
  std::vector<bool> is_described_;  // for each changed block
  uint64_t pooled_bytes_;
  absl::flat_hash_map<Address, size_t> numbers_;
  std::vector<Address> met_;  // by their numbers
  size_t next_met_ = 0;
  std::vector<Address> stack_slots_;
  Readout readout_;
  Description words_;
};

}  // namespace

std::optional<Description> describe(const Moment& moment, const MemoryUses& uses,
                                    const TouchedObjects& touched) {
  return Describer(moment, uses, touched).run();
}

}  // namespace unpin::reuse
