#include "capture/runtimes/torch/saved_tensors.h"

#include "capture/cpp/containers.h"

namespace unpin::torch {
namespace {

using platform::kWord;
using python::HeapView;
using python::PointerKind;
using python::Readout;
using python::Referent;

constexpr std::string_view kHooks = "N5torch8autograd18SavedVariableHooksE";
constexpr std::string_view kPythonHooks = "N5torch8autograd20PySavedVariableHooksE";

}  // namespace

Address backward_classes(HeapView& heap) {
  return heap.values().globals(heap.values().lookup(heap.globals_of("torch._C"), "_functions"));
}

SavedTensors::SavedTensors(const RuntimeContext& context, const Version& version, Tensors& tensors,
                           NodeAt backward_node_at)
    : heap_(context.heap),
      memory_(heap_.memory()),
      rtti_(context.rtti),
      tensors_(tensors),
      backward_node_at_(std::move(backward_node_at)),
      layouts_(layouts(), &Layout::saved, version.release()),
      classes_(backward_classes(heap_)) {}

// The same generator writes a node's fields and its properties, in the same order.
const std::vector<std::string>& SavedTensors::names_of(std::string_view class_name) {
  constexpr uint64_t kPropertySize = 40, kMostProperties = 256;
  constexpr std::string_view kRaw = "_raw";
  const auto [entry, is_new] = names_.try_emplace(std::string(class_name));
  if (!is_new) return entry->second;
  const Address properties =
      heap_.values().field(heap_.values().lookup(classes_, class_name), python::abi::kTpGetSet);
  for (uint64_t index = 0; index < kMostProperties; ++index) {
    const std::string name = memory_.c_string(memory_.pointer(properties + index * kPropertySize));
    if (name.empty()) break;
    if (name.starts_with(kRaw)) entry->second.push_back(name.substr(kRaw.size()));
  }
  return entry->second;
}

bool SavedTensors::is_saved(Address address) {
  constexpr uint64_t kFlagCount = 5;
  if (!rtti_.is_a(memory_.pointer(address), kTensorImpl)) return false;
  // Most of a SavedVariable is zeros, which fit any layout, so only the likeliest is tried.
  const SavedLayout& layout = layouts_.best();
  const View bytes = memory_.view(address, layout.size);
  const auto is_null_or = [&](uint64_t offset, std::string_view type) {
    return bytes.word(offset) == 0 || rtti_.is_a(bytes.pointer(offset), type);
  };
  for (uint64_t flag = 0; flag < kFlagCount; ++flag) {
    if (bytes.get<uint8_t>(layout.flags + flag) > 1) return false;
  }
  // The first flag says that nothing was ever saved.
  const bool is_empty = bytes.get<uint8_t>(layout.flags) == 1;
  return bytes && is_null_or(layout.hooks, kHooks) && is_null_or(layout.grad_fn, kNode) &&
         is_null_or(layout.accumulator, kNode) &&
         (!is_empty || tensors_.strong_count(bytes.pointer(0)) == 0);
}

bool SavedTensors::is_list(Address vector) {
  const auto items = cpp::vector_at(memory_, vector, layouts_.best().size);
  return items && items->size != 0 && is_saved((*items)[0]) && is_saved((*items)[items->size - 1]);
}

bool SavedTensors::read_list(Address vector, std::string_view name, Readout& out) {
  const auto items = cpp::vector_at(memory_, vector, layouts_.best().size);
  if (!items || (items->size != 0 && !is_list(vector))) return false;
  out.claim(items->first);
  for (uint64_t index = 0; index < items->size; ++index) read((*items)[index], name, out);
  out.add_undecoded(items->first, items->size * items->stride, PointerKind::MaybeBorrowed);
  return true;
}

void SavedTensors::read_fields(AddressRange fields, std::string_view class_name, Readout& out) {
  const std::vector<std::string>& names = names_of(class_name);
  std::vector<std::pair<Address, bool>> found;  // and whether each is a list
  for (Address field = fields.start; field < fields.end && found.size() < names.size();) {
    uint64_t size = kWord;
    if (is_saved(field)) {
      found.emplace_back(field, false);
      size = layouts_.best().size;
    } else if (is_list(field)) {
      found.emplace_back(field, true);
      size = 3 * kWord;
    } else if (rtti_.is_a(field, kNode)) {
      break;
    }
    field = field + size;
  }
  for (size_t index = 0; index < found.size(); ++index) {
    // An empty list leaves no trace, and then the places say nothing.
    const std::string name = found.size() == names.size() ? names[index] : "<saved>";
    if (found[index].second) {
      read_list(found[index].first, name, out);
    } else {
      read(found[index].first, name, out);
    }
  }
}

void SavedTensors::read(Address saved, std::string_view name, Readout& out) {
  const SavedLayout& layout = layouts_.best();
  link_native(heap_, out, tensors_.tensor_at(memory_.pointer(saved)), name);
  read_hooks(memory_.pointer(saved + layout.hooks), name, out);
  // A tensor that a hook has packed leaves its place in the graph behind.
  for (const uint64_t offset : {layout.grad_fn, layout.accumulator})
    link_native(heap_, out, backward_node_at_(memory_.pointer(saved + offset)), "next_functions");
}

// It has the pack hook, the unpack hook and what was packed: plain pointers or, in newer releases,
// optionals that name the interpreter too.
void SavedTensors::read_hooks(Address hooks, std::string_view name, Readout& out) {
  if (!rtti_.is_a(hooks, kPythonHooks)) return;
  const auto is_object = [&](Address field) { return heap_.is_object(memory_.pointer(field)); };
  for (const uint64_t stride : {kWord, 3 * kWord}) {
    if (!is_object(hooks + kWord) || !is_object(hooks + kWord + stride)) continue;
    Address field = hooks + kWord;
    for (const std::string_view role : {std::string_view("<pack hook>"), {"<unpack hook>"}, name}) {
      link_native(heap_, out, Referent::guess(memory_.pointer(field)), role);
      field = field + stride;
    }
    out.claim(hooks);
    return;
  }
  ++unreadable_;
}

}  // namespace unpin::torch
