#include "capture/runtimes/jax/jax_runtime.h"

#include <absl/container/flat_hash_set.h>

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"
#include "capture/python/stacks.h"
#include "capture/runtimes/caches.h"
#include "capture/runtimes/jax/buffers.h"
#include "capture/runtimes/numpy/dtype.h"
#include "capture/runtimes/release.h"
#include "capture/runtimes/xla/bfc_pools.h"

namespace unpin::jax {
namespace {

using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

constexpr Release kOldest{0, 10}, kNewest{0, 12};
constexpr std::string_view kIfrtArray = "N3xla4ifrt5ArrayE";
constexpr std::string_view kUserContext = "N3xla4ifrt11UserContextE";

constexpr auto kCacheClasses = std::to_array<std::string_view>(
    {"PjitFunction", "PjitFunctionCache", "WeakrefLRUCache", "MultiWeakrefLRUCache",
     "StrongLRUCache", "WeakKeyWeakValueCache", "TracebackToLocationCache"});

/// An argument is in the keys of several caches, in C++ and in Python.
bool is_cache_entry(const Snapshot& draft, NodeId holder, const Label& label) {
  if (!is_entry(label.kind)) return false;
  const Class& type = draft.type(holder);
  const std::string_view name = draft.strings[type.name], module = draft.strings[type.module];
  // A library's data is called "FILE" or "VARIABLE in FILE".
  if (type.shape == Shape::Native) return name.substr(name.rfind(' ') + 1) == "libjax_common.so";
  if (type.shape != Shape::Cache)
    return module.substr(0, module.find('.')) == "jaxlib" &&
           std::ranges::count(kCacheClasses, name) != 0;
  const NodeId function = draft.follow(holder, "<function>");
  const ScopeId scope = function == NodeId::None ? ScopeId::None : draft.scope(function);
  return scope != ScopeId::None &&
         draft.strings[draft.scopes[scope].file].find("/jax/_src/") != std::string_view::npos;
}

class JaxRuntime final : public Runtime {
 public:
  explicit JaxRuntime(const RuntimeContext& context)
      : heap_(context.heap),
        memory_(heap_.memory()),
        rtti_(context.rtti),
        dtypes_(heap_.values()),
        buffers_(context) {
    const auto add_rule = [&](std::string_view name, Shape shape, python::Reader read) {
      heap_.types().add_rule({.name = name,
                              .shape = shape,
                              .read = std::move(read),
                              .is_complete = false,
                              .shows_native_references = true});
    };
    for (const std::string_view name : {"jaxlib._jax.ArrayImpl", "jaxlib.xla_extension.ArrayImpl"})
      add_rule(name, Shape::Tensor,
               [this](HeapView&, const Object& array, Readout& out) { read_array(array, out); });
    add_rule("jaxlib._jax.PjitFunction", Shape::Object, {});
    // It orders the entries of every function's cache in one list, and would seem to own them.
    heap_.types().add_rule({"jaxlib._jax.PjitFunctionCache", Shape::Object,
                            [](HeapView&, const Object& cache, Readout& out) {
                              out.add_undecoded(cache.body, cache.type.basic_size,
                                                PointerKind::MaybeBorrowed);
                            }});
  }

  std::vector<SoughtClass> sought_classes() override {
    return {
        {kBuffer, [this](Address buffer, Readout& out) { buffers_.add_unreached(buffer, out); }}};
  }

  void finish(python::Walker& walker) override {
    group_cache_edges(walker, kJaxCaches,
                      std::bind_front(is_cache_entry, std::cref(walker.draft())));
    record_tracebacks(walker);
    const Version version(heap_, "jax", "jax.version");
    version.record(walker.draft().process, kOldest, kNewest);
    version.warn_of(walker.draft().process, unreadable_ + buffers_.unreadable(), "arrays",
                    "their bytes are not counted");
    const Snapshot& draft = walker.draft();
    if (std::ranges::any_of(draft.buffers, [&](const Buffer& buffer) {
          return draft.strings[buffer.device] == xla::kUnnamedDevice;
        }))
      walker.warn("The buffers of accelerators that unpin cannot name are counted as one device.");
  }

 private:
  void read_array(const Object& array, Readout& out) {
    python::TensorReading tensor;
    auto& shape = tensor.shape;
    Address shards{};
    for (const python::Field& field : array.type.scanned_fields) {
      const Address value = array.bytes.pointer(field.offset);
      out.add_object(Referent::guess(value));
      if (!heap_.is_object(value)) {
        if (shards == Address::Null && rtti_.is_a(value, kIfrtArray)) shards = value;
      } else if (const numpy::Dtype* dtype = shape ? nullptr : dtypes_.at(value)) {
        tensor.dtype = heap_.string(dtype->name);
        tensor.element_bytes = dtype->bytes;
        shape = cpp::dimensions_in(memory_, array.body + field.offset + kWord);
      }
    }
    // A deleted array has no shards.
    if (shards != Address::Null) {
      uint64_t bytes = shape ? tensor.element_bytes : 0;
      for (const int64_t extent : shape.value_or(std::vector<int64_t>())) bytes *= extent;
      tensor.storage = link_shards(shards, bytes, out);
      if (tensor.storage) shards_of_buffers_.emplace_back(tensor.storage.address, shards);
    }
    out.set_tensor(std::move(tensor));
  }

