#include "analysis/gpu/gpu_lines.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <map>

#include "base/text.h"

namespace unpin {
namespace {

using Bytes = std::optional<uint64_t>;

/// A framework whose pool is known only as what its libraries took from the driver.
struct Framework {
  std::string_view runtime;
  std::string_view name;
  std::string_view in_path;
};

constexpr Framework kTorch{"torch ", "PyTorch", "libc10_cuda"};
constexpr Framework kJax{"jax ", "JAX", "/jax"};
constexpr std::array kFrameworks{kTorch, kJax,
                                 Framework{"tensorflow ", "TensorFlow", "/tensorflow/"},
                                 Framework{"cupy ", "CuPy", "/cupy"}};

bool is_from(const Framework& framework, const DriverBytes& allocations) {
  // A folder above the packages may well be named after a framework.
  const std::string_view path = allocations.library;
  const size_t packages = path.rfind("-packages/");
  return path.find(framework.in_path, packages == std::string_view::npos ? 0 : packages) !=
         std::string_view::npos;
}

/// The kinds that are certain to take this process's memory on the device.
bool is_resident(const DriverBytes& allocations) {
  return allocations.device != "cpu" &&
         (allocations.kind == "plain" || allocations.kind == "stream-ordered" ||
          allocations.kind == "virtual");
}

std::string library_name(const DriverBytes& allocations) {
  return allocations.library.empty() ? "an unknown library"
                                     : std::string(file_name(allocations.library));
}

/// Bytes under names, to be shown largest first.
class NamedBytes {
 public:
  void add(const std::string& name, uint64_t bytes) {
    parts_[name] += bytes;
    total_ += bytes;
  }
  uint64_t total() const { return total_; }

  std::vector<std::pair<std::string, uint64_t>> ranked() const {
    std::vector<std::pair<std::string, uint64_t>> parts(parts_.begin(), parts_.end());
    std::ranges::stable_sort(parts, {}, [](const auto& part) { return ~part.second; });
    return parts;
  }

 private:
  std::map<std::string, uint64_t> parts_;
  uint64_t total_ = 0;
};

std::string name_of_stream(const PoolSegment& segment) {
  if (segment.flags.has(SegmentFlag::Private)) return name_of_private_pool(segment);
  return segment.stream == 0 ? "default stream" : fmt::format("stream {:#x}", segment.stream);
}

class Breakdown {
 public:
  Breakdown(const RetentionGraph& retention, const GpuState& gpu, const PoolUse& use,
            const DeviceAccount& account, std::vector<GpuGap>& gaps)
      : retention_(retention), gpu_(gpu), use_(use), account_(account), gaps_(gaps) {
    for (const NodeId node : account.buffers) {
      const Buffer& buffer = *retention.snapshot().buffer(node);
      if (use.block_of(buffer)) continue;
      (retention.life(node) == Life::Reachable ? loose_in_use_ : loose_leaked_) += buffer.bytes;
    }
    sort_ledger();
  }

  std::vector<BreakdownLine> lines() && {
    if (account_.device != "cpu") add_total();
    if (!has_other_pool() && loose_bytes() != 0) {
      add("tensors", account_.pool ? "tensors outside PyTorch's pool" : "tensors", 0, loose_bytes(),
          "heap");
      add_tensors("tensors", 1, loose_leaked_, loose_in_use_, "heap");
    }
    if (account_.pool && account_.pool->unmapped_bytes != 0) {
      add("unmapped", "unmapped, though PyTorch counts it as reserved", 0,
          account_.pool->unmapped_bytes, "allocator − CUPTI");
    }
    if (account_.device == "cpu") add_host_pools();
    for (const auto& [kind, libraries] : apart_) {
      if (kind == "imported" && has_unsized_imports()) continue;
      const std::string_view remark = kind == "managed"    ? ", wherever its pages are"
                                      : kind == "imported" ? " of other processes"
                                      : kind == "graph"    ? ", live only once launched"
                                                           : "";
      add(kind, fmt::format("{} memory{}", kind, remark), 0, libraries.total(), "CUPTI");
      add_parts(kind, 1, libraries, "CUPTI");
    }
    if (has_unsized_imports()) add_unsized_imports();
    return std::move(lines_);
  }

