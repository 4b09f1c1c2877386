// Prints, as JSON, what the sampler has recorded in the process with the given id.

#include <fmt/format.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "capture/python/origins.h"
#include "capture/python/readers.h"
#include "capture/python/roots.h"
#include "capture/python/tracked.h"
#include "capture/sampler/samples.h"
#include "capture/target/local_process.h"

namespace {

using namespace unpin;
using nlohmann::json;

template <typename T>
T checked(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().cause);
  return std::move(*result);
}

void walk(python::Walker& walker, Progress& progress) {
  python::add_container_rules(walker.heap());
  python::add_callable_rules(walker.heap());
  python::add_other_builtin_rules(walker.heap());
  python::add_tracked_objects(walker, progress);
  for (const auto& [address, type, detail] : python::find_roots(walker.heap()).roots)
    walker.add_root(address, type, detail);
  walker.read_all(progress);
}

/// Innermost first.
json frames_of(const Snapshot& snapshot, StackId stack) {
  json frames = json::array();
  for (; stack != StackId::None; stack = snapshot.stacks[stack].caller) {
    const StackFrame& frame = snapshot.stacks[stack];
    const Scope scope = frame.scope == ScopeId::None ? Scope{} : snapshot.scopes[frame.scope];
    frames.push_back({{"function", snapshot.strings[scope.name]},
                      {"file", snapshot.strings[scope.file]},
                      {"line", frame.line},
                      {"native", frame.instruction != Address::Null},
                      {"standard", scope.origin == Origin::Standard}});
  }
  return frames;
}

json describe(uint64_t pid) {
  Progress progress;
  const auto target = checked(LocalProcess::open(pid, LocalProcess::StoppedBy::Us));
  const auto pause = checked(target->pause(progress));
  Memory memory(*target, checked(target->mappings()));
  const python::Interpreter python = checked(python::Interpreter::find(memory, pid));
  SnapshotBuilder builder;
  python::Walker walker(memory, python, builder);
  walk(walker, progress);
  const auto began = std::chrono::steady_clock::now();
  const auto samples = sampler::read_samples(walker);
  const std::chrono::duration<double> reading = std::chrono::steady_clock::now() - began;
  python::assign_origins(walker);

  json report = {{"samples", samples ? json::array() : json()},
                 {"own_memory", json::array()},
                 {"seconds", reading.count()},
                 {"warnings", builder.draft().process.warnings}};
  for (const AddressRange& range : sampler::own_memory(memory))
    report["own_memory"].push_back({raw(range.start), raw(range.end)});
  constexpr auto kKinds = std::to_array({"malloc", "mapping", "object"});
  for (const auto& block : samples.value_or(std::vector<malloc::SampledBlock>())) {
    report["samples"].push_back({{"start", raw(block.start)},
                                 {"size", block.size},
                                 {"weight", block.weight},
                                 {"kind", kKinds.at(static_cast<size_t>(block.kind))},
                                 {"frames", frames_of(builder.draft(), block.stack)}});
  }
  return report;
}

}  // namespace

int main(int argc, char** argv) try {
  fmt::print("{}\n", describe(std::stoull(argc == 2 ? argv[1] : "")).dump());
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
