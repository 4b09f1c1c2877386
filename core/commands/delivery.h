#pragma once

#include "analysis/diagnosis/leaks.h"
#include "base/file.h"
#include "capture/capture.h"
#include "commands/verbs/verbs.h"
#include "report/text/text_page.h"

// What most verbs begin and end with.
namespace unpin {

/// The Python processes under a local target.
uint64_t count_python_children(const Target& target);
/// A snapshot that also has that number.
Result<Snapshot> capture_and_count_children(Target& target, Progress& progress,
                                            const CaptureOptions& options = {});

/// The snapshot of `step --peak`, while the program stands there or after its end; else null.
const Snapshot* peak_in_debugger(Host& host);

Result<Snapshot> open_source(const Request& request, Host& host);

inline LeakOptions leak_options(const Request& request) {
  return {.min_bytes = request.min_bytes.value_or(LeakOptions().min_bytes), .all = request.all};
}

/// Whether steps are intervals of the clock.
inline bool is_timed(const Request& request) { return request.every && request.at.empty(); }

inline uint64_t limit_of(const Request& request, uint64_t usual) {
  return request.limit.value_or(request.all ? UINT64_MAX : usual);
}

/// The findings, held against the request's suppressions.
LeakReport reviewed_leaks(const Snapshot& snapshot, const Request& request, Host& host);

/// Holds a report against the request's suppressions.
void review(LeakReport& report, const Request& request);

/// Gives the fixes their safe edits, if the request has a use for them.
void add_patches(const Snapshot& snapshot, std::span<Finding> findings, const Request& request,
                 Progress& progress);

inline ExitStatus status_of(const LeakReport& report, const Request& request) {
  return request.check && report.has_leak() ? ExitStatus::LeakFound : ExitStatus::Done;
}

/// Tells the user that --output was written.
ExitStatus confirm(const Snapshot& snapshot, const Request& request, Host& host, uint64_t bytes,
                   std::string_view contents);

/// Refuses an --output that cannot be written, before work that could not be done again.
Result<> check_output(const Request& request);

/// Refuses an --output that is the file being read.
Result<> check_output_spares(const Request& request, const std::string& source);

inline Colour colour_for(const Request& request, const Host& host) {
  return Colour{request.output.empty() && host.shows_colour()};
}

/// To --output, or else to the host.
inline Result<ExitStatus> deliver(const std::string& text, const Request& request, Host& host,
                                  ExitStatus status = ExitStatus::Done) {
  if (!request.output.empty())
    return write_atomically(request.output, text).map([&] { return status; });
  host.print(text);
  return status;
}

template <typename Report>
Result<ExitStatus> deliver(const Snapshot& snapshot, const Report& report, const Request& request,
                           Host& host, ExitStatus status = ExitStatus::Done) {
  return deliver(request.json
                     ? to_json(snapshot, report)
                     : to_text(snapshot, report, {colour_for(request, host), host.editor_aids}),
                 request, host, status);
}

}  // namespace unpin
