#pragma once

#include <CLI/CLI.hpp>

#include "commands/verbs/verbs.h"

namespace unpin {

/// Declares the options that `verb` takes. Parsing then fills `request`.
void add_options(const Verb& verb, CLI::App& app, Request& request);

}  // namespace unpin
