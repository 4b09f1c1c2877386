// Holds predicted bytes against a simulation that shares no code with the analysis.

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "analysis/queries/what_if.h"
#include "heap.h"

namespace unpin::testing {
namespace {

constexpr int kRoot = -1, kNoKey = -1;

struct Reference {
  int from, to;
  std::string label;
  int key = kNoKey;
  bool hidden = false;
};

struct World {
  std::vector<uint64_t> bytes;
  std::vector<Reference> references;
  std::set<int> native;
  std::set<int> alive;

  bool is_held(const Reference& reference) const {
    return (reference.from == kRoot || alive.contains(reference.from)) &&
           (reference.key == kNoKey || alive.contains(reference.key));
  }

  void count_references() {
    for (size_t before = 0; before != alive.size();) {
      before = alive.size();
      std::set<int> owned = native;
      for (const Reference& reference : references) {
        if (is_held(reference) && alive.contains(reference.to)) owned.insert(reference.to);
      }
      alive = owned;
    }
  }

  void collect() {
    for (size_t before = 0; before != alive.size();) {
      before = alive.size();
      std::set<int> reached = native;
      for (size_t pass = 0; pass < bytes.size(); ++pass) {
        for (const Reference& reference : references) {
          const bool from_outside =
              reference.from == kRoot || reference.hidden || reached.contains(reference.from);
          if (is_held(reference) && from_outside && alive.contains(reference.to))
            reached.insert(reference.to);
        }
      }
      alive = reached;
      count_references();
    }
  }

  World without(const std::vector<std::string>& labels) const {
    World cut = *this;
    std::erase_if(cut.references, [&](const Reference& reference) {
      return std::ranges::count(labels, reference.label) != 0;
    });
    cut.count_references();
    return cut;
  }

  World collected() const {
    World after = *this;
    after.collect();
    return after;
  }
};

std::string type_of(int node) { return "T" + std::to_string(node % 3); }

World random_world(std::mt19937& random) {
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  World world;
  const int size = 2 + below(24);
  for (int node = 0; node < size; ++node) {
    world.bytes.push_back(kMiB * below(2) * (1 + below(9)));
    world.alive.insert(node);
    if (below(25) == 0) world.native.insert(node);
  }
  for (int count = size + below(size); count > 0; --count) {
    const int from = below(size);
    const int to = below(size);
    const int form = below(20);
    if (form == 0) {
      world.references.push_back({kRoot, to, "__main__.G" + std::to_string(below(3))});
    } else if (form == 1) {
      world.references.push_back({kRoot, to, "__main__.WEAK[*]", from});
    } else {
      world.references.push_back(
          {from, to, type_of(from) + ".a" + std::to_string(below(3)), kNoKey, form == 2});
    }
  }
  world.count_references();
  std::erase_if(world.references,
                [&](const Reference& reference) { return !world.is_held(reference); });
  return world;
}

Heap heap_of(const World& world) {
  Heap heap;
  const NodeId weak = heap.global("WEAK", heap.dict());
  std::map<int, NodeId> nodes;
  for (const int node : world.alive) {
    nodes[node] = heap.object(type_of(node));
    if (world.bytes[node] != 0)
      heap.edge(nodes[node], LabelKind::Fixed, "data", heap.tensor(world.bytes[node]));
    if (world.native.contains(node)) heap.hold_natively(nodes[node]);
  }
  for (const Reference& reference : world.references) {
    const std::string name = reference.label.substr(reference.label.find('.') + 1);
    if (reference.key != kNoKey) {
      heap.insert_weakly(weak, nodes[reference.key], nodes[reference.to]);
    } else if (reference.from == kRoot) {
      heap.global(name, nodes[reference.to]);
    } else {
      heap.edge(nodes[reference.from], LabelKind::Attribute, name, nodes[reference.to],
                Flags<LabelFlag>().set(LabelFlag::Hidden, reference.hidden));
    }
  }
  return heap;
}

struct Freed {
  uint64_t at_once = 0;
  uint64_t after_collection = 0;  // that a collection would not have freed anyway
};

Freed simulate(const World& world, std::vector<std::string> labels) {
  std::ranges::replace(labels, std::string("__main__.WEAK"), std::string("__main__.WEAK[*]"));
  const World cut = world.without(labels);
  const World cut_and_collected = cut.collected();
  const World only_collected = world.collected();
  Freed freed;
  for (const int node : world.alive) {
    if (!cut.alive.contains(node)) {
      freed.at_once += world.bytes[node];
    } else if (!cut_and_collected.alive.contains(node) && only_collected.alive.contains(node)) {
      freed.after_collection += world.bytes[node];
    }
  }
  return freed;
}

TEST(CutProperty, AnyCutFreesWhatReferenceCountingWould) {
  int telling = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    const World world = random_world(random);
    if (world.references.empty()) continue;
    std::vector<std::string> labels;
    for (unsigned count = 1 + random() % 3; count > 0; --count)
      labels.push_back(world.references[random() % world.references.size()].label);
    const Freed expected = simulate(world, labels);
    Progress progress;
    const Result<WhatIfReport> predicted = what_if(heap_of(world).finish(), labels, progress);
    ASSERT_TRUE(predicted) << "seed " << seed << ": " << predicted.error().cause;
    ASSERT_EQ(predicted->frees_bytes, expected.at_once + expected.after_collection)
        << "seed " << seed;
    ASSERT_EQ(predicted->bytes_after_collection, expected.after_collection) << "seed " << seed;
    telling += int{expected.at_once != 0};
  }
  EXPECT_GT(telling, 1000);
}

TEST(CutProperty, EveryFixFreesWhatItSaysAndEveryKindIsWhatTheCollectorDoes) {
  int fixes = 0;
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    const World world = random_world(random);
    const Diagnosis found(heap_of(world), {.min_bytes = 1});
    uint64_t in_cycles = 0;
    uint64_t in_findings = 0;
    for (size_t index = 0; index < found.report.findings.size(); ++index) {
      const Finding& finding = found.report.findings[index];
      in_findings += finding.bytes;
      if (finding.kind == Kind::Cycle) in_cycles += finding.bytes;
      for (size_t fix = 0; fix < finding.fixes.size(); ++fix, ++fixes) {
        const Freed expected = simulate(world, found.labels(index, fix));
        ASSERT_EQ(finding.fixes[fix].frees_bytes, expected.at_once + expected.after_collection)
            << "seed " << seed;
        if (finding.rest != HolderGroup::Rest::Nothing) continue;
        ASSERT_GE(finding.fixes[fix].frees_bytes, finding.bytes) << "seed " << seed;
      }
    }
    uint64_t total = 0;
    uint64_t collectable = 0;
    const World collected = world.collected();
    for (const int node : world.alive) {
      total += world.bytes[node];
      if (!collected.alive.contains(node)) collectable += world.bytes[node];
    }
    ASSERT_EQ(in_findings, total) << "seed " << seed;
    ASSERT_EQ(in_cycles, collectable) << "seed " << seed;
  }
  EXPECT_GT(fixes, 3000);
}

}  // namespace
}  // namespace unpin::testing
