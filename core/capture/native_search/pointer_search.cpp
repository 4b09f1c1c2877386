#include "capture/native_search/pointer_search.h"

#include <array>
#include <deque>

#include "capture/native_search/plain_data.h"
#include "capture/native_search/python_blocks.h"
#include "capture/python/object_reader.h"

namespace unpin::native_search {
namespace {

using platform::kWord;
using python::PointerKind;

constexpr uint32_t kSkipped = kNone - 1;
// How far objects and libraries get before stacks, where stale pointers are common, join in.
constexpr size_t kHeadStart = 7;

/// A pointer into a block, waiting to be followed.
struct PendingPointer {
  malloc::Block block{};
  Address pointer{};
  uint32_t from = kNone;
  uint32_t chunk = kNone;
  bool is_to_start = false;
};

/// A word that could be a pointer, the address at which it is stored, and the visit that read it.
struct Candidate {
  Address value;
  Address pointer;
  uint32_t from;
};

class Searcher {
 public:
  Searcher(PointerSearch& result, python::Walker& walker, const malloc::HeapMap& heap,
           NonOwners& non_owners, const absl::flat_hash_map<Address, NodeId>& wanted,
           Progress& progress)
      : result_(result),
        walker_(walker),
        memory_(walker.memory()),
        heap_(heap),
        wanted_(wanted),
        progress_(progress),
        non_owners_(non_owners) {
    for (const auto& [address, node] : wanted) {
      wanted_granules_.set(address, &wanted_);
      list_unknown_fields(node);
    }
    fill_in_huge_pages(result.visit_of_chunk, heap.chunks().size(), kNone);
    reserve_in_huge_pages(result.visits, 2 * heap.chunks().size() + walker.undecoded().size());
    reserve_in_huge_pages(result.others, 4 * heap.chunks().size());
    const Snapshot& draft = walker.draft();
    for (const NodeId node : draft.nodes()) {
      if (walker.types()[draft.class_of[node]].unknown_from != 0) partly_unknown_.push_back(node);
    }
    for (const Buffer& buffer : walker.draft().buffers) {
      if (const uint32_t chunk = heap.chunk_at(buffer.data); chunk != kNone)
        result.visit_of_chunk[chunk] = kSkipped;
    }
  }

  void run(std::span<const Registers> threads) {
    start_from_libraries(/*loader=*/false);
    start_from_objects(PointerKind::Owning, Source::Object);
    drain(kHeadStart);

    std::vector<AddressRange> other = heap_.other();
    std::vector<std::vector<AddressRange>> stacks;
    stacks.reserve(threads.size());
    for (const Registers& thread : threads) stacks.push_back(take_stack(thread, other));
    start({.source = Source::OtherMemory}, other);
    for (size_t index = 0; index < threads.size(); ++index) {
      start({.source = Source::Stack, .name = threads[index].thread}, stacks[index]);
      follow_candidates();
      const uint32_t registers = add_visit({}, Address::Null, kNone);
      for (const Address value : threads[index].values) follow(value, Address::Null, registers);
    }
    drain();
    start_from_objects(PointerKind::MaybeBorrowed, Source::Borrower);
    drain();
    is_last_pass_ = true;
    for (const PendingPointer& step : of_empty_vectors_) enter(step);
    // What was passed over only chose the holders; it must not make a count look leaked.
    while (!passed_over_.empty()) {
      start({.source = Source::Borrower}, std::exchange(passed_over_, {}));
      drain();
    }
    // The loader owns no object, and its half-filled tables keep what their memory held before.
    const size_t hits = result_.hits.size();
    start_from_libraries(/*loader=*/true);
    drain();
    result_.hits.resize(hits);
  }

 private:
  void start_from_libraries(bool loader) {
    for (size_t index = 0; index < heap_.libraries().size(); ++index) {
      if (heap_.libraries()[index].is_loader == loader)
        start({.source = Source::Library, .name = index}, heap_.libraries()[index].data);
    }
  }

  /// Moves the live part of a thread's stack out of `other`, and drops the dead part.
  std::vector<AddressRange> take_stack(const Registers& thread, std::vector<AddressRange>& other) {
    const Address top =
        thread.stack_pointer - memory_.architecture().red_zone - raw(thread.stack_pointer) % kWord;
    const auto mapping = std::ranges::find_if(
        memory_.mappings(), [&](const Mapping& each) { return each.range.contains(top); });
    std::vector<AddressRange> live;
    const auto own = std::ranges::find_if(other, [&](AddressRange r) { return r.contains(top); });
    if (mapping == memory_.mappings().end() || own == other.end()) return live;
    live.push_back({top, std::min(own->end, mapping->range.end)});
    for (AddressRange& range : other) {
      if (range.end > mapping->range.start && range.start < live.back().end)
        range.start = std::min(range.end, live.back().end);
    }
    return live;
  }

