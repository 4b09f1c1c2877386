#pragma once

#include <map>
#include <string>
#include <vector>

#include "capture/dump/dump.h"
#include "capture/dump/dumped_process.h"

namespace unpin::dump {

/// The files on this machine that hold the code and constants which a dump leaves out.
struct Binaries {
  std::map<std::string, std::string> local_paths;  // by the process's name for the file
  std::vector<Error> gaps;

  /// A file is used only if it is the build that the process had. Fails if the interpreter's is
  /// not found, or if a file that the user named is not one of the process's.
  static Result<Binaries> find(const Dump& dump, const BinarySearch& search);
};

std::optional<FirstPage> first_page_of(const std::string& path);

/// Where a path of the process is on this machine.
std::string under_sysroot(const BinarySearch& search, std::string_view path);

}  // namespace unpin::dump
