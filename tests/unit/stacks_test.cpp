#include <gmock/gmock.h>
#include <xxhash.h>

#include <cstring>

#include "snapshot/builder.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

using ::testing::ElementsAre;

/// Two threads that both run main() and train(), in the order of nodes that a capture gives them.
/// The second is also in a frame whose code is unreadable, and in step(). A frame object is last.
Snapshot two_threads() {
  SnapshotBuilder builder;
  Snapshot& draft = builder.draft();
  const ClassId thread = draft.classes.add({.shape = Shape::Thread});
  const ClassId frame = draft.classes.add({.shape = Shape::Frame});
  const auto scope = [&](const char* name) {
    return draft.scopes.add({.name = builder.string(name)});
  };
  const ScopeId main = scope("main"), train = scope("train"), step = scope("step");
  for (const auto& scopes : {std::vector{main, train}, {main, train, ScopeId::None, step}}) {
    draft.flags[builder.add_node({}, thread, 0)].set(NodeFlag::Root);
    StackId stack = StackId::None;
    for (const ScopeId each : scopes) {
      const NodeId node = builder.add_node({}, frame, 0);
      draft.flags[node].set(NodeFlag::Root);
      draft.detail[node] = raw(each);
      stack = builder.stack({.caller = stack, .scope = each, .line = 7});
      builder.add_running_frame(node, stack);
    }
  }
  draft.detail[builder.add_node({}, frame, 1)] = raw(step);
  draft.sites.push_back({.scope = step, .line = 8, .column = 5});
  return std::move(builder).finish();
}

/// For each node, the names of the scopes on its stack.
std::vector<std::string> stacks_by_node(const Snapshot& snapshot) {
  std::vector<std::string> stacks;
  for (const NodeId node : snapshot.nodes()) {
    std::string& names = stacks.emplace_back();
    for (const ScopeId scope : snapshot.scopes_on_stack(node))
      names.append(names.empty() ? "" : " ").append(snapshot.strings[snapshot.scopes[scope].name]);
  }
  return stacks;
}

/// Writes the snapshot and reads it back. The `hidden` sections get names that no reader knows.
Result<Snapshot> through_a_file(const Snapshot& snapshot,
                                const std::vector<std::string>& hidden = {}) {
  Progress progress;
  std::string file = encode_snapshot(snapshot, progress);
  for (const std::string& name : hidden) file[file.find(name)] = '?';
  const uint64_t checksum = XXH3_64bits(file.data(), file.size() - 8);
  std::memcpy(&file[file.size() - 8], &checksum, sizeof checksum);
  return decode_snapshot(file, "x", progress);
}

TEST(Stacks, ARunningFrameHasItsOwnScopeAndThenItsCallers) {
  EXPECT_THAT(stacks_by_node(two_threads()),
              ElementsAre("", "main", "train main", "", "main", "train main", "train main",
                          "step train main", ""));
}

TEST(Stacks, OnlyEqualStacksShareAnId) {
  SnapshotBuilder builder;
  const StackId outer = builder.stack({.line = 1});
  EXPECT_EQ(builder.stack({.line = 1}), outer);
  builder.stack({.line = 2});
  builder.stack({.caller = outer, .line = 1});
  builder.stack({.scope = ScopeId{0}, .line = 1});
  builder.stack({.line = 1, .instruction = Address{0x1000}});
  EXPECT_EQ(builder.draft().stacks.size(), 5);
}

TEST(Stacks, SurviveAFileAndSoDoColumns) {
  Snapshot original = two_threads();
  original.stacks[StackId{1}].instruction = Address{0x1234};
  const Result<Snapshot> copy = through_a_file(original);
  ASSERT_TRUE(copy);
  EXPECT_EQ(stacks_by_node(*copy), stacks_by_node(original));
  EXPECT_EQ(copy->stacks[StackId{1}].line, 7);
  EXPECT_EQ(copy->stacks[StackId{1}].instruction, Address{0x1234});
  EXPECT_EQ(copy->sites.at(0).column, 5);
}

TEST(Stacks, AreDerivedFromTheOrderOfNodesInAnOlderFile) {
  const Result<Snapshot> copy = through_a_file(two_threads(), {"stacks", "running_frames"});
  ASSERT_TRUE(copy);
  EXPECT_EQ(stacks_by_node(*copy), stacks_by_node(two_threads()));
  EXPECT_EQ(copy->stacks.size(), 4);
  EXPECT_EQ(copy->stacks[StackId{0}].line, 0);
}

TEST(Stacks, OneSectionWithoutTheOtherIsDamage) {
  for (const std::string name : {"stacks", "running_frames"}) {
    EXPECT_EQ(through_a_file(two_threads(), {name}).error().cause,
              "x is damaged: its section '" + name + "' cannot be read.");
  }
}

TEST(Stacks, LoopsAndIdsOutOfRangeAreRefused) {
  const std::vector<void (*)(Snapshot&)> damages{
      [](Snapshot& s) { s.stacks[StackId{1}].caller = StackId{1}; },
      [](Snapshot& s) { s.stacks[StackId{0}].caller = StackId{1}; },
      [](Snapshot& s) { s.stacks[StackId{0}].scope = ScopeId{s.scopes.size()}; },
      [](Snapshot& s) { s.running_frames[0].stack = StackId{s.stacks.size()}; },
      [](Snapshot& s) { s.running_frames[0].stack = StackId::None; },
      [](Snapshot& s) { s.running_frames[0].node = NodeId{0}; },
      [](Snapshot& s) { s.running_frames[0].node = s.running_frames[1].node; },
      [](Snapshot& s) { s.running_frames.back().node = NodeId{s.node_count()}; },
  };
  for (const auto damage : damages) {
    Snapshot snapshot = two_threads();
    damage(snapshot);
    const Result<Snapshot> copy = through_a_file(snapshot);
    ASSERT_FALSE(copy);
    EXPECT_EQ(copy.error().cause, "x is damaged: its stacks are inconsistent.");
  }
}

}  // namespace
}  // namespace unpin