  void start(Seed seed, std::span<const AddressRange> ranges) {
    result_.seeds.push_back(seed);
    for (const AddressRange& words : ranges)
      scan(add_visit(words.start, Address::Null, kNone), words);
  }

  void start_from_objects(PointerKind pointers, Source source) {
    for (const python::UndecodedRange& range : walker_.undecoded()) {
      if (range.pointers == pointers) start({source, range.owner}, std::span(&range.words, 1));
    }
    const Snapshot& draft = walker_.draft();
    for (const NodeId node : partly_unknown_) {
      const python::Type& type = walker_.types()[draft.class_of[node]];
      if (non_owners_.only_refers(node) != (source == Source::Borrower)) continue;
      const AddressRange words = python::unknown_words(walker_.heap(), draft.address[node], type);
      start({source, node}, std::span(&words, 1));
    }
  }

  uint32_t add_visit(Address start, Address pointer, uint32_t parent) {
    const auto seed = parent == kNone ? static_cast<uint32_t>(result_.seeds.size() - 1)
                                      : result_.visits[parent].seed;
    const auto visit = static_cast<uint32_t>(result_.visits.size());
    if (visit % 4096 == 0) progress_.at("searching native memory");
    result_.visits.push_back({start, pointer, parent, seed});
    return visit;
  }

  void drain(size_t distance = SIZE_MAX) {
    follow_candidates();
    for (; distance != 0 && !pending_.empty(); --distance, pending_.pop_front()) {
      ++round_;
      std::vector<PendingPointer> steps = std::exchange(pending_.front(), {});
      for (size_t index = 0; index < steps.size(); ++index) {
        constexpr size_t kAhead = 8;
        if (index + kAhead < steps.size()) prefetch(steps[index + kAhead]);
        enter(steps[index]);
      }
      steps.clear();
      if (steps.capacity() != 0) spare_rounds_.push_back(std::move(steps));
      follow_candidates();
    }
  }

  void prefetch(const PendingPointer& step) const {
    constexpr uint64_t kLine = 64;
    if (step.chunk != kNone) __builtin_prefetch(&result_.visit_of_chunk[step.chunk]);
    memory_.prefetch(step.block.start);
    memory_.prefetch(step.block.start + std::min(kLine, step.block.size - kWord));
    memory_.prefetch(step.pointer);
  }

  void scan(uint32_t visit, AddressRange words) {
    const PointerFilter could_be_pointer(memory_.architecture());
    memory_.view(words.start, words.size()).for_each_nonzero_word([&](uint64_t at, uint64_t word) {
      candidates_[candidate_count_] = {Address{word}, words.start + at, visit};
      candidate_count_ += size_t{could_be_pointer(word)};
      if (candidate_count_ == candidates_.size()) follow_candidates();
    });
  }

  /// Following a pointer takes several cache misses in a row. Prefetching for a whole batch lets
  /// the misses of different pointers overlap.
  void follow_candidates() {
    const std::span batch(candidates_.data(), std::exchange(candidate_count_, 0));
    for (const Candidate& each : batch) heap_.prefetch(each.value);
    for (const Candidate& each : batch) {
      const uint32_t chunk = heap_.chunk_before(each.value);
      if (chunk == kNone) continue;
      __builtin_prefetch(&heap_.chunks()[chunk]);
      __builtin_prefetch(&result_.visit_of_chunk[chunk]);
    }
    for (const auto& [value, pointer, from] : batch) follow(value, pointer, from);
  }

  void follow(Address value, Address pointer, uint32_t from) {
    if (wanted_granules_.find(value) != nullptr) {
      if (const auto wanted = wanted_.find(value); wanted != wanted_.end()) {
        if (!non_owners_.includes(wanted->second, pointer))
          result_.hits.push_back({from, wanted->second, pointer, round_});
        return;
      }
      note_inexact(value, pointer, from);
    }
    PendingPointer step{.pointer = pointer, .from = from, .chunk = heap_.chunk_at(value)};
    if (step.chunk != kNone) {
      step.block = heap_.chunks()[step.chunk];
    } else if (const auto block =
                   walker_.is_accounted_for(value) ? std::nullopt : heap_.pooled_at(value)) {
      step.block = *block;
    } else {
      return note_span(value, pointer, from);
    }
    step.is_to_start = value == step.block.start && !heap_.may_end_a_vector(pointer, step.chunk);
    if (is_settled(step)) return;
    const size_t due = cost_of(value, step);
    if (pending_.size() <= due) pending_.resize(due + 1);
    if (pending_[due].capacity() == 0 && !spare_rounds_.empty()) {
      pending_[due] = std::move(spare_rounds_.back());
      spare_rounds_.pop_back();
    }
    pending_[due].push_back(step);
  }

