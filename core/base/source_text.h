#pragma once

#include <string>

namespace unpin {

/// A Python file's bytes as the interpreter reads them: in UTF-8, with "\n" for every line ending.
/// Bytes that are not of the encoding that it declares are left as they are.
std::string decode_python_source(std::string bytes);

}  // namespace unpin
