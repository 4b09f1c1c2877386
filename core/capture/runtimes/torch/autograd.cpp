#include "capture/runtimes/torch/autograd.h"

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"

namespace unpin::torch {
namespace {

namespace abi = python::abi;
using platform::kWord;
using python::Lead;
using python::Object;
using python::Walker;

constexpr std::string_view kAutogradMeta = "N5torch8autograd12AutogradMetaE";
constexpr std::string_view kViewMeta = "N5torch8autograd22DifferentiableViewMetaE";
constexpr std::string_view kPyNode = "N5torch8autograd6PyNodeE";
constexpr std::string_view kAccumulateGrad = "N5torch8autograd14AccumulateGradE";
constexpr std::string_view kCopySlices = "N5torch8autograd10CopySlicesE";
constexpr std::string_view kIntrusive = "N3c1020intrusive_ptr_targetE";

constexpr uint64_t kWrappedNode = 16;   // in a THPCppFunction
constexpr uint64_t kControlBlock = 16;  // of a Node's enable_shared_from_this

Flags<LabelFlag> hidden_unless(bool is_visible) {
  return Flags<LabelFlag>().set(LabelFlag::Hidden, !is_visible);
}

}  // namespace

Autograd::Autograd(Workbench& bench, const Version& version, Tensors& tensors)
    : walker_(bench.walker),
      memory_(walker_.memory()),
      rtti_(bench.rtti),
      tensors_(tensors),
      saved_(bench, version, tensors, [this](Address node) { return node_at(node); }),
      metas_(layouts(), &Layout::meta, version.release()),
      nodes_(layouts(), &Layout::node, version.release()),
      contexts_(layouts(), &Layout::context, version.release()) {
  python::Types& types = walker_.types();
  types.learn({"torch._C._FunctionBase", Shape::Backward,
               [this](Walker&, const Object& o) { read_context(o); }});
  const auto learn_wrapper = [&](std::string_view name) {
    types.learn({name, Shape::Backward, [this](Walker&, const Object& o) { read_wrapper(o); }});
  };
  learn_wrapper("CppFunction");
  const python::DictEntries classes = walker_.values().entries(backward_classes(walker_));
  for (uint64_t index = 0; index < classes.size(); ++index) {
    if (walker_.values().has_type_flag(classes.value(index), abi::kTypeFlag))
      learn_wrapper(walker_.values().type_name(classes.value(index)));
  }
}

const NodeLayout* Autograd::layout_of(Address node) {
  return nodes_.confirm([&](const NodeLayout& layout) {
    // The last field is a SmallVector, which points into itself until it outgrows its room.
    const bool is_inline =
        memory_.pointer(node + layout.inputs) == node + layout.inputs + 2 * kWord;
    return layout.intrusive == rtti_.is_a(node, kIntrusive) &&
           (is_inline || nodes_.is_confirmed()) &&
           cpp::vector_at(memory_, node + layout.next, layout.edge_size);
  });
}

uint32_t Autograd::strong_count(Address node) {
  return rtti_.is_a(node, kIntrusive) ? tensors_.strong_count(node)
                                      : rtti_.shared_count(memory_.pointer(node + kControlBlock));
}

/// The ctx that a PyNode owns, in releases where the two are not one object.
Address Autograd::context_of(Address node) {
  const uint64_t offset = nodes_.best().context;
  return offset != 0 && rtti_.is_a(node, kPyNode) ? memory_.pointer(node + offset) : Address::Null;
}

ClassId Autograd::class_for(Address node) {
  const Address context_class = walker_.values().type_of(context_of(node));
  const auto [entry, is_new] =
      classes_.try_emplace(context_class != Address::Null ? context_class : memory_.pointer(node));
  if (!is_new) return entry->second;
  const std::string name = context_class != Address::Null
                               ? walker_.values().type_name(context_class)
                               : rtti_.class_of(node)->name();
  return entry->second = walker_.types().add_native(
             cpp::without_namespaces(name), Shape::Backward,
             [this](Walker&, const Object& o) { read_node(o.address, false); });
}

NodeId Autograd::node_at(Address node) {
  if (!rtti_.is_a(node, kNode) || strong_count(node) == 0) return NodeId::None;
  if (const NodeLayout* layout = layout_of(node)) {
    const Address wrapper = memory_.pointer(node + layout->wrapper);
    const uint64_t way_back = rtti_.is_a(node, kPyNode) ? contexts_.best().node : kWrappedNode;
    const bool is_wrapped =
        context_of(node) == Address::Null && walker_.values().field(wrapper, way_back) == node;
    const NodeId merged = is_wrapped ? walker_.node_at(wrapper) : NodeId::None;
    if (merged != NodeId::None) return merged;
  }
  return walker_.native_node_at(node, class_for(node), strong_count(node));
}

void Autograd::read_wrapper(const Object& wrapper) {
  const Address node = wrapper.bytes.pointer(kWrappedNode);
  const NodeId own = node_at(node);
  if (own != wrapper.node) {
    link_native(walker_, own, "", LabelFlag::Hidden, LabelKind::Through);
    return;
  }
  merge_with_wrapper(walker_, own, node, strong_count(node), nodes_.best().intrusive);
  read_node(node, strong_count(node) == 1);
}

void Autograd::read_context(const Object& context) {
  Address base = context.type.address;
  for (int depth = 0;
       depth < 64 && (walker_.values().word(base, abi::kTpFlags) & abi::kHeapTypeFlag) != 0;
       ++depth)
    base = walker_.values().field(base, abi::kTpBase);
  const uint64_t size = walker_.values().basic_size(base);
  const ContextLayout* layout =
      contexts_.confirm([&](const ContextLayout& candidate) { return candidate.size == size; });
  if (layout == nullptr || !saved_.read_list(context.body + layout->saved, "saved_tensors")) {
    ++unreadable_;
    walker_.add_lead(context.body, size, Lead::Trust::MayBorrow);
  }
  // Its few Python fields have moved between releases, and hold nothing once forward has returned.
  const LabelId field = walker_.builder().label(LabelKind::Fixed, "<field>", LabelFlag::Inferred);
  for (uint64_t offset = abi::kObjectHeader; offset < size; offset += kWord)
    walker_.link_if_object(context.bytes.pointer(offset), field);

  const Address node = layout == nullptr ? Address::Null : context.bytes.pointer(layout->node);
  if (rtti_.is_a(node, kIntrusive) && node_at(node) == context.node) {
    merge_with_wrapper(walker_, context.node, node, strong_count(node), true);
    read_node(node, strong_count(node) == 1);
  }
}

/// The collector goes from a tensor to its ctx only while nothing else owns the node between them.
bool Autograd::shows_context(Address node) {
  return rtti_.is_a(node, kPyNode) && strong_count(node) == (nodes_.best().intrusive ? 2 : 1);
}

void Autograd::read_node(Address node, bool hooks_are_visible) {
  const NodeLayout* layout = layout_of(node);
  const Address block = rtti_.is_a(node, kIntrusive) ? node : memory_.pointer(node + kControlBlock);
  walker_.claim(block);
  if (layout == nullptr) {
    ++unreadable_;
    walker_.add_lead(node, malloc::glibc::usable_size(memory_, node).value_or(nodes_.best().size),
                     Lead::Trust::MayBorrow);
    return;
  }
  const cpp::Vector next =
      cpp::vector_at(memory_, node + layout->next, layout->edge_size).value_or(cpp::Vector());
  walker_.claim(next.first);
  for (uint64_t index = 0; index < next.size; ++index)
    link_native(walker_, node_at(memory_.pointer(next[index])), "next_functions");
  read_hooks(node + layout->tensor_hooks, "_backward_hooks", hooks_are_visible);
  read_hooks(node + layout->pre_hooks, "_pre_hooks", hooks_are_visible);
  read_hooks(node + layout->post_hooks, "_post_hooks", hooks_are_visible);
  read_own_fields(node, *layout);
}

void Autograd::read_own_fields(Address node, const NodeLayout& layout) {
  // Under another allocator the end is not known, and the count of names stops the search.
  constexpr uint64_t kLargestNode = 4096, kInlineControl = 16;
  const bool is_inline =
      !layout.intrusive && memory_.pointer(node + kControlBlock) == node - kInlineControl;
  const Address block = is_inline ? node - kInlineControl : node;
  const std::optional<uint64_t> size = malloc::glibc::usable_size(memory_, block);
  const AddressRange fields{node + layout.size,
                            std::max(node + layout.size, block + size.value_or(kLargestNode))};
  walker_.add_size(walker_.builder().open_node(), size.value_or(layout.size));
  walker_.add_lead(node, size ? raw(fields.end) - raw(node) : layout.size, Lead::Trust::MayBorrow);

  const cpp::ClassInfo& type = *rtti_.class_of(node);
  if (type.is_a(kAccumulateGrad)) {
    link_native(walker_, tensors_.tensor_at(memory_.pointer(node + layout.variable)), "variable");
  } else if (type.is_a(kCopySlices)) {
    link_native(walker_, node_at(memory_.pointer(node + layout.inner)), "<in-place operation>");
  } else if (type.is_a(kPyNode)) {
    if (context_of(node) == Address::Null) return;
    walker_.draft().flags[walker_.builder().open_node()].set(NodeFlag::Tracked,
                                                             shows_context(node));
    walker_.link(context_of(node), walker_.labels().through);
  } else {
    std::string& name = names_[memory_.pointer(node)];
    if (name.empty()) name = type.name();
    if (name.starts_with("torch::autograd::generated::")) {
      saved_.read_fields(fields, cpp::without_namespaces(name));
    } else if (size) {
      walker_.add_lead(fields.start, fields.size());  // such as a C++ custom Function's context
    }
  }
}

void Autograd::read_hook(Address slot, std::string_view name, bool is_visible) {
  const Address hook = memory_.pointer(slot);
  const cpp::ClassInfo* type = rtti_.class_of(hook);
  if (type == nullptr) return;
  if (type->lineage.front().find("PyFunction") == std::string::npos) {
    walker_.add_lead(slot, kWord, Lead::Trust::MayBorrow);
    return;
  }
  walker_.claim(hook);
  link_native(walker_, walker_.node_at(memory_.pointer(hook + kWord)), name,
              hidden_unless(is_visible));
}

void Autograd::read_hooks(Address vector, std::string_view name, bool is_visible) {
  const cpp::Vector hooks = cpp::vector_at(memory_, vector, kWord).value_or(cpp::Vector());
  walker_.claim(hooks.first);
  for (uint64_t index = 0; index < hooks.size; ++index) read_hook(hooks[index], name, is_visible);
}

void Autograd::read_meta(Address impl, Address meta) {
  if (!rtti_.is_a(meta, kAutogradMeta)) return;
  walker_.claim(meta);
  // Even an unset grad points at a TensorImpl, the undefined one, which gives the layout away.
  const MetaLayout* layout = metas_.confirm([&](const MetaLayout& candidate) {
    return rtti_.is_a(memory_.pointer(meta + candidate.grad), kTensorImpl) &&
           cpp::vector_at(memory_, meta + candidate.hooks, kWord);
  });
  walker_.add_lead(meta, malloc::glibc::usable_size(memory_, meta).value_or(metas_.best().base),
                   Lead::Trust::MayBorrow);
  if (layout == nullptr) {
    ++unreadable_;
    return;
  }
  constexpr Flags<LabelFlag> kOwnPart = Flags(LabelFlag::Hidden).set(LabelFlag::Part);
  link_native(walker_, tensors_.tensor_at(memory_.pointer(meta + layout->grad)), "grad", kOwnPart,
              LabelKind::Attribute);
  const Address grad_fn = memory_.pointer(meta + layout->grad_fn);
  const NodeId backward = node_at(grad_fn);
  link_native(walker_, backward, "grad_fn",
              hidden_unless(tensors_.strong_count(impl) == 1 && shows_context(grad_fn)));
  read_hooks(meta + layout->hooks, "_backward_hooks", true);
  read_hook(meta + layout->post_hook, "_post_accumulate_grad_hooks", false);

  // The base is in a std::optional, whose flag follows a tensor, a pointer and a std::function.
  constexpr uint64_t kHasBase = 48;
  if (rtti_.is_a(meta, kViewMeta) && memory_.get<uint8_t>(meta + layout->base + kHasBase) == 1)
    link_native(walker_, tensors_.tensor_at(memory_.pointer(meta + layout->base)), "_base",
                kOwnPart);
}

}  // namespace unpin::torch