  /// No allocator knows the extent of a mapping, but its owner must keep the length to unmap it.
  void note_span(Address value, Address pointer, uint32_t from) {
    constexpr uint64_t kLongest = uint64_t{1} << 40U;
    if (raw(value) % kGranule != 0) return;
    const Seed& seed = result_.seeds[result_.visits[from].seed];
    if (seed.source != Source::Object || result_.visits[from].parent != kNone) return;
    if (const uint64_t size = memory_.word(pointer + kWord); size >= kGranule && size < kLongest)
      result_.spans.emplace_back(AddressRange{value, value + size}, seed.owner);
  }

  /// C code may keep flags in a pointer's low bits, or point at a struct inside the object, as an
  /// event loop does with its watchers. On a stack such a word is mostly a half-overwritten one.
  void note_inexact(Address value, Address pointer, uint32_t from) {
    if (result_.seeds[result_.visits[from].seed].source == Source::Stack) return;
    const Address aligned = value - raw(value) % kWord;
    const auto tagged = wanted_.find(aligned);
    const auto inside = fields_.find(value);
    if (tagged == wanted_.end() && inside == fields_.end()) return;
    const NodeId node = tagged != wanted_.end() ? tagged->second : inside->second;
    // A binding library's table of instances has the address of the C++ object before each.
    if (memory_.pointer(pointer + kWord) != walker_.draft().address[node])
      result_.hits.push_back({from, node, pointer, round_, false});
  }

  void list_unknown_fields(NodeId node) {
    constexpr uint64_t kMostBytes = 512;
    const python::Type& type = walker_.types()[walker_.draft().class_of[node]];
    if (type.unknown_from == 0 || type.has(python::abi::kTypeFlag)) return;
    const Address body = walker_.values().body(walker_.draft().address[node]);
    for (uint64_t offset = type.unknown_from; offset < std::min(type.basic_size, kMostBytes);
         offset += kWord) {
      fields_.emplace(body + offset, node);
      wanted_granules_.set(body + offset, &wanted_);
    }
  }

  /// Tables and padding are full of dangling pointers. Those that land in the middle of a block
  /// give themselves away, and a library's own tables lead everywhere.
  size_t cost_of(Address value, const PendingPointer& step) const {
    constexpr uint64_t kLongestHeader = 3 * kWord;
    constexpr size_t kInterior = 8, kWithinLibrary = 3;
    const Visit& from = result_.visits[step.from];
    const bool is_library =
        result_.seeds[from.seed].source == Source::Library && from.parent != kNone;
    const uint64_t offset = raw(value) - raw(step.block.start);
    const bool is_start =
        offset <= kLongestHeader && offset % kWord == 0 && 2 * offset < step.block.size;
    const bool may_own = is_start && (offset != 0 || step.is_to_start) &&
                         !is_raw_pointer_to_shared_object(offset, step);
    return (is_library ? kWithinLibrary : 1) + (may_own ? 0 : kInterior);
  }

  /// make_shared puts an object behind a vtable and two counts, and a shared_ptr has the address of
  /// both. The object's address alone owns nothing, except in a nanobind instance, whose shared_ptr
  /// is kept in a table.
  bool is_raw_pointer_to_shared_object(uint64_t offset, const PendingPointer& step) const {
    constexpr uint64_t kTwoSmallCounts = 0x000F'FFFF'000F'FFFF;
    const Visit& from = result_.visits[step.from];
    if (offset < 2 * kWord ||
        (from.parent == kNone && result_.seeds[from.seed].owner != NodeId::None))
      return false;
    return memory_.pointer(step.pointer + kWord) != step.block.start &&
           (memory_.word(step.block.start + kWord) & ~kTwoSmallCounts) == 0 &&
           heap_.library_at(memory_.pointer(step.block.start)) != nullptr;
  }

  uint32_t& visit_of(const PendingPointer& step) {
    return step.chunk != kNone
               ? result_.visit_of_chunk[step.chunk]
               : visit_of_pooled_.try_emplace(step.block.start, kNone).first->second;
  }

  /// Whether the block has been visited or ruled out. If it was visited, this pointer is recorded
  /// as another one to it.
  bool is_settled(const PendingPointer& step) {
    const uint32_t visit = visit_of(step);
    if (visit == kNone || visit == kSkipped) return visit == kSkipped;
    uint32_t& last = result_.visits[visit].last_other;
    if (step.is_to_start) {
      result_.others.push_back({step.from, last, step.pointer});
      last = static_cast<uint32_t>(result_.others.size() - 1);
    }
    return true;
  }

