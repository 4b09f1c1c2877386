#include "capture/python/layout.h"

#include <array>

// Each table is the one before it with what that version changed. The sampler links this file too,
// and has no C++ runtime.
namespace unpin::python {
namespace {

// clang-format off
constexpr Layout python_3_9() {
  Layout l{.minor = 9};
  l.first_interpreter = 32;
  l.interpreter = {.size = 5656, .next = 0, .threads = 8, .runtime = 16, .gc = 616, .sysdict = 872,
                   .builtins = 880, .modules = 856};
  l.gc = {.enabled = 12, .generations = 24, .generation0 = 96, .permanent = 104, .collecting = 200};
  l.thread = {.current_frame = 24, .profiler = 72, .tracer = 80, .raised = 96, .handled = 120,
              .dict = 152, .context = 240, .pthread = 176};
  l.frame = {.code = 32, .previous = 24, .locals = 56, .owner = 96, .instruction = 104,
             .stack_top = 72, .slots = 360};
  l.generator = {.code = 32, .name = 48, .qualname = 56, .handled = 72, .finalizer = 96, .frame = 16};
  l.code = {.constants = 56, .names = 64, .file = 104, .name = 112, .line_table = 120,
            .local_names = 72, .cell_names = 88, .free_names = 80, .argument_count = 16,
            .stack_size = 32, .first_line = 40, .first_cache = 144, .extra = 144, .bytecode = 48,
            .size = 176};
  l.function = {.code = 16};
  l.heap_type = {.size = 880, .name = 840, .slots = 848, .qualname = 856, .cached_keys = 864,
                 .module = 872};
  l.string = {.ascii_data = 48, .compact_data = 72, .kind_bit = 2};
  l.tuple_items = 24;
  l.pool_size = 4096;
  l.jump_unit = 2;
  l.has_heap_frames = l.has_exception_triples = true;
  return l;
}

constexpr Layout python_3_10() {
  Layout l = python_3_9();
  l.minor = 10;
  l.interpreter.size = 113528;
  l.frame = {.code = 32, .previous = 24, .locals = 56, .owner = 88, .instruction = 96,
             .stack_top = 80, .slots = 352};
  l.generator = {.code = 24, .name = 40, .qualname = 48, .handled = 64, .finalizer = 88, .frame = 16};
  l.function = {.code = 48};
  l.heap_type = {.size = 888, .name = 848, .slots = 856, .qualname = 864, .cached_keys = 872,
                 .module = 880};
  l.pool_size = 16384;
  l.jump_unit = 1;
  l.line_table = LineTable::Ranges;  // PEP 626
  return l;
}

constexpr Layout python_3_11() {
  Layout l = python_3_10();
  l.minor = 11;
  l.first_interpreter = 40;
  l.interpreter = {.size = 107752, .next = 0, .threads = 16, .runtime = 40, .gc = 648,
                   .sysdict = 904, .builtins = 912, .modules = 888};
  l.thread = {.c_frame = 56, .current_frame = 8, .profiler = 80, .tracer = 88, .raised = 104,
              .handled = 320, .dict = 128, .context = 224, .frame_chunk = 296, .native_id = 160};
  l.frame = {.code = 32, .previous = 48, .function = 0, .locals = 24, .frame_object = 40,
             .owner = 69, .instruction = 56, .stack_top = 64, .slots = 72};
  l.generator = {.code = 16, .name = 32, .qualname = 40, .handled = 48, .finalizer = 64,
                 .state = 75, .frame = 80};
  l.generator_state = {.first_suspended = -1, .last_suspended = -1, .running = 0, .cleared = 4};
  l.code = {.constants = 24, .names = 32, .file = 112, .name = 120, .qualname = 128,
            .line_table = 136, .handlers = 40, .local_names = 96, .local_kinds = 104,
            .argument_count = 56, .stack_size = 68, .first_line = 72, .free_count = 92,
            .first_cache = 152, .extra = 176, .size = 184};
  l.heap_type.size = 904;
  l.managed_dict = 24;
  l.instance_values = InstanceValues::BesideDict;
  l.line_table = LineTable::Locations;  // PEP 657
  l.has_heap_frames = l.has_exception_triples = false;
  l.has_typed_dict_keys = true;
  return l;
}

constexpr Layout python_3_12() {
  Layout l = python_3_11();
  l.minor = 12;
  l.interpreter = {.size = 383552, .next = 0, .threads = 72, .runtime = 96, .gc = 112,
                   .sysdict = 352, .builtins = 360, .modules = 944};
  l.thread = {.c_frame = 56, .current_frame = 0, .profiler = 80, .tracer = 88, .raised = 96,
              .handled = 256, .dict = 112, .context = 208, .frame_chunk = 232, .native_id = 144};
  l.frame = {.code = 0, .previous = 8, .function = 16, .locals = 40, .frame_object = 48,
             .owner = 70, .instruction = 56, .stack_top = 64, .slots = 72};
  l.generator = {.name = 24, .qualname = 32, .handled = 40, .finalizer = 56, .state = 67, .frame = 72};
  l.code.argument_count = 52, l.code.stack_size = 64, l.code.first_line = 68, l.code.free_count = 88;
  l.code.monitoring = 168, l.code.extra = 184, l.code.size = 192;
  l.monitoring = {.lines = 40, .instruction_opcodes = 56};  // PEP 669
  l.function.type_params = 120;                             // PEP 695
  l.heap_type = {.size = 920, .name = 856, .slots = 864, .qualname = 872, .cached_keys = 880,
                 .module = 888};
  l.string.ascii_data = 40, l.string.compact_data = 56;  // PEP 623 removed wstr
  l.instance_values = InstanceValues::TaggedDict;
  l.has_tagged_integer_size = true;
  return l;
}

constexpr Layout python_3_13() {
  Layout l = python_3_12();
  l.minor = 13;
  l.stated = {.interpreters = 40, .interpreter_size = 48, .sysdict = 96, .thread_size = 152,
              .current_frame = 184, .native_id = 200, .collecting = 576};
  l.interpreter = {.next = 7264, .threads = 7344, .runtime = 7376, .gc = 7400, .sysdict = 7640,
                   .builtins = 7648, .modules = 7656};
  l.thread = {.current_frame = 72, .profiler = 96, .tracer = 104, .raised = 112, .handled = 256,
              .dict = 128, .context = 208, .frame_chunk = 232, .native_id = 160};
  l.generator_state.first_suspended = -2;
  l.code.executors = 152, l.code.monitoring = 176, l.code.extra = 192, l.code.size = 200;
  l.monitoring = {.lines = 32, .instruction_opcodes = 48};
  l.heap_type.size = 928;
  l.instance_values = InstanceValues::Inline;
  return l;
}

constexpr Layout python_3_14() {
  Layout l = python_3_13();
  l.minor = 14;
  l.stated = {.interpreters = 40, .interpreter_size = 48, .sysdict = 104, .thread_size = 176,
              .current_frame = 208, .native_id = 224, .collecting = 656};
  l.interpreter = {.next = 7272, .threads = 7344, .runtime = 7384, .gc = 7408, .sysdict = 7648,
                   .builtins = 7656, .modules = 7664, .exit_handlers = 10768};
  // The incremental collector of 3.14.0 to 3.14.4 has its three lists in the same places.
  l.gc = {.enabled = 12, .generations = 24, .permanent = 96, .collecting = 192};
  l.frame.owner = 74, l.frame.slots = 80;
  l.code.extra = 200, l.code.size = 208;
  l.monitoring = {.lines = 96, .instruction_opcodes = 112};
  l.function.annotate = 120, l.function.type_params = 128;  // PEP 649
  l.heap_type.size = 936;
  l.tuple_items = 32;
  l.has_stack_references = l.has_flags_in_count = l.has_linked_free_lists = true;
  return l;
}

constexpr Layout python_3_15() {
  Layout l = python_3_14();
  l.minor = 15;
  l.stated.native_id = 248, l.stated.collecting = 760;
  l.interpreter = {.next = 7264, .threads = 7336, .runtime = 7376, .gc = 7400, .sysdict = 7576,
                   .builtins = 7584, .modules = 7592, .exit_handlers = 10768};
  l.gc = {.enabled = 0, .generations = 8, .generation0 = 168, .permanent = 80, .collecting = 112};
  l.thread = {.current_frame = 72, .profiler = 120, .tracer = 128, .raised = 136, .handled = 288,
              .dict = 152, .context = 232, .frame_chunk = 256, .native_id = 184};
  l.generator_state = {.first_suspended = 1, .last_suspended = 3, .running = 4, .cleared = 5};
  l.monitoring = {.lines = 104, .instruction_opcodes = 120};
  l.heap_type = {.size = 944, .name = 864, .slots = 872, .qualname = 880, .cached_keys = 888,
                 .module = 896};
  return l;
}

constexpr Layout free_threaded_3_14() {  // PEP 703
  Layout l = python_3_14();
  l.is_free_threaded = true;
  l.interpreter.sysdict = 7696, l.interpreter.builtins = 7704, l.interpreter.modules = 7712;
  l.interpreter.exit_handlers = 10840, l.interpreter.unique_ids = 17432;
  l.thread.size = 824, l.thread.own_counts = 15488;
  l.frame.bytecode_copy = 72, l.frame.owner = 78;
  l.code.bytecode_copies = 208, l.code.size = 216;
  l.heap_type.size = 944;
  l.string.kind_bit = 8;
  l.longer_header = 16, l.gc_header = 0, l.managed_dict = 8;
  return l;
}
// clang-format on

constexpr std::array kLayouts{python_3_9(),  python_3_10(), python_3_11(), python_3_12(),
                              python_3_13(), python_3_14(), python_3_15()};
constexpr Layout kFreeThreaded = free_threaded_3_14();

}  // namespace

const Layout* layout_for(unsigned major, unsigned minor, bool is_free_threaded) {
  if (major != 3) return nullptr;
  if (is_free_threaded) return minor == kFreeThreaded.minor ? &kFreeThreaded : nullptr;
  for (const Layout& layout : kLayouts) {
    if (layout.minor == minor) return &layout;
  }
  return nullptr;
}

std::span<const Layout> standard_layouts() { return kLayouts; }
const Layout& free_threaded_layout() { return kFreeThreaded; }

}  // namespace unpin::python
