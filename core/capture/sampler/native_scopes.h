#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "capture/python/walker.h"

namespace unpin::sampler {

using NativeScopes = absl::flat_hash_map<Address, ScopeId>;

/// Adds a scope for the function that each of these return addresses is in. Those in the sampler
/// itself are left out.
NativeScopes scopes_of_calls(std::vector<Address> return_addresses, python::Walker& walker);

}  // namespace unpin::sampler
