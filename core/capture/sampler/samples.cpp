#include "capture/sampler/samples.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <cstddef>

#include "base/text.h"
#include "capture/sampler/native_scopes.h"
#include "capture/sampler/python_frames.h"
#include "capture/sampler/timeline_format.h"
#include "capture/target/loaded_image.h"

namespace unpin::sampler {
namespace {

using malloc::SampledBlock;

/// The table in the target. Nothing in it is trusted.
class RemoteTable {
 public:
  static std::optional<RemoteTable> find(Memory& memory) {
    for (const Mapping& mapping : memory.mappings()) {
      if (mapping.offset != 0 || !file_name(mapping.file).starts_with(kLibraryName)) continue;
      const std::optional<LoadedImage> image = LoadedImage::at(memory, mapping.range.start);
      const Address table = image ? image->find_symbol(kTableSymbol) : Address::Null;
      if (memory.word(table) == kMagic) return RemoteTable(memory, table, image->range());
    }
    return std::nullopt;
  }

  const Header& header() const { return header_; }
  Address address() const { return table_; }
  AddressRange library() const { return library_; }

  Index rows_used() const { return std::min<uint64_t>(header_.rows_used, kMostRows); }
  Row row(Index index) const {
    return memory_->get<Row>(table_ + offsetof(Table, rows) + (index - 1) * sizeof(Row));
  }

  /// Outermost first.
  std::vector<Address> return_addresses(const Row& row) const {
    std::vector<Address> found;
    const uint64_t used = std::min<uint64_t>(header_.native_frames_used, kMostNativeFrames);
    for (Index index = row.outermost_native.index();
         index != 0 && index <= used && found.size() < kNativeDepth;) {
      const auto frame = memory_->get<NativeFrame>(table_ + offsetof(Table, native_frames) +
                                                   (index - 1) * sizeof(NativeFrame));
      if (frame.return_address) found.push_back(Address{frame.return_address.value()});
      index = frame.callee;
    }
    return found;
  }

  PythonStack python_stack(Index index) const {
    const Address slab{header_.slabs[(index - 1) / kStacksInSlab].value()};
    return memory_->get<PythonStack>(slab + (index - 1) % kStacksInSlab * sizeof(PythonStack));
  }

 private:
  RemoteTable(Memory& memory, Address table, AddressRange library)
      : memory_(&memory), table_(table), library_(library), header_(memory.get<Header>(table)) {}

