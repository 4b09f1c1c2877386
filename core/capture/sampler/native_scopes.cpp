#include "capture/sampler/native_scopes.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "capture/cpp/rtti.h"
#include "capture/sampler/table_format.h"
#include "capture/target/function_names.h"
#include "capture/target/libraries.h"
#include "capture/target/loaded_image.h"

namespace unpin::sampler {
namespace {

/// Whether it is the interpreter, an allocator, the loader, or the runtime of C or C++.
bool is_runtime_library(Memory& memory, const LoadedLibrary& library) {
  constexpr auto kSymbols =
      std::to_array<std::string_view>({"Py_Initialize", "malloc", "_r_debug"});
  // An extension may link these statically and export their symbols, so only the name tells.
  constexpr auto kNames = std::to_array<std::string_view>(
      {"libstdc++", "libc++", "libc++abi", "libgcc_s", "libm", "libpthread", "libdl"});
  const std::string_view name = file_name(library.path);
  // auditwheel and older releases of glibc add a hash or a version after a hyphen.
  if (std::ranges::count(kNames, name.substr(0, name.find_first_of(".-"))) != 0) return true;
  const std::optional<LoadedImage> image = LoadedImage::at(memory, library.range.start);
  return image && std::ranges::any_of(kSymbols, [&](std::string_view symbol) {
           return image->find_symbol(symbol) != Address::Null;
         });
}

bool is_sampler(const LoadedLibrary& library) {
  const std::string_view name = file_name(library.path);
  return name.starts_with(kLibraryName) || name.starts_with(kOperatorsLibraryName);
}

void add_scopes_in(const LoadedLibrary& library, std::span<const Address> return_addresses,
                   python::Walker& walker, NativeScopes& scopes) {
  // A call that never returns may be its function's last instruction.
  std::vector<Address> calls;
  for (const Address address : return_addresses) calls.push_back(Address{raw(address) - 1});
  const std::vector<std::string> names =
      function_names(walker.memory(), library.range.start, calls);
  Scope scope{
      .file = walker.builder().string(library.path),
      .origin = is_runtime_library(walker.memory(), library) ? Origin::Standard : Origin::Library};
  absl::flat_hash_map<std::string_view, ScopeId> by_name;
  for (size_t index = 0; index < names.size(); ++index) {
    const std::string& name = names[index];
    const auto [known, is_new] = by_name.try_emplace(name);
    if (is_new) {
      scope.name = walker.builder().string(name.starts_with("_Z") ? cpp::demangle(name) : name);
      known->second = walker.draft().scopes.add(scope);
    }
    scopes[return_addresses[index]] = known->second;
  }
}

}  // namespace

NativeScopes scopes_of_calls(std::vector<Address> return_addresses, python::Walker& walker) {
  std::ranges::sort(return_addresses);
  return_addresses.erase(std::ranges::unique(return_addresses).begin(), return_addresses.end());
  NativeScopes scopes;
  const ScopeId generated = walker.draft().scopes.add({.origin = Origin::Standard});
  for (const Address address : return_addresses) scopes[address] = generated;
  for (const LoadedLibrary& library : find_libraries(walker.memory())) {
    const auto first = std::ranges::lower_bound(return_addresses, library.range.start);
    const std::span<const Address> inside(
        first, std::lower_bound(first, return_addresses.end(), library.range.end));
    if (is_sampler(library)) {
      for (const Address address : inside) scopes.erase(address);
    } else if (!inside.empty()) {
      add_scopes_in(library, inside, walker, scopes);
    }
  }
  return scopes;
}

}  // namespace unpin::sampler
