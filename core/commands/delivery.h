#pragma once

#include "analysis/leaks.h"
#include "base/file.h"
#include "commands/verbs.h"
#include "formats/text_page.h"

// What most verbs begin and end with.
namespace unpin {

Result<Snapshot> open_source(const Request& request, Host& host);

inline LeakOptions leak_options(const Request& request) {
  return {.min_bytes = request.min_bytes.value_or(LeakOptions().min_bytes), .all = request.all};
}

/// Refuses an --output that cannot be written, before work that could not be done again.
Result<> check_output(const Request& request);

/// Refuses an --output that is the file being read.
Result<> check_output_spares(const Request& request, const std::string& source);

template <typename Report>
Result<ExitStatus> deliver(const Snapshot& snapshot, const Report& report, const Request& request,
                           Host& host, ExitStatus status = ExitStatus::Done) {
  const Colour colour{request.output.empty() && host.shows_colour()};
  const std::string text =
      request.json ? to_json(snapshot, report) : to_text(snapshot, report, colour);
  if (!request.output.empty())
    return write_atomically(request.output, text).map([&] { return status; });
  host.print(text);
  return status;
}

}  // namespace unpin
