#pragma once

#include "commands/verbs/verbs.h"

namespace unpin {

/// For help: "html, md, ... or pdf".
std::string export_formats();

Result<ExitStatus> run_export(const Request& request, Host& host);

}  // namespace unpin