  /// What `array.traceback` gives. The ifrt array has a context, and that has the Python object.
  Address traceback_of(Address shards) {
    constexpr uint64_t kLargestArray = 256, kLargestContext = 64;
    for (uint64_t field = 0; field < kLargestArray; field += kWord) {
      const Address context = memory_.pointer(shards + field);
      if (!rtti_.is_a(context, kUserContext)) continue;
      for (uint64_t offset = 0; offset < kLargestContext; offset += kWord) {
        const Address object = memory_.pointer(context + offset);
        if (heap_.is_object(object) &&
            heap_.values().type_name(heap_.values().type_of(object)) == "jaxlib._jax.Traceback")
          return object;
      }
    }
    return Address::Null;
  }

  void record_tracebacks(python::Walker& walker) {
    for (const auto& [buffer, shards] : shards_of_buffers_) {
      const NodeId node = walker.known_node_at(buffer);
      const Address traceback = traceback_of(shards);
      if (node == NodeId::None || traceback == Address::Null) continue;
      const Address count = heap_.values().body(traceback) + python::abi::kSize;
      const StackId stack = python::read_calls(walker, count + kWord, memory_.word(count));
      if (stack != StackId::None) walker.draft().allocations.push_back({node, stack});
    }
  }

  /// The (buffer, control block) pairs in an ifrt array's absl::InlinedVector.
  std::optional<cpp::Vector> shards_in(Address shards) {
    constexpr uint64_t kFurthest = 256, kMostShards = 1U << 16U;
    const uint64_t size = malloc::glibc::usable_size(memory_, shards).value_or(kFurthest);
    for (uint64_t offset = 0; offset + 3 * kWord <= size; offset += kWord) {
      const uint64_t header = memory_.word(shards + offset);
      const Address place = shards + offset + kWord;
      const cpp::Vector pairs{header % 2 == 1 ? memory_.pointer(place) : place, header / 2,
                              2 * kWord};
      if (pairs.size != 0 && pairs.size <= kMostShards && (header % 2 == 1 || pairs.size == 1) &&
          rtti_.is_a(memory_.pointer(pairs.first), kBuffer) &&
          rtti_.shared_count(memory_.pointer(pairs.first + kWord)) != 0)
        return pairs;
    }
    return std::nullopt;
  }

  /// Links the array straight to its buffers, which take over the owners of what lies between.
  /// Returns the first.
  Referent link_shards(Address shards, uint64_t bytes, Readout& out) {
    const std::optional<cpp::Vector> pairs = shards_in(shards);
    if (!pairs) {
      ++unreadable_;
      return {};
    }
    // The count follows one or two vtables.
    const uint64_t second = memory_.word(shards + kWord);
    constexpr uint64_t kLargestVtable = 4096;
    const bool has_two = second - memory_.word(shards) < kLargestVtable;
    const Address count = shards + (has_two ? 2 * kWord : kWord);
    const bool is_new = merged_.insert(shards).second;
    out.claim(shards);
    if (pairs->size > 1) out.claim(pairs->first);
    out.add_undecoded(shards, malloc::glibc::usable_size(memory_, shards).value_or(0),
                      PointerKind::MaybeBorrowed);
    const LabelId label =
        heap_.label(LabelKind::Fixed, "<shard>", Flags(LabelFlag::Hidden).set(LabelFlag::Part));
    Referent first;
    for (uint64_t index = 0; index < pairs->size; ++index) {
      const Referent buffer =
          buffers_.buffer_at(memory_.pointer((*pairs)[index]),
                             rtti_.shared_count(memory_.pointer((*pairs)[index] + kWord)),
                             pairs->size == 1 ? bytes : 0);
      if (!buffer) continue;
      out.link(buffer, label);
      if (is_new)
        out.change_owners(buffer.address, 0, std::max(memory_.get<uint32_t>(count), 1U) - 1);
      if (first) continue;
      first = buffer;
      if (is_new) out.add_alias(shards, buffer.address);
    }
    return first;
  }

  python::HeapView& heap_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  numpy::Dtypes dtypes_;
  Buffers buffers_;
  absl::flat_hash_set<Address> merged_;  // ifrt arrays whose owners their buffers have taken over
  std::vector<std::pair<Address, Address>> shards_of_buffers_;
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<JaxRuntime>(context);
}

}  // namespace unpin::jax