  void enter(const PendingPointer& step) {
    if (is_settled(step)) return;
    if (is_accounted_for(walker_, step.block)) {
      visit_of(step) = kSkipped;
      return;
    }
    // An object with no owner left may be in the middle of releasing what it holds.
    const bool is_from_stack =
        result_.seeds[result_.visits[step.from].seed].source == Source::Stack;
    if (!is_from_stack && (step.chunk == kNone || may_hold_python_object(heap_, step.block)) &&
        is_on_a_free_list(walker_.heap(), step.block))
      return;
    const AddressRange whole{step.block.start, step.block.start + step.block.size};
    const std::optional<AddressRange> elements = elements_in(whole, step.pointer);
    // An empty vector may be a stale copy, and the block another's by now.
    if (elements && elements->size() == 0 && !is_last_pass_)
      return of_empty_vectors_.push_back(step);
    // A vector's other two words point into the block too.
    if (!elements &&
        (elements_in(whole, step.pointer - kWord) || elements_in(whole, step.pointer - 2 * kWord)))
      return;
    const uint32_t visit = visit_of(step) = add_visit(step.block.start, step.pointer, step.from);
    result_.visits[visit].is_vector = elements.has_value();
    const AddressRange words = elements.value_or(whole);
    if (is_plain_data(memory_, words)) return;
    scan(visit, words);
    if (words.end + kWord < whole.end) passed_over_.push_back({words.end, whole.end});
  }

  /// Past the end of a std::vector are the elements that it once had.
  std::optional<AddressRange> elements_in(AddressRange whole, Address pointer) {
    const View vector = memory_.view(pointer, 3 * kWord);
    const Address last = vector.pointer(kWord), end = vector.pointer(2 * kWord);
    const bool is_vector = vector.pointer(0) == whole.start && whole.start <= last && last <= end &&
                           end <= whole.end && whole.end < end + 4 * kWord;
    if (!is_vector) return std::nullopt;
    // An iterator of a std::deque has that shape too, and then the place in its map of the block.
    const bool is_deque = memory_.pointer(memory_.pointer(pointer + 3 * kWord)) == whole.start;
    return is_deque ? std::nullopt : std::optional(AddressRange{whole.start, last});
  }

  PointerSearch& result_;
  python::Walker& walker_;
  Memory& memory_;
  const malloc::HeapMap& heap_;
  const absl::flat_hash_map<Address, NodeId>& wanted_;
  Progress& progress_;
  NonOwners& non_owners_;
  GranuleTable<const void> wanted_granules_;
  absl::flat_hash_map<Address, NodeId> fields_;  // the undecoded words of the wanted nodes
  absl::flat_hash_map<Address, uint32_t> visit_of_pooled_;
  std::array<Candidate, 64> candidates_{};
  size_t candidate_count_ = 0;
  uint32_t round_ = 0;
  std::vector<NodeId> partly_unknown_;
  std::vector<AddressRange> passed_over_;
  std::vector<PendingPointer> of_empty_vectors_;
  bool is_last_pass_ = false;
  std::deque<std::vector<PendingPointer>> pending_;  // by their distance beyond the current visit
  std::vector<std::vector<PendingPointer>> spare_rounds_;  // empty, but faulted in already
};

}  // namespace

void PointerSearch::run(python::Walker& walker, const malloc::HeapMap& heap, NonOwners& non_owners,
                        std::span<const Registers> threads,
                        const absl::flat_hash_map<Address, NodeId>& wanted, Progress& progress) {
  Searcher(*this, walker, heap, non_owners, wanted, progress).run(threads);
}

std::vector<uint32_t> PointerSearch::visits_from_the_top() const {
  std::vector<uint32_t> order;
  order.reserve(visits.size());
  std::vector<bool> is_listed(visits.size());
  for (uint32_t first = 0; first < visits.size(); ++first) {
    const auto known = static_cast<ptrdiff_t>(order.size());
    for (uint32_t visit = first; visit != kNone && !is_listed[visit];
         visit = visits[visit].parent) {
      is_listed[visit] = true;
      order.push_back(visit);
    }
    std::reverse(order.begin() + known, order.end());
  }
  return order;
}

std::vector<bool> PointerSearch::visits_that_lead_to_hits() const {
  std::vector<bool> leads(visits.size());
  for (const Hit& hit : hits) {
    for (uint32_t visit = hit.visit; visits[visit].parent != kNone && !leads[visit];
         visit = visits[visit].parent)
      leads[visit] = true;
  }
  return leads;
}

}  // namespace unpin::native_search
