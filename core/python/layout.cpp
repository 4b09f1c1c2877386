#include "python/layout.h"

#include <fmt/format.h>

#include <array>

namespace unpin::python {
namespace {

// clang-format off
constexpr std::array kLayouts{
    Layout{
        .minor = 11,
        .interpreter = {.threads = 16, .runtime = 40, .gc = 648, .sysdict = 904, .builtins = 912,
                        .modules = 888},
        .thread = {.current_frame = 8, .raised = 104, .handled = 320, .dict = 128,
                   .native_id = 160, .context = 224, .frame_chunk = 296},
        .frame = {.code = 32, .previous = 48, .function = 0, .locals = 24, .frame_object = 40,
                  .owner = 69},
        .generator = {.code = 16, .name = 32, .qualname = 40, .handled = 48, .finalizer = 64,
                      .state = 75, .frame = 80},
        .code = {.argument_count = 56, .stack_size = 68, .first_line = 72, .free_count = 92,
                 .monitoring = 0, .extra = 176, .instructions = 184},
        .heap_type = {.size = 904, .name = 848, .slots = 856, .qualname = 864, .cached_keys = 872,
                      .module = 880},
        .string = {.ascii_data = 48, .compact_data = 72},
        .function_type_params = 0,
        .tagged_instance_values = false,
        .tagged_integer_size = false,
    },
    Layout{
        .minor = 12,
        .interpreter = {.threads = 72, .runtime = 96, .gc = 112, .sysdict = 352, .builtins = 360,
                        .modules = 944},
        .thread = {.current_frame = 0, .raised = 96, .handled = 256, .dict = 112,
                   .native_id = 144, .context = 208, .frame_chunk = 232},
        .frame = {.code = 0, .previous = 8, .function = 16, .locals = 40, .frame_object = 48,
                  .owner = 70},
        .generator = {.code = 0, .name = 24, .qualname = 32, .handled = 40, .finalizer = 56,
                      .state = 67, .frame = 72},
        .code = {.argument_count = 52, .stack_size = 64, .first_line = 68, .free_count = 88,
                 .monitoring = 168, .extra = 184, .instructions = 192},
        .heap_type = {.size = 920, .name = 856, .slots = 864, .qualname = 872, .cached_keys = 880,
                      .module = 888},
        .string = {.ascii_data = 40, .compact_data = 56},  // PEP 623 removed wstr
        .function_type_params = 120,                       // PEP 695
        .tagged_instance_values = true,
        .tagged_integer_size = true,
    },
};
// clang-format on

}  // namespace

const Layout* layout_for(unsigned major, unsigned minor) {
  for (const Layout& layout : kLayouts) {
    if (major == 3 && layout.minor == minor) return &layout;
  }
  return nullptr;
}

std::string supported_versions() {
  return fmt::format("3.{} {} 3.{}", kLayouts.front().minor, kLayouts.size() == 2 ? "and" : "to",
                     kLayouts.back().minor);
}

}  // namespace unpin::python
