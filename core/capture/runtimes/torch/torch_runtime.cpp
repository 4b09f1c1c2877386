#include "capture/runtimes/torch/torch_runtime.h"

#include <fmt/format.h>

#include "base/text.h"
#include "capture/python/naming.h"
#include "capture/runtimes/caches.h"
#include "capture/runtimes/torch/autograd.h"
#include "snapshot/queries.h"

namespace unpin::torch {
namespace {

class TorchRuntime final : public Runtime {
 public:
  explicit TorchRuntime(Workbench& bench)
      : walker_(bench.walker),
        version_(walker_, "torch", "torch.version"),
        tensors_(bench, version_,
                 [this](Address impl, Address meta) { autograd_.read_meta(impl, meta); }),
        autograd_(bench, version_, tensors_) {}

  std::vector<SoughtClass> sought_classes() override {
    return {{kTensorImpl, [this](Address impl) { tensors_.tensor_at(impl); }, true},
            {kStorageImpl, [this](Address impl) { tensors_.storage_at(impl); }, true},
            {kNode, [this](Address node) { autograd_.node_at(node); }, true},
            {"22LinearPackedParamsBase", [this](Address) { ++packed_weights_; }},
            {"20ConvPackedParamsBaseILi2EE", [this](Address) { ++packed_weights_; }}};
  }

  void finish() override {
    mark_model_parts();
    unite_compile_caches();
    version_.state(layouts().front().release, layouts().back().release);
    if (const uint64_t count = tensors_.opaque() + packed_weights_; count != 0) {
      walker_.warn(
          fmt::format("Some tensors ({}) are in a back end's own format, such as MKL-DNN's or "
                      "packed quantized weights; their bytes are not counted.",
                      format_count(count)));
    }
    version_.warn_of(tensors_.unreadable(), "tensors", "their bytes are not counted");
    version_.warn_of(autograd_.unreadable(), "parts of autograd graphs",
                     "what they hold is inferred");
  }

 private:
  /// Dynamo keeps guards and code in a code object's co_extra, and each graph in a new global.
  void unite_compile_caches() {
    if (walker_.globals_of("torch._dynamo") == Address::Null) return;
    const Snapshot& draft = walker_.draft();
    unite_caches(walker_, "torch.compile caches (co_extra, __compiled_fn)",
                 [&](NodeId holder, const Label& label) {
                   if (label.kind == LabelKind::Native) return draft.shape(holder) == Shape::Code;
                   const std::string_view name = draft.strings[label.name];
                   return label.kind == LabelKind::Global &&
                          (name.starts_with("__compiled_fn_") || name.starts_with("__resume_at_"));
                 });
  }

  /// Users write `model.head.weight`, and a model's or an optimizer's own tensors are no leak.
  void mark_model_parts() {
    Snapshot& draft = walker_.draft();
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
              python::fold_namespace(walker_, node, edge, LabelKind::Attribute, LabelFlag::Part);
            });
      } else if (optimizers.contains(node)) {
        for_each_edge(node, {"state", "param_groups"}, [&](EdgeId edge, std::string_view name) {
          draft.label_of[edge] =
              walker_.builder().label(LabelKind::Attribute, name, LabelFlag::Part);
        });
      }
    }
  }

  python::Walker& walker_;
  Version version_;
  Tensors tensors_;
  Autograd autograd_;
  uint64_t packed_weights_ = 0;
};

}  // namespace

std::unique_ptr<Runtime> make_runtime(Workbench& bench) {
  return std::make_unique<TorchRuntime>(bench);
}

}  // namespace unpin::torch