  Memory* memory_;
  Address table_;
  AddressRange library_;
  Header header_;
};

/// The size divided by the chance of being sampled, which makes sums of weights unbiased.
uint64_t weight_of(uint64_t size, Kind kind) {
  const uint64_t interval = kind == Kind::PythonObject ? kObjectInterval : kMallocInterval;
  if (kind == Kind::Mapping || size == 0 || size >= interval) return size;
  const auto bytes = static_cast<double>(size);
  return std::llround(bytes / -std::expm1(-bytes / static_cast<double>(interval)));
}

SampledBlock::Kind kind_of_block(Kind kind) {
  switch (kind) {
    case Kind::Malloc: return SampledBlock::Kind::Malloc;
    case Kind::Mapping: return SampledBlock::Kind::Mapping;
    case Kind::PythonObject: return SampledBlock::Kind::PythonObject;
    case Kind::Device: return SampledBlock::Kind::Device;
  }
  return {};
}

bool is_whole(const Row& row, const Architecture& architecture) {
  return row.start && row.size && row.kind <= Kind::Last && row.python_depth <= kPythonDepth &&
         architecture.fits_address_space(row.start.value()) &&
         architecture.fits_address_space(row.size.value());
}

void warn_if_full(const Header& header, python::Walker& walker) {
  if (header.lacks_rows != 0) {
    walker.warn(fmt::format(
        "The sampler's table of {} allocations was full, so a native leak may lack its stack, or "
        "be larger than its samples say. Run fewer steps, or smaller ones.",
        kMostRows));
  }
  if (header.lacks_frames != 0) {
    walker.warn(
        "The sampler's table of native frames is full, so newer native stacks are cut short. Run "
        "fewer steps.");
  }
}

std::vector<SampledBlock> read_rows(const RemoteTable& table, python::Walker& walker) {
  std::vector<Index> whole;
  absl::flat_hash_map<Index, std::vector<Address>> native_stacks;
  std::vector<Address> return_addresses;
  for (Index index = 1; index <= table.rows_used(); ++index) {
    const Row row = table.row(index);
    if (!is_whole(row, walker.memory().architecture())) continue;
    whole.push_back(index);
    const auto [stack, is_new] = native_stacks.try_emplace(row.outermost_native.index());
    if (!is_new) continue;
    stack->second = table.return_addresses(row);
    std::ranges::copy(stack->second, std::back_inserter(return_addresses));
  }

  const NativeScopes scopes = scopes_of_calls(std::move(return_addresses), walker);
  PythonFrames python_frames(walker);
  std::vector<SampledBlock> blocks;
  for (const Index index : whole) {
    const Row row = table.row(index);
    const PythonStack frames = table.python_stack(index);
    StackId stack = python_frames.intern(std::span(frames).first(row.python_depth));
    for (const Address address : native_stacks[row.outermost_native.index()]) {
      if (const auto scope = scopes.find(address); scope != scopes.end()) {
        stack = walker.builder().stack(
            {.caller = stack, .scope = scope->second, .instruction = address});
      }
    }
    blocks.push_back({.start = Address{row.start.value()},
                      .size = row.size.value(),
                      .weight = weight_of(row.size.value(), row.kind),
                      .stack = stack,
                      .kind = kind_of_block(row.kind)});
  }
  return blocks;
}

}  // namespace

std::optional<std::vector<SampledBlock>> read_samples(python::Walker& walker) {
  const std::optional<RemoteTable> table = RemoteTable::find(walker.memory());
  if (!table) return std::nullopt;
  if (table->header().version != kVersion) {
    walker.warn(
        "The process has the sampler of another release of unpin, so there are no native stacks. "
        "Read it with the unpin that started it.");
    return std::nullopt;
  }
  if (table->header().is_bypassed != 0) {
    walker.warn(
        "Another malloc comes before unpin's sampler, so there are no native stacks. If a script "
        "adds it to LD_PRELOAD, set that variable for unpin instead.");
    return std::nullopt;
  }
  warn_if_full(table->header(), walker);
  std::vector<SampledBlock> blocks = read_rows(*table, walker);
  std::ranges::sort(blocks, {},
                    [](const SampledBlock& block) { return std::pair(block.start, block.kind); });
  return blocks;
}

Address find_table(Target& target) {
  Memory memory(target, target.mappings().value_or(std::vector<Mapping>()));
  const std::optional<RemoteTable> table = RemoteTable::find(memory);
  const bool works =
      table && table->header().version == kVersion && table->header().is_bypassed == 0;
  return works ? table->address() : Address::Null;
}

uint64_t sampled_bytes(Target& target, Address table) {
  uint64_t used = 0;
  (void)target.read(table + offsetof(Header, rows_used),
                    std::as_writable_bytes(std::span(&used, 1)));
  std::vector<Row> rows(std::min<uint64_t>(used, kMostRows));
  (void)target.read(table + offsetof(Table, rows), std::as_writable_bytes(std::span(rows)));
  const Architecture architecture = target.architecture();
  uint64_t bytes = 0;
  for (const Row& row : rows) {
    // An object's sample is inside a block or an arena that is counted already.
    if (is_whole(row, architecture) && row.kind != Kind::PythonObject)
      bytes += weight_of(row.size.value(), row.kind);
  }
  return bytes;
}

std::vector<AddressRange> own_memory(Memory& memory) {
  const std::optional<RemoteTable> table = RemoteTable::find(memory);
  if (!table) return {};
  std::vector<AddressRange> ranges{table->library()};
  if (table->header().version != kVersion) return ranges;
  for (const Hidden slab : table->header().slabs) {
    const Address start{slab.value()};
    if (slab && memory.is_mapped(start, kSlabSize)) ranges.push_back({start, start + kSlabSize});
  }
  for (const Mapping& mapping : memory.mappings()) {
    if (mapping.file.starts_with(std::string("/memfd:") + kLogName))
      ranges.push_back(mapping.range);
  }
  std::ranges::sort(ranges, {}, &AddressRange::start);
  return ranges;
}

}  // namespace unpin::sampler
