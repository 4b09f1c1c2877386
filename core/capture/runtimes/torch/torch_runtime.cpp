#include "capture/runtimes/torch/torch_runtime.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/python/naming.h"
#include "capture/runtimes/caches.h"
#include "capture/runtimes/torch/autograd.h"
#include "snapshot/queries.h"

namespace unpin::torch {
namespace {

using python::Readout;
using python::Walker;

/// Dynamo keeps guards and code in a code object's co_extra, and each graph in a new global.
void group_compile_caches(Walker& walker) {
  if (walker.heap().globals_of("torch._dynamo") == Address::Null) return;
  const Snapshot& draft = walker.draft();
  group_cache_edges(walker, kTorchCompileCaches, [&](NodeId holder, const Label& label) {
    if (label.kind == LabelKind::Native) return draft.shape(holder) == Shape::Code;
    const std::string_view name = draft.strings[label.name];
    return label.kind == LabelKind::Global &&
           (name.starts_with("__compiled_fn_") || name.starts_with("__resume_at_"));
  });
}

/// Users write `model.head.weight`, and a model's or an optimizer's own tensors are no leak.
void mark_model_parts(Walker& walker) {
  Snapshot& draft = walker.draft();
  const Instances modules(draft, {{"torch.nn.modules.module", "Module"}});
  const Instances optimizers(draft, {{"torch.optim.optimizer", "Optimizer"}});
  const auto for_each_edge = [&](NodeId node, std::initializer_list<std::string_view> names,
                                 auto change) {
    for (const std::string_view name : names) {
      if (const EdgeId edge = draft.edge_named(node, name); edge != EdgeId::None)
        change(edge, name);
    }
  };
  for (const NodeId node : draft.nodes()) {
    if (modules.contains(node)) {
      for_each_edge(
          node, {"_modules", "_parameters", "_buffers"}, [&](EdgeId edge, std::string_view) {
            python::fold_namespace(walker, node, edge, LabelKind::Attribute, LabelFlag::Part);
          });
    } else if (optimizers.contains(node)) {
      for_each_edge(node, {"state", "param_groups"}, [&](EdgeId edge, std::string_view name) {
        draft.label_of[edge] = walker.builder().label(LabelKind::Attribute, name, LabelFlag::Part);
      });
    }
  }
}

void record_borrowed(Snapshot& draft, std::span<const IpcMemory> storages) {
  if (storages.empty() || !draft.gpu) return;
  std::map<std::pair<std::string, uint64_t>, uint64_t> sums;
  for (const IpcMemory& storage : storages) sums[{storage.device, storage.lender}] += storage.bytes;
  GpuState gpu = *draft.gpu;
  for (const auto& [key, bytes] : sums)
    gpu.ipc.push_back({.device = key.first, .lender = key.second, .bytes = bytes});
  draft.gpu = std::make_shared<const GpuState>(std::move(gpu));
}

class TorchRuntime final : public Runtime {
 public:
  explicit TorchRuntime(const RuntimeContext& context)
      : version_(context.heap, "torch", "torch.version"),
        tensors_(context, version_,
                 [this](Address impl, Address meta, Readout& out) {
                   autograd_.read_meta(impl, meta, out);
                 }),
        autograd_(context, version_, tensors_) {}

  std::vector<SoughtClass> sought_classes() override {
    return {
        {kTensorImpl,
         [this](Address impl, Readout& out) { out.add_object(tensors_.tensor_at(impl)); }, true},
        {kStorageImpl,
         [this](Address impl, Readout& out) { out.add_object(tensors_.storage_at(impl)); }, true},
        {kNode, [this](Address node, Readout& out) { out.add_object(autograd_.node_at(node)); },
         true},
        {"22LinearPackedParamsBase", [this](Address, Readout&) { ++packed_weights_; }},
        {"20ConvPackedParamsBaseILi2EE", [this](Address, Readout&) { ++packed_weights_; }}};
  }

  void finish(Walker& walker) override {
    mark_model_parts(walker);
    group_compile_caches(walker);
    record_borrowed(walker.draft(), tensors_.borrowed());
    version_.record(walker.draft().process, layouts().front().release, layouts().back().release);
    if (const uint64_t count = tensors_.opaque() + packed_weights_; count != 0) {
      walker.warn(
          fmt::format("Some tensors ({}) are in a back end's own format, such as MKL-DNN's or "
                      "packed quantized weights; their bytes are not counted.",
                      format_count(count)));
    }
    version_.warn_of(walker.draft().process, tensors_.unreadable(), "tensors",
                     "their bytes are not counted");
    version_.warn_of(walker.draft().process, autograd_.unreadable(), "parts of autograd graphs",
                     "what they hold is inferred");
  }

 private:
  Version version_;
  Tensors tensors_;
  Autograd autograd_;
  uint64_t packed_weights_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(const RuntimeContext& context) {
  return std::make_unique<TorchRuntime>(context);
}

}  // namespace unpin::torch
