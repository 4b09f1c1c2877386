#include "capture/runtimes/xla/bfc_pools.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>

#include <map>
#include <set>

#include "base/text.h"
#include "capture/cpp/containers.h"
#include "capture/python/walker.h"
#include "snapshot/gpu_state.h"

namespace unpin::xla {
namespace {

using platform::kWord;

/// A Chunk starts {size, requested size, allocation id, data, previous, next}. Releases add fields
/// at its end, so the vector's stride is found by trial.
struct BfcChunk {
  uint64_t bytes, requested_bytes, allocation;
  Address data;
  uint64_t previous, next;
};

constexpr uint64_t kNoChunk = UINT64_MAX;

class BfcPools final : public Runtime {
 public:
  explicit BfcPools(const RuntimeContext& context)
      : memory_(context.heap.memory()), rtti_(context.rtti) {}

  std::vector<SoughtClass> sought_classes() override {
    return {{"N3tsl12BFCAllocatorE",
             [this](Address allocator, python::Readout&) { allocators_.insert(allocator); }}};
  }

  void finish(python::Walker& walker) override {
    for (const Address allocator : allocators_) read(allocator);
    if (unreadable_ != 0) {
      walker.warn(fmt::format(
          "{} of JAX or TensorFlow did not add up, so its used and free bytes are not known. If "
          "that lasts, please report the version.",
          counted(unreadable_, "BFC pool")));
    }
    Snapshot& draft = walker.draft();
    for (Buffer& buffer : draft.buffers) {
      const auto region = regions_.upper_bound(buffer.data);
      if (region != regions_.end() && region->second.start <= buffer.data)
        buffer.device = walker.heap().string(region->second.device);
    }
    if (pools_.empty() || !draft.gpu) return;
    GpuState gpu = *draft.gpu;
    gpu.bfc_pools = std::move(pools_);
    draft.gpu = std::make_shared<const GpuState>(std::move(gpu));
  }

 private:
  struct Place {
    Address start;
    std::string device;
  };

  /// TensorFlow has libstdc++'s strings, and JAX has those of libc++.
  std::string string_at(Address string) {
    constexpr uint64_t kLongest = 256;
    const uint64_t first = memory_.word(string);
    const uint64_t length = std::min(memory_.word(string + kWord), kLongest);
    if (first % 2 == 1) return memory_.c_string(memory_.pointer(string + 2 * kWord), length);
    if (memory_.is_mapped(Address{first}, 1)) return memory_.c_string(Address{first}, length);
    return memory_.c_string(string + 1, first % kLongest / 2);
  }

  /// A device's pool is called "GPU_1_bfc" or "GPU_collectivememory_1_bfc". TensorFlow puts its own
  /// number there, and CUDA's in the allocator beneath.
  std::string device_of(const std::string& name, Address beneath) {
    constexpr uint64_t kOrdinal = 64;
    const std::vector<std::string> words = absl::StrSplit(name, '_');
    if (words.size() < 3 || words.front() != "GPU") return "cpu";
    if (rtti_.is_a(beneath, "N15stream_executor18DeviceMemAllocatorE"))
      return cuda_device(memory_.get<uint8_t>(beneath + kOrdinal));
    const std::optional<uint64_t> ordinal = parse_number(words[words.size() - 2]);
    return ordinal ? cuda_device(*ordinal) : std::string(kUnnamedDevice);
  }

  std::string framework_of(Address allocator) {
    const Address vtable = memory_.pointer(allocator);
    const auto has_it = [&](const Mapping& mapping) { return mapping.range.contains(vtable); };
    const auto mapping = std::ranges::find_if(memory_.mappings(), has_it);
    const bool is_tensorflow = mapping != memory_.mappings().end() &&
                               file_name(mapping->file).starts_with("libtensorflow_");
    return is_tensorflow ? "TensorFlow" : "JAX";
  }

  /// Each AllocationRegion starts {start, size, end}; what follows differs between releases.
  std::optional<AddressRange> region_at(Address address) {
    const View region = memory_.view(address, 3 * kWord);
    if (region.word(0) == 0 || region.word(kWord) == 0 ||
        region.word(0) + region.word(kWord) != region.word(2 * kWord))
      return std::nullopt;
    return AddressRange{region.pointer(0), region.pointer(2 * kWord)};
  }

