#include "analysis/fixes/advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "analysis/diagnosis/libraries/library.h"
#include "analysis/fixes/edits.h"
#include "analysis/fixes/wording.h"

namespace unpin {
namespace {

using Sentences = std::vector<std::string>;

/// Whether the edit keeps what is stored, and only makes it hold less.
bool shrinks_entries(EditKind kind) {
  return kind == EditKind::CopyView || kind == EditKind::Detach || kind == EditKind::DropTraceback;
}

Remedy remedy_for(const Edit& edit, const EdgeInFix& at) {
  std::optional<Remedy> remedy = libraries::ask(&Library::remedy, edit, at);
  if (!remedy) remedy = {edit.kind, advice::sentence_for(edit, at)};
  if (removes_entries(edit.kind)) remedy->sentence += advice::caveats_on_entries(at);
  if (shrinks_entries(remedy->kind)) remedy->sentence += advice::growth_that_remains(edit, at);
  return std::move(*remedy);
}

void add_edits(const Snapshot& snapshot, const Finding& finding, Fix& fix, Sentences& sentences) {
  const std::optional<JointRemedy> joint =
      libraries::ask(&Library::joint_remedy, snapshot, finding, fix);
  if (joint) {
    sentences.push_back(joint->sentence);
  } else if (fix.edges.size() > 1) {
    sentences.push_back(fix.edges.size() == 2
                            ? "It takes both changes."
                            : fmt::format("It takes all {} changes.", fix.edges.size()));
  }
  for (FixEdge& edge : fix.edges) {
    const EdgeInFix at = edge_in_fix(snapshot, finding, fix, edge);
    edge.edit = edit_for(at);
    if (const auto index = &edge - fix.edges.data(); joint && !joint->nouns[index].empty()) {
      edge.edit.kind = EditKind::CallLibrary;
      edge.edit.reference = joint->nouns[index];
      edge.source.sites.clear();  // they are the library's, and no line to change
      continue;
    }
    Remedy remedy = remedy_for(edge.edit, at);
    edge.edit.kind = remedy.kind;
    if (std::ranges::find(sentences, remedy.sentence) == sentences.end())
      sentences.push_back(std::move(remedy.sentence));
  }
}

void add_effects(const Snapshot& snapshot, const Finding& finding, const Fix& fix,
                 Sentences& sentences) {
  if (finding.bytes != 0 && fix.frees_bytes > finding.bytes + finding.bytes / 20) {
    sentences.emplace_back(
        "That frees more than this finding, since the same references hold other buffers.");
  }
  if (finding.rest != HolderGroup::Rest::Nothing) {
    const bool is_lost =
        !finding.traces.empty() && snapshot.has(finding.traces.back().start, NodeFlag::Lost);
    sentences.push_back(fmt::format(
        "That alone will not free all of it: {}.",
        is_lost ? "native code took a reference and never released it" : "it has another holder"));
  }
  if (fix.needs_collection)
    sentences.emplace_back("Some of it is then left in a cycle, until gc.collect() runs.");
}

}  // namespace

void advise(const Snapshot& snapshot, Finding& finding) {
  if (finding.is_native()) {
    finding.fixes.front().advice = advice::free_blocks(snapshot, finding);
    return;
  }
  for (Fix& fix : finding.fixes) {
    if (finding.kind == Kind::Refcount) {
      fix.advice = advice::release_count(snapshot, finding);
      continue;
    }
    Sentences sentences;
    if (&fix == &finding.fixes.front()) {
      if (std::string cause = advice::root_cause(snapshot, finding); !cause.empty())
        sentences.push_back(std::move(cause));
    }
    add_edits(snapshot, finding, fix, sentences);
    add_effects(snapshot, finding, fix, sentences);
    fix.advice = fmt::format("{}", fmt::join(sentences, " "));
  }
}

}  // namespace unpin