 private:
  uint64_t loose_bytes() const { return loose_in_use_ + loose_leaked_; }
  uint64_t reserved_bytes() const {
    return account_.pool ? account_.pool->reserved_bytes - account_.pool->unmapped_bytes : 0;
  }
  bool has_other_pool() const { return !owners_.empty(); }

  void sort_ledger() {
    std::vector<Framework> unread;
    for (const Framework& framework : kFrameworks) {
      const auto names_it = [&](std::string_view it) { return it.starts_with(framework.runtime); };
      if (std::ranges::any_of(retention_.snapshot().process.runtimes, names_it) &&
          (framework.name != kTorch.name || gpu_.pool_gap) && account_.device != "cpu")
        unread.push_back(framework);
    }
    for (const DriverBytes& row : gpu_.driver) {
      if (row.device != account_.device) continue;
      const auto owner =
          std::ranges::find_if(unread, [&](const Framework& it) { return is_from(it, row); });
      if (row.in_pool) {
        torch_bytes_ += row.bytes;
      } else if (!is_resident(row)) {
        if (row.bytes != 0) apart_[row.kind].add(library_name(row), row.bytes);
      } else if (owner != unread.end()) {
        other_pool_bytes_ += row.bytes;
        if (std::ranges::find(owners_, owner->name) == owners_.end())
          owners_.push_back(owner->name);
      } else {
        libraries_.add(library_name(row), row.bytes);
      }
    }
    if (gpu_.ledger_gap) guess_owners(unread);
  }

  /// Without a ledger, these are the frameworks whose pools may be in the remainder.
  void guess_owners(std::span<const Framework> unread) {
    for (const Framework& framework : unread) {
      // A framework with a BFC pool elsewhere has nothing here.
      const auto has_pool_in = [&](const std::vector<BfcPool>& pools) {
        return std::ranges::any_of(pools, [&](const BfcPool& pool) {
          return pool.framework == framework.name && pool.device != "cpu";
        });
      };
      const bool may_have_tensors = loose_bytes() > sum_of_bfc(&BfcPool::used_bytes);
      if (framework.name == kTorch.name || has_pool_in(account_.bfc_pools) ||
          (may_have_tensors && !has_pool_in(gpu_.bfc_pools)))
        owners_.push_back(framework.name);
    }
  }

  template <typename Field>
  uint64_t sum_of_bfc(Field field) const {
    uint64_t sum = 0;
    for (const BfcPool& pool : account_.bfc_pools) sum += std::invoke(field, pool);
    return sum;
  }

  /// Without the ledger, the other pool is known only if it is all BFC pools.
  Bytes other_pool_bytes() const {
    if (!gpu_.ledger_gap) return other_pool_bytes_;
    const bool is_all_bfc = std::ranges::all_of(owners_, [&](std::string_view owner) {
      return std::ranges::count(account_.bfc_pools, owner, &BfcPool::framework) != 0;
    });
    return is_all_bfc ? Bytes(sum_of_bfc(&BfcPool::reserved_bytes)) : Bytes();
  }

  bool has_unsized_imports() const {
    return std::ranges::any_of(account_.ipc,
                               [](const IpcMemory& it) { return !it.is_lent && it.bytes == 0; });
  }

  void add_unsized_imports() {
    add("imported", "imported memory of other processes", 0, std::nullopt, "CUPTI");
    gaps_.push_back(
        {"IPC",
         {fmt::format("On {}, the process has opened CUDA IPC handles, which do not "
                      "state their sizes.",
                      account_.device),
          "`unpin gpu --all` takes them from the ledger of the process that lends them."}});
  }

