#pragma once

#include "capture/host/block_uses.h"

namespace unpin::host {

/// The blocks that no Python object accounts for: by the stacks that allocated them where the
/// sampler knows those, and the remaining leaked ones by their class or size.
std::vector<NativeGroup> group_native_blocks(const Evidence& evidence, const BlockUses& uses);

}  // namespace unpin::host
