#pragma once

#include <string>
#include <vector>

#include "analysis/retention/retention_graph.h"
#include "snapshot/host_state.h"

namespace unpin {

/// What has some of a line's bytes.
struct HostHolder {
  std::string line;
  std::string label;
  uint64_t bytes = 0;
  uint64_t count = 0;  // of blocks, mappings, buffers, entries or threads; 0 if that says nothing
};

/// The host memory of one process or of several, without their snapshots.
struct HostSummary {
  /// A HostPart with its names spelt out.
  struct Part {
    HostUse use = HostUse::Anonymous;
    Allocator allocator = Allocator::Glibc;
    bool is_copied = false;
    std::string name;
    std::string cpp_namespace;
    uint64_t count = 0;
    uint64_t bytes = 0;
    uint64_t bytes_in_buffers = 0;
  };

  HostTotals totals;
  std::vector<Part> parts;
  std::vector<HostHolder> holders;  // that only the heap tells: of buffers, objects and stacks
  uint64_t dead_buffer_bytes = 0;   // in cycles, or behind a leaked count
  uint64_t foreign_bytes = 0;       // of processes that run no Python; a part of the total
  bool trains = false;              // it has an optimizer
  bool is_proportional = false;     // so each page is divided among the processes that map it

  /// The bytes that are not copies of a parent's, and have one of these uses.
  uint64_t bytes_of(std::initializer_list<HostUse> uses) const;
  /// Adds another process.
  void add(HostSummary other);
};

/// Only the figures, which need no snapshot.
HostSummary summarise_host(const HostState& host);

/// With names and holders. The snapshot must have a HostState.
HostSummary summarise_host(RetentionGraph& retention, bool is_proportional);

}  // namespace unpin
