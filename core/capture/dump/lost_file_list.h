#pragma once

#include "capture/dump/dump.h"
#include "capture/dump/dumped_process.h"

namespace unpin::dump {

/// gcore writes its list of files last, so a core that is cut short has none. This makes one from
/// the ELF headers in its memory, and names each by the file of the same build: one that the user
/// gave, or one whose path the process had in its heap.
void rebuild_file_list(Dump& dump, const BinarySearch& search);

}  // namespace unpin::dump
