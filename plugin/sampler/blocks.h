#pragma once

namespace unpin::sampler {

/// Whether this thread has asked the sampler's malloc family for a small block.
bool has_thread_allocated();

}  // namespace unpin::sampler
