#include "analysis/diagnosis/taken_counts.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace unpin {
namespace {

/// Whether the frame only passes a call or an object on: the interpreter's, or ctypes's.
bool is_go_between(const Snapshot& snapshot, const StackFrame& frame) {
  if (frame.scope == ScopeId::None) return true;
  const Scope& scope = snapshot.scopes[frame.scope];
  const std::string_view file = snapshot.strings[scope.file], name = file_name(file);
  return scope.origin == Origin::Standard || file.find("/lib-dynload/") != std::string_view::npos ||
         name.substr(0, name.find_first_of(".-")) == "libffi";
}

/// The installed package that a library is part of, or else its folder.
std::string_view home_of_library(std::string_view file) {
  return package_of_file(file).empty() ? file.substr(0, file.rfind('/')) : package_of_file(file);
}

/// An extension owns what it gets from the interpreter or from another package, as with
/// PyObject_GetAttr or PyArray_New. So the library to blame is the last one that the called
/// function reaches by direct calls within its own package. Empty if no extension is on the stack.
std::string_view owning_library(const Snapshot& snapshot, StackId stack) {
  std::vector<StackFrame> frames;
  for (; stack != StackId::None && snapshot.stacks[stack].instruction != Address::Null;
       stack = snapshot.stacks[stack].caller)
    frames.push_back(snapshot.stacks[stack]);
  while (!frames.empty() && is_go_between(snapshot, frames.back())) frames.pop_back();
  std::string_view library;
  for (; !frames.empty() && !is_go_between(snapshot, frames.back()); frames.pop_back()) {
    const std::string_view file = snapshot.strings[snapshot.scopes[frames.back().scope].file];
    if (!library.empty() && home_of_library(file) != home_of_library(library)) break;
    library = file;
  }
  return library;
}

void name_origin(const Snapshot& snapshot, StackId stack, Finding& finding) {
  finding.origin = origin_of_stack(snapshot, stack);
  const std::string_view owner = owning_library(snapshot, stack);
  if (!finding.origin || owner.empty() || file_name(owner) == finding.origin->library) return;
  NativeOrigin& origin = *finding.origin;
  finding.evidence.push_back(fmt::format("The object was made in {}, which {} had called.",
                                         origin.library, file_name(owner)));
  origin.library = file_name(owner);
  origin.function = std::ranges::find(origin.frames, owner, &NativeOrigin::Frame::file)->function;
}

struct TakingCall {
  StackId stack = StackId::None;
  std::vector<Location> calls;
  uint64_t objects = 0;
};

/// One for each Python line, with the commonest of its stacks, and the line with most objects
/// first.
std::vector<TakingCall> taking_calls(const Snapshot& snapshot, std::span<const NodeId> nodes,
                                     NodeId sample) {
  std::map<StackId, uint64_t> own, hidden;
  for (const LostCount& lost : snapshot.lost_counts) {
    if (std::ranges::binary_search(nodes, lost.node)) {
      ++own[lost.stack];
    } else if (!snapshot.has(lost.node, NodeFlag::Lost) &&
               snapshot.class_of[lost.node] == snapshot.class_of[sample]) {
      ++hidden[lost.stack];
    }
  }
  // A stale pointer keeps an object out of its finding, and the watched step may have had only one.
  const std::map<StackId, uint64_t>& objects = own.empty() ? hidden : own;
  std::vector<TakingCall> by_stack, by_line;
  for (const auto& [stack, count] : objects)
    by_stack.push_back({stack, calls_on_stack(snapshot, stack), count});
  std::ranges::stable_sort(by_stack, std::greater(), &TakingCall::objects);
  for (TakingCall& call : by_stack) {
    if (call.calls.empty()) continue;
    const auto same = std::ranges::find(
        by_line, call.calls.front(), [](const TakingCall& known) { return known.calls.front(); });
    if (same == by_line.end()) {
      by_line.push_back(std::move(call));
    } else {
      same->objects += call.objects;
    }
  }
  std::ranges::stable_sort(by_line, std::greater(), &TakingCall::objects);
  return by_line;
}

std::string place_of_call(const TakingCall& call) {
  return fmt::format("line {} of {}", call.calls.front().line, file_name(call.calls.front().file));
}

}  // namespace

void name_taking_call(const Snapshot& snapshot, std::span<const NodeId> nodes, Finding& finding) {
  if (snapshot.lost_counts.empty() || finding.fixes.empty() || finding.traces.empty()) return;
  const std::vector<TakingCall> calls = taking_calls(snapshot, nodes, finding.traces.front().start);
  if (calls.empty()) return;
  finding.fixes.front().calls = calls[0].calls;
  finding.evidence.push_back(fmt::format(
      "In a watched step, {} ran native code that took the count and did not release it.",
      place_of_call(calls[0])));
  if (calls.size() > 1) {
    finding.evidence.push_back(fmt::format("So did {}.", place_of_call(calls[1])));
    const Location& second = calls[1].calls.front();
    if (std::ranges::count(calls[0].calls, second) == 0)
      finding.fixes.front().calls.push_back(second);
  }
  name_origin(snapshot, calls[0].stack, finding);
}

std::string_view package_of_origin(const NativeOrigin& origin) {
  const auto frame = std::ranges::find(origin.frames, origin.library,
                                       [](const auto& each) { return file_name(each.file); });
  return frame == origin.frames.end() ? "" : package_of_file(frame->file);
}

}  // namespace unpin
