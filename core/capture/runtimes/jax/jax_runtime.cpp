#include "capture/runtimes/jax/jax_runtime.h"

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"
#include "capture/runtimes/caches.h"
#include "capture/runtimes/jax/buffers.h"
#include "capture/runtimes/numpy/dtype.h"
#include "capture/runtimes/release.h"

namespace unpin::jax {
namespace {

using platform::kWord;
using python::Lead;
using python::Object;
using python::Walker;

constexpr Release kOldest{0, 10}, kNewest{0, 12};
constexpr std::string_view kIfrtArray = "N3xla4ifrt5ArrayE";

/// An argument is in the keys of several caches, in C++ and in Python.
bool is_cache_entry(const Snapshot& draft, NodeId holder, const Label& label) {
  if (!is_entry(label.kind)) return false;
  const auto has = [&](StringId text, std::string_view part) {
    return draft.strings[text].find(part) != std::string_view::npos;
  };
  const Class& type = draft.type(holder);
  if (type.shape == Shape::Native) return has(type.name, "libjax");
  if (type.shape != Shape::Cache)
    return has(type.module, "jaxlib") &&
           (has(type.name, "Cache") || has(type.name, "PjitFunction"));
  const NodeId function = draft.follow(holder, "<function>");
  const ScopeId scope = function == NodeId::None ? ScopeId::None : draft.scope(function);
  return scope != ScopeId::None && has(draft.scopes[scope].file, "/jax/_src/");
}

class JaxRuntime final : public Runtime {
 public:
  explicit JaxRuntime(Workbench& bench)
      : walker_(bench.walker),
        memory_(walker_.memory()),
        rtti_(bench.rtti),
        dtypes_(walker_),
        buffers_(bench) {
    const auto learn = [&](std::string_view name, Shape shape, python::Reader read) {
      walker_.types().learn({.name = name,
                             .shape = shape,
                             .read = std::move(read),
                             .is_complete = false,
                             .shows_native_references = true});
    };
    for (const std::string_view name : {"jaxlib._jax.ArrayImpl", "jaxlib.xla_extension.ArrayImpl"})
      learn(name, Shape::Tensor, [this](Walker&, const Object& array) { read_array(array); });
    learn("jaxlib._jax.PjitFunction", Shape::Object, {});
    // It orders the entries of every function's cache in one list, and would seem to own them.
    walker_.types().learn(
        {"jaxlib._jax.PjitFunctionCache", Shape::Object, [this](Walker&, const Object& cache) {
           walker_.add_lead(cache.body, cache.type.basic_size, Lead::Trust::MayBorrow);
         }});
  }

  std::vector<SoughtClass> sought_classes() override {
    return {{kBuffer, [this](Address buffer) { buffers_.add_unreached(buffer); }}};
  }

  void finish() override {
    unite_caches(walker_, "jit caches",
                 std::bind_front(is_cache_entry, std::cref(walker_.draft())));
    const Version version(walker_, "jax", "jax.version");
    version.state(kOldest, kNewest);
    version.warn_of(unreadable_ + buffers_.unreadable(), "arrays", "their bytes are not counted");
    if (buffers_.has_unnamed_device()) {
      walker_.warn(
          "JAX's accelerators are counted as one device, and a donated array on one as alive.");
    }
  }

 private:
  void read_array(const Object& array) {
    Tensor tensor{.node = array.node};
    std::optional<std::vector<int64_t>> shape;
    Address shards{};
    for (const python::Field& field : array.type.guesses) {
      const Address value = array.bytes.pointer(field.offset);
      if (walker_.guess_node_at(value) == NodeId::None) {
        if (shards == Address::Null && rtti_.is_a(value, kIfrtArray)) shards = value;
      } else if (const numpy::Dtype* dtype = shape ? nullptr : dtypes_.at(value)) {
        tensor.dtype = walker_.builder().string(dtype->name);
        tensor.element_bytes = dtype->bytes;
        shape = cpp::dimensions_in(memory_, array.body + field.offset + kWord);
      }
    }
    // A deleted array has no shards.
    if (shards != Address::Null) {
      uint64_t bytes = shape ? tensor.element_bytes : 0;
      for (const int64_t extent : shape.value_or(std::vector<int64_t>())) bytes *= extent;
      tensor.storage = link_shards(shards, bytes);
    }
    walker_.builder().add_tensor(tensor, shape ? std::optional(std::span(*shape)) : std::nullopt);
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
  NodeId link_shards(Address shards, uint64_t bytes) {
    const std::optional<cpp::Vector> pairs = shards_in(shards);
    if (!pairs) {
      ++unreadable_;
      return NodeId::None;
    }
    // The count follows one or two vtables.
    const uint64_t second = memory_.word(shards + kWord);
    constexpr uint64_t kLargestVtable = 4096;
    const bool has_two = second - memory_.word(shards) < kLargestVtable;
    const Address count = shards + (has_two ? 2 * kWord : kWord);
    const bool is_new = !walker_.is_accounted_for(shards);
    walker_.claim(shards);
    if (pairs->size > 1) walker_.claim(pairs->first);
    walker_.add_lead(shards, malloc::glibc::usable_size(memory_, shards).value_or(0),
                     Lead::Trust::MayBorrow);
    const LabelId label = walker_.builder().label(LabelKind::Fixed, "<shard>",
                                                  Flags(LabelFlag::Hidden).set(LabelFlag::Part));
    NodeId first = NodeId::None;
    for (uint64_t index = 0; index < pairs->size; ++index) {
      const NodeId node =
          buffers_.node_at(memory_.pointer((*pairs)[index]),
                           rtti_.shared_count(memory_.pointer((*pairs)[index] + kWord)),
                           pairs->size == 1 ? bytes : 0);
      if (node == NodeId::None) continue;
      walker_.builder().add_edge(node, label);
      if (is_new) walker_.draft().owners[node] += std::max(memory_.get<uint32_t>(count), 1U) - 1;
      if (first != NodeId::None) continue;
      first = node;
      if (is_new) walker_.alias(shards, node);
    }
    return first;
  }

  Walker& walker_;
  Memory& memory_;
  cpp::Rtti& rtti_;
  numpy::Dtypes dtypes_;
  Buffers buffers_;
  uint64_t unreadable_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(Workbench& bench) {
  return std::make_unique<JaxRuntime>(bench);
}

}  // namespace unpin::jax