  std::vector<AddressRange> regions_at(Address field) {
    constexpr uint64_t kSmallestRegion = 6 * kWord, kLargestRegion = 10 * kWord;
    for (uint64_t stride = kSmallestRegion; stride <= kLargestRegion; stride += kWord) {
      const cpp::Vector vector = cpp::vector_at(memory_, field, stride).value_or(cpp::Vector());
      std::vector<AddressRange> regions;
      while (const auto region =
                 regions.size() < vector.size ? region_at(vector[regions.size()]) : std::nullopt)
        regions.push_back(*region);
      if (!regions.empty() && regions.size() == vector.size) return regions;
    }
    return {};
  }

  /// Adds a chain of chunks to `pool`, if it fills the region exactly.
  bool add_chain(const cpp::Vector& chunks, uint64_t index, AddressRange region, BfcPool& pool) {
    BfcPool sum = pool;
    Address next = region.start;
    for (uint64_t previous = kNoChunk; index != kNoChunk;) {
      const auto chunk = index < chunks.size ? memory_.get<BfcChunk>(chunks[index]) : BfcChunk();
      if (chunk.data != next || chunk.previous != previous || chunk.bytes == 0 ||
          chunk.bytes > raw(region.end) - raw(next))
        return false;
      if (chunk.allocation == kNoChunk) {
        sum.largest_free_bytes = std::max(sum.largest_free_bytes, chunk.bytes);
      } else {
        sum.used_bytes += chunk.bytes;
      }
      next = next + chunk.bytes;
      previous = std::exchange(index, chunk.next);
    }
    if (next != region.end) return false;
    sum.reserved_bytes += region.size();
    pool = std::move(sum);
    return true;
  }

  /// The vector also has chunks that are no longer in any chain.
  bool add_chunks(const cpp::Vector& chunks, std::span<const AddressRange> regions, BfcPool& pool) {
    std::multimap<Address, uint64_t> firsts;
    for (uint64_t index = 0; index < chunks.size; ++index) {
      const auto chunk = memory_.get<BfcChunk>(chunks[index]);
      if (chunk.previous == kNoChunk) firsts.emplace(chunk.data, index);
    }
    return std::ranges::all_of(regions, [&](const AddressRange& region) {
      const auto [first, last] = firsts.equal_range(region.start);
      return std::any_of(
          first, last, [&](const auto& it) { return add_chain(chunks, it.second, region, pool); });
    });
  }

  /// The allocator's own count of the bytes in use comes soon after the chunks.
  bool read_chunks(Address field, std::span<const AddressRange> regions, BfcPool& pool) {
    constexpr uint64_t kLargestChunk = 256, kStatsWithin = 12 * kWord;
    for (uint64_t stride = sizeof(BfcChunk); stride <= kLargestChunk; stride += kWord) {
      const std::optional<cpp::Vector> chunks = cpp::vector_at(memory_, field, stride);
      BfcPool sum = pool;
      if (!chunks || !add_chunks(*chunks, regions, sum)) continue;
      for (uint64_t offset = 3 * kWord; offset < kStatsWithin; offset += kWord) {
        if (memory_.word(field + offset) != sum.used_bytes) continue;
        pool = std::move(sum);
        return true;
      }
    }
    return false;
  }

  /// After its bins, it has the allocator beneath it and its name; further on, its regions and its
  /// chunks.
  void read(Address allocator) {
    constexpr uint64_t kLargestAllocator = 4096, kRegionsWithin = 256;
    Address field = allocator;
    while (!rtti_.is_a(memory_.pointer(field), "N3tsl12SubAllocatorE")) {
      field = field + kWord;
      if (field < allocator + kLargestAllocator) continue;
      ++unreadable_;
      return;
    }
    const std::string name = printable(string_at(field + kWord));
    BfcPool pool{device_of(name, memory_.pointer(field)), framework_of(allocator), name};
    for (uint64_t offset = kWord; offset < kRegionsWithin; offset += kWord) {
      if (!region_at(memory_.pointer(field + offset))) continue;
      const std::vector<AddressRange> regions = regions_at(field + offset);
      for (const AddressRange& region : regions) regions_[region.end] = {region.start, pool.device};
      if (!regions.empty() && read_chunks(field + offset + 3 * kWord, regions, pool)) {
        pools_.push_back(std::move(pool));
      } else {
        ++unreadable_;
      }
      return;
    }
  }

  Memory& memory_;
  cpp::Rtti& rtti_;
  std::set<Address> allocators_;
  std::vector<BfcPool> pools_;
  std::map<Address, Place> regions_;  // by their ends
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<BfcPools>(context);
}

}  // namespace unpin::xla