  void add_host_pools() {
    if (const std::optional<PinnedCache>& cache = account_.pinned) {
      add("host_cache", "PyTorch's pinned cache", 0, cache->allocated_bytes + cache->cached_bytes,
          "allocator");
      add("host_cache/tensors", "tensors", 1, cache->tensor_bytes, "allocator, heap");
      add("host_cache/rest", "rounding, or with no tensor", 1,
          cache->allocated_bytes - cache->tensor_bytes, "allocator, heap");
      add("host_cache/cached", "cached free blocks", 1, cache->cached_bytes, "allocator");
    }
    for (const BfcPool& pool : account_.bfc_pools) {
      const std::string id = "host_pool/" + pool.name;
      add(id, fmt::format("{}'s pool {}", pool.framework, pool.name), 0, pool.reserved_bytes,
          "allocator");
      add(id + "/used", "blocks in use", 1, pool.used_bytes, "allocator");
      add(id + "/cached", "free blocks", 1, pool.free_bytes(), "allocator");
    }
  }

  void add(std::string id, std::string label, uint32_t depth, Bytes bytes, std::string source) {
    lines_.push_back({std::move(id), std::move(label), depth, bytes, std::move(source)});
  }

  void add_parts(std::string_view parent, uint32_t depth, const NamedBytes& tally,
                 const char* source) {
    for (const auto& [name, bytes] : tally.ranked())
      add(fmt::format("{}/{}", parent, name), name, depth, bytes, source);
  }

  void add_tensors(const std::string& parent, uint32_t depth, uint64_t leaked, uint64_t in_use,
                   const char* source) {
    add(parent + "/leaked", "leaked tensors", depth, leaked, source);
    add(parent + "/in_use", "tensors in use", depth, in_use, source);
  }

  /// Unknown if either is, or if the part is the larger.
  Bytes less(Bytes whole, Bytes part, std::string_view names, const char* source) {
    if (!whole || !part) return std::nullopt;
    if (*part <= *whole) return *whole - *part;
    gaps_.push_back({source,
                     {fmt::format("On {}, {} ({} against {}).", account_.device, names,
                                  format_bytes(*part), format_bytes(*whole)),
                      "Some of that memory is managed, borrowed or not yet backed."}});
    return std::nullopt;
  }

  Bytes driver_bytes() {
    if (gpu_.ledger_gap) return std::nullopt;
    if (torch_bytes_ == reserved_bytes())
      return torch_bytes_ + other_pool_bytes_ + libraries_.total();
    gaps_.push_back(
        {"CUPTI",
         {fmt::format("The ledger has {} of the {} in PyTorch's pool on {}, so it has "
                      "missed some calls.",
                      format_bytes(torch_bytes_), format_bytes(reserved_bytes()), account_.device),
          "Run the program without a profiler, which takes CUPTI over."}});
    return std::nullopt;
  }

  void add_total() {
    const Bytes total = account_.board ? account_.board->process_bytes : std::nullopt;
    const Bytes driver = driver_bytes();
    add("total", "process total", 0, total, "NVML");
    const bool has_changed = total && account_.board->has_changed;
    if (has_changed) {
      gaps_.push_back({"NVML",
                       {fmt::format("The process's total on {} changed during the capture, so the "
                                    "other sources are of another moment.",
                                    account_.device),
                        "Look again."}});
    }
    add("remainder", "context and remainder", 1,
        has_changed ? Bytes() : less(total, driver, "the ledger has more than NVML counts", "NVML"),
        "NVML − CUPTI");
    add("driver", "driver allocations", 1, driver, "CUPTI");
    if (account_.pool) add_torch_pool();
    if (has_other_pool()) add_other_pool();
    add("libraries", "other libraries", 2, driver ? Bytes(libraries_.total()) : Bytes(), "CUPTI");
    if (driver) add_parts("libraries", 3, libraries_, "CUPTI");
    const uint64_t pools = reserved_bytes() + sum_of_bfc(&BfcPool::reserved_bytes);
    if (driver || !total || pools == 0) return;
    const bool is_torch_alone = account_.bfc_pools.empty();
    add("outside_pool", is_torch_alone ? "all but PyTorch's pool" : "all but the pools", 0,
        has_changed ? Bytes()
                    : less(total, pools,
                           is_torch_alone ? "PyTorch's pool has more than NVML counts"
                                          : "the pools have more than NVML counts",
                           "NVML"),
        "NVML − allocator");
  }

