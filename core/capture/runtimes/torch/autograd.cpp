#include "capture/runtimes/torch/autograd.h"

#include "capture/cpp/containers.h"
#include "capture/malloc/glibc.h"

namespace unpin::torch {
namespace {

namespace abi = python::abi;
using platform::kWord;
using python::HeapView;
using python::Object;
using python::PointerKind;
using python::Readout;
using python::Referent;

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

Autograd::Autograd(const RuntimeContext& context, const Version& version, Tensors& tensors)
    : heap_(context.heap),
      memory_(heap_.memory()),
      rtti_(context.rtti),
      tensors_(tensors),
      saved_(context, version, tensors, [this](Address node) { return node_at(node); }),
      metas_(layouts_on(memory_.architecture()), &Layout::meta, version.release()),
      nodes_(layouts_on(memory_.architecture()), &Layout::node, version.release()),
      contexts_(layouts(), &Layout::context, version.release()) {
  python::Types& types = heap_.types();
  types.add_rule({"torch._C._FunctionBase", Shape::Backward,
                  [this](HeapView&, const Object& o, Readout& out) { read_context(o, out); }});
  const auto add_wrapper_rule = [&](std::string_view name) {
    types.add_rule({name, Shape::Backward,
                    [this](HeapView&, const Object& o, Readout& out) { read_wrapper(o, out); }});
  };
  add_wrapper_rule("CppFunction");
  const python::DictEntries classes = heap_.values().entries(backward_classes(heap_));
  for (uint64_t index = 0; index < classes.size(); ++index) {
    if (heap_.values().has_type_flag(classes.value(index), abi::kTypeFlag))
      add_wrapper_rule(heap_.values().type_name(classes.value(index)));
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
  const Address context_class = heap_.values().type_of(context_of(node));
  const auto [entry, is_new] =
      classes_.try_emplace(context_class != Address::Null ? context_class : memory_.pointer(node));
  if (!is_new) return entry->second;
  const std::string name = context_class != Address::Null ? heap_.values().type_name(context_class)
                                                          : rtti_.class_of(node)->name();
  return entry->second = heap_.types().add_native(cpp::without_namespaces(name), Shape::Backward,
                                                  [this](HeapView&, const Object& o, Readout& out) {
                                                    read_node(o.address, false, out);
                                                  });
}

Referent Autograd::node_at(Address node) {
  if (!rtti_.is_a(node, kNode) || strong_count(node) == 0) return {};
  if (const NodeLayout* layout = layout_of(node)) {
    const Address wrapper = memory_.pointer(node + layout->wrapper);
    const uint64_t way_back = rtti_.is_a(node, kPyNode) ? contexts_.best().node : kWrappedNode;
    const bool is_wrapped =
        context_of(node) == Address::Null && heap_.values().field(wrapper, way_back) == node;
    if (is_wrapped && heap_.is_object(wrapper)) return Referent::python(wrapper);
  }
  return Referent::native(node, class_for(node), strong_count(node));
}

void Autograd::read_wrapper(const Object& wrapper, Readout& out) {
  const Address node = wrapper.bytes.pointer(kWrappedNode);
  const Referent own = node_at(node);
  if (own.address != wrapper.address) {
    link_native(heap_, out, own, "", LabelFlag::Hidden, LabelKind::Through);
    return;
  }
  merge_with_wrapper(out, wrapper.address, node, strong_count(node), nodes_.best().intrusive);
  read_node(node, strong_count(node) == 1, out);
}

void Autograd::read_context(const Object& context, Readout& out) {
  Address base = context.type.address;
  for (int depth = 0;
       depth < 64 && (heap_.values().word(base, abi::kTpFlags) & abi::kHeapTypeFlag) != 0; ++depth)
    base = heap_.values().field(base, abi::kTpBase);
  const uint64_t size = heap_.values().basic_size(base);
  const ContextLayout* layout =
      contexts_.confirm([&](const ContextLayout& candidate) { return candidate.size == size; });
  if (layout == nullptr || !saved_.read_list(context.body + layout->saved, "saved_tensors", out)) {
    ++unreadable_;
    out.add_undecoded(context.body, size, PointerKind::MaybeBorrowed);
  }
  // Its few Python fields have moved between releases, and hold nothing once forward has returned.
  const LabelId field = heap_.label(LabelKind::Fixed, "<field>", LabelFlag::Inferred);
  for (uint64_t offset = abi::kObjectHeader; offset < size; offset += kWord)
    out.link_if_object(context.bytes.pointer(offset), field);

  const Address node = layout == nullptr ? Address::Null : context.bytes.pointer(layout->node);
  if (!rtti_.is_a(node, kIntrusive)) return;
  const Referent own = node_at(node);
  out.add_object(own);
  if (own.address == context.address) {
    merge_with_wrapper(out, context.address, node, strong_count(node), true);
    read_node(node, strong_count(node) == 1, out);
  }
}

/// The collector goes from a tensor to its ctx only while nothing else owns the node between them.
bool Autograd::shows_context(Address node) {
  return rtti_.is_a(node, kPyNode) && strong_count(node) == (nodes_.best().intrusive ? 2 : 1);
}

void Autograd::read_node(Address node, bool hooks_are_visible, Readout& out) {
  const NodeLayout* layout = layout_of(node);
  const Address block = rtti_.is_a(node, kIntrusive) ? node : memory_.pointer(node + kControlBlock);
  out.claim(block);
  if (layout == nullptr) {
    ++unreadable_;
    out.add_undecoded(node, malloc::glibc::usable_size(memory_, node).value_or(nodes_.best().size),
                      PointerKind::MaybeBorrowed);
    return;
  }
  const cpp::Vector next =
      cpp::vector_at(memory_, node + layout->next, layout->edge_size).value_or(cpp::Vector());
  out.claim(next.first);
  for (uint64_t index = 0; index < next.size; ++index)
    link_native(heap_, out, node_at(memory_.pointer(next[index])), "next_functions");
  read_hooks(node + layout->tensor_hooks, "_backward_hooks", hooks_are_visible, out);
  read_hooks(node + layout->pre_hooks, "_pre_hooks", hooks_are_visible, out);
  read_hooks(node + layout->post_hooks, "_post_hooks", hooks_are_visible, out);
  read_own_fields(node, *layout, out);
}

void Autograd::read_own_fields(Address node, const NodeLayout& layout, Readout& out) {
  // Under another allocator the end is not known, and the count of names stops the search.
  constexpr uint64_t kLargestNode = 4096, kInlineControl = 16;
  const bool is_inline =
      !layout.intrusive && memory_.pointer(node + kControlBlock) == node - kInlineControl;
  const Address block = is_inline ? node - kInlineControl : node;
  const std::optional<uint64_t> size = malloc::glibc::usable_size(memory_, block);
  const AddressRange fields{node + layout.size,
                            std::max(node + layout.size, block + size.value_or(kLargestNode))};
  out.add_size(size.value_or(layout.size));
  out.add_undecoded(node, size ? raw(fields.end) - raw(node) : layout.size,
                    PointerKind::MaybeBorrowed);

  const cpp::ClassInfo& type = *rtti_.class_of(node);
  if (type.is_a(kAccumulateGrad)) {
    link_native(heap_, out, tensors_.tensor_at(memory_.pointer(node + layout.variable)),
                "variable");
  } else if (type.is_a(kCopySlices)) {
    link_native(heap_, out, node_at(memory_.pointer(node + layout.inner)), "<in-place operation>");
  } else if (type.is_a(kPyNode)) {
    if (context_of(node) == Address::Null) return;
    out.flags().set(NodeFlag::Tracked, shows_context(node));
    out.link(context_of(node), heap_.labels().through);
  } else {
    std::string& name = names_[memory_.pointer(node)];
    if (name.empty()) name = type.name();
    if (name.starts_with("torch::autograd::generated::")) {
      saved_.read_fields(fields, cpp::without_namespaces(name), out);
    } else if (size) {
      out.add_undecoded(fields.start, fields.size());  // such as a C++ custom Function's context
    }
  }
}

void Autograd::read_hook(Address slot, std::string_view name, bool is_visible, Readout& out) {
  const Address hook = memory_.pointer(slot);
  const cpp::ClassInfo* type = rtti_.class_of(hook);
  if (type == nullptr) return;
  if (type->lineage.front().find("PyFunction") == std::string::npos) {
    out.add_undecoded(slot, kWord, PointerKind::MaybeBorrowed);
    return;
  }
  out.claim(hook);
  if (const Address hooks = memory_.pointer(hook + kWord); heap_.is_object(hooks))
    link_native(heap_, out, Referent::python(hooks), name, hidden_unless(is_visible));
}

void Autograd::read_hooks(Address vector, std::string_view name, bool is_visible, Readout& out) {
  const cpp::Vector hooks = cpp::vector_at(memory_, vector, kWord).value_or(cpp::Vector());
  out.claim(hooks.first);
  for (uint64_t index = 0; index < hooks.size; ++index)
    read_hook(hooks[index], name, is_visible, out);
}

void Autograd::read_meta(Address impl, Address meta, Readout& out) {
  if (!rtti_.is_a(meta, kAutogradMeta)) return;
  out.claim(meta);
  // Even an unset grad points at a TensorImpl, the undefined one, which gives the layout away.
  const MetaLayout* layout = metas_.confirm([&](const MetaLayout& candidate) {
    return rtti_.is_a(memory_.pointer(meta + candidate.grad), kTensorImpl) &&
           cpp::vector_at(memory_, meta + candidate.hooks, kWord);
  });
  out.add_undecoded(meta, malloc::glibc::usable_size(memory_, meta).value_or(metas_.best().base),
                    PointerKind::MaybeBorrowed);
  if (layout == nullptr) {
    ++unreadable_;
    return;
  }
  constexpr Flags<LabelFlag> kOwnPart = Flags(LabelFlag::Hidden).set(LabelFlag::Part);
  link_native(heap_, out, tensors_.tensor_at(memory_.pointer(meta + layout->grad)), "grad",
              kOwnPart, LabelKind::Attribute);
  const Address grad_fn = memory_.pointer(meta + layout->grad_fn);
  const Referent backward = node_at(grad_fn);
  link_native(heap_, out, backward, "grad_fn",
              hidden_unless(tensors_.strong_count(impl) == 1 && shows_context(grad_fn)));
  read_hooks(meta + layout->hooks, "_backward_hooks", true, out);
  read_hook(meta + layout->post_hook, "_post_accumulate_grad_hooks", false, out);

  // The base is in a std::optional, whose flag follows a tensor, a pointer and a std::function.
  constexpr uint64_t kHasBase = 48;
  if (rtti_.is_a(meta, kViewMeta) && memory_.get<uint8_t>(meta + layout->base + kHasBase) == 1)
    link_native(heap_, out, tensors_.tensor_at(memory_.pointer(meta + layout->base)), "_base",
                kOwnPart);
}

}  // namespace unpin::torch