  void add_torch_pool() {
    uint64_t leaked = 0;
    uint64_t in_use = 0;
    NamedBytes without_tensor;
    NamedBytes cached;
    for (size_t index = 0; index < gpu_.blocks.size(); ++index) {
      const PoolBlock& block = gpu_.blocks[index];
      const PoolSegment& segment = gpu_.segments[block.segment];
      if (cuda_device(segment.device) != account_.device ||
          segment.flags.has(SegmentFlag::Unmapped))
        continue;
      if (const std::optional<Life> life = use_.life_in(index)) {
        (*life == Life::Reachable ? in_use : leaked) += block.bytes;
      } else if (block.is_free()) {
        cached.add(name_of_stream(segment), block.bytes);
      } else {
        without_tensor.add(use_.name_of_use(index), block.bytes);
      }
    }
    add("torch", "PyTorch's pool", 2, reserved_bytes(), "allocator");
    add_tensors("torch", 3, leaked, in_use, "allocator, heap");
    add("torch/no_tensor", "blocks with no tensor", 3, without_tensor.total(), "allocator, heap");
    add_parts("torch/no_tensor", 4, without_tensor, "allocator");
    add("torch/cached", "cached free blocks", 3, cached.total(), "allocator");
    add_parts("torch/cached", 4, cached, "allocator");
  }

  void add_other_pool() {
    const Bytes whole = other_pool_bytes();
    const std::string source = gpu_.ledger_gap && whole ? "allocator" : "CUPTI";
    add("pool", fmt::format("{}'s pool", fmt::join(owners_, "'s and ")), 2, whole, source);
    add_tensors("pool", 3, loose_leaked_, loose_in_use_, "heap");
    const Bytes rest = less(whole, loose_bytes(), "the tensors are more than their pool", "CUPTI");
    add("pool/rest", "cached, or with no tensor", 3, rest, source + " − heap");
    if (account_.bfc_pools.empty()) return;
    const uint64_t free = sum_of_bfc(&BfcPool::free_bytes);
    add("pool/rest/cached", "free blocks", 4, free, "allocator");
    add("pool/rest/no_tensor", "with no tensor", 4,
        less(rest, free, "the tensors are more than their pool has in use", "allocator"),
        source + " − heap");
  }

  const RetentionGraph& retention_;
  const GpuState& gpu_;
  const PoolUse& use_;
  const DeviceAccount& account_;
  std::vector<GpuGap>& gaps_;
  uint64_t loose_leaked_ = 0;  // loose buffers are in no block of PyTorch's allocator
  uint64_t loose_in_use_ = 0;
  uint64_t torch_bytes_ = 0;
  uint64_t other_pool_bytes_ = 0;
  std::vector<std::string_view> owners_;  // of the other pool
  NamedBytes libraries_;
  std::map<std::string, NamedBytes> apart_;  // by kind
  std::vector<BreakdownLine> lines_;
};

}  // namespace

std::vector<BreakdownLine> break_down(const RetentionGraph& retention, const GpuState& gpu,
                                      const PoolUse& use, const DeviceAccount& account,
                                      std::vector<GpuGap>& gaps) {
  return Breakdown(retention, gpu, use, account, gaps).lines();
}

bool is_from_jax(const DriverBytes& allocations) { return is_from(kJax, allocations); }

}  // namespace unpin
