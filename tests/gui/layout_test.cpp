// Diagrams and treemaps, with no window.
#include <gmock/gmock.h>

#include <random>

#include "heap.h"
#include "layout/diagram.h"
#include "layout/treemap.h"
#include "report/text/markdown_report.h"

namespace unpin::gui {
namespace {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::Field;
using ::testing::HasSubstr;
using testing::Heap;
using testing::kMiB;

/// The diagram of a heap's first finding.
struct Drawn {
  explicit Drawn(const Heap& heap) : diagnosis(heap), retention(diagnosis.snapshot, progress) {
    redraw();
  }

  void redraw() { diagram = make_diagram(retention, diagnosis.first(), unfolding); }

  /// False if nothing is folded.
  bool unfold() {
    const auto box =
        std::ranges::find_if(diagram.boxes, [](const Box& box) { return box.fold.has_value(); });
    if (box == diagram.boxes.end()) return false;
    ++unfolding.times[*box->fold];
    redraw();
    return true;
  }

  testing::Diagnosis diagnosis;
  Progress progress;
  RetentionGraph retention;
  Unfolding unfolding;
  Diagram diagram;
};

auto titled(const std::string& title) { return Field(&Box::title, title); }

TEST(Diagram, EachSortOfObjectHasItsOwnLook) {
  Heap heap;
  NodeId last = heap.global("A", heap.object("FuncGraph"));
  last = heap.set(last, "b", heap.builtin("OrderedDict", Shape::Dict));
  last = heap.insert(last, heap.text("c"), heap.function("f"));
  last = heap.capture(last, "d", heap.builtin("traceback", Shape::Traceback));
  last = heap.set(last, "e", heap.builtin("MulBackward0", Shape::Native));
  last = heap.set(heap.set(last, "f", heap.object("Thing")), "g", heap.list());
  heap.append(last, heap.tensor(2 * kMiB));
  const Drawn drawn(heap);
  std::vector<Look> looks(drawn.diagram.boxes.size());
  std::ranges::transform(drawn.diagram.boxes, looks.begin(), &Box::look);
  using enum Look;
  EXPECT_THAT(looks, ElementsAre(Module, Graph, OrderedDict, Closure, Frame, Native, Object,
                                 Container, Tensor));
}

TEST(Diagram, ARingFoldsIntoOneBoxAndUnfoldsIntoACycle) {
  Heap heap;
  const NodeId first = heap.object("Link");
  NodeId last = first;
  for (int index = 1; index < 20; ++index) last = heap.set(last, "next", heap.object("Link"));
  heap.set(heap.set(last, "next", first), "value", heap.tensor(2 * kMiB));
  Drawn drawn(heap);
  EXPECT_THAT(drawn.diagram.boxes,
              ElementsAre(titled("Link × 20"), titled("Tensor float32[524288]")));
  while (drawn.unfold()) {
  }
  EXPECT_THAT(drawn.diagram.boxes, Contains(Field(&Box::cycle, 0)).Times(20));
  EXPECT_THAT(drawn.diagram.arrows, Contains(Field(&Arrow::in_cycle, true)).Times(20));
}

TEST(Diagram, TheMiddleOfAMixedWayUnfoldsToEveryObject) {
  Heap heap;
  NodeId last = heap.global("HEAD", heap.object("Step0"));
  for (int index = 1; index < 40; ++index)
    last =
        heap.set(last, "to" + std::to_string(index), heap.object("Step" + std::to_string(index)));
  heap.set(last, "data", heap.tensor(2 * kMiB));
  Drawn drawn(heap);
  const auto omitted = std::ranges::find(drawn.diagram.boxes, Look::Omitted, &Box::look);
  ASSERT_NE(omitted, drawn.diagram.boxes.end());
  EXPECT_EQ(std::stoul(omitted->title) + drawn.diagram.boxes.size() - 1, 42U);
  while (drawn.unfold()) {
  }
  EXPECT_EQ(drawn.diagram.boxes.size(), 42U);
  EXPECT_EQ(drawn.diagram.arrows.size(), 41U);
}

TEST(Diagram, AWeakKeyedValueShowsItsKey) {
  Heap heap;
  const NodeId key = heap.object("Layer");
  const NodeId plans = heap.global("PLANS", heap.dict());
  heap.set(heap.insert_weakly(plans, key, heap.object("Plan")), "owner", key);
  heap.set(key, "weight", heap.tensor(2 * kMiB));
  const Drawn drawn(heap);
  EXPECT_THAT(drawn.diagram.arrows, Contains(Field(&Arrow::strength, Strength::WhileKeyLives)));
  EXPECT_THAT(drawn.diagram.arrows, Contains(Field(&Arrow::label, "its key (weak)")));
}

TEST(Diagram, ManyHoldersFoldAndNeverOutgrowTheLayout) {
  Heap heap;
  const NodeId shared = heap.global("SHARED", heap.tensor(2 * kMiB));
  const NodeId users = heap.global("USERS", heap.list());
  for (int index = 0; index < 1000; ++index)
    heap.set(heap.append(users, heap.object("User")), "table", shared);
  for (int index = 0; index < 20; ++index)
    heap.set(heap.append(users, heap.object("Odd" + std::to_string(index))), "table", shared);
  Drawn drawn(heap);
  drawn.unfolding.holders_of.push_back(shared);
  drawn.redraw();
  EXPECT_THAT(drawn.diagram.boxes, Contains(titled("User × 999")));
  EXPECT_THAT(drawn.diagram.boxes, Contains(Field(&Box::title, HasSubstr("more holders"))));
  for (int click = 0; click < 100; ++click) drawn.unfold();
  EXPECT_TRUE(drawn.diagram.is_full);
  EXPECT_LT(drawn.diagram.boxes.size(), 210U);
}

TEST(Treemap, TilesFillTheAreaInProportionWithoutOverlap) {
  std::mt19937 random(1);
  const QRectF area(10, 20, 800, 300);
  for (size_t count = 1; count < 60; ++count) {
    std::vector<uint64_t> weights(count);
    double total = 0;
    for (uint64_t& weight : weights) total += weight = uint64_t{1} << (random() % 20);
    std::ranges::sort(weights, std::greater());
    weights.push_back(0);
    const std::vector<QRectF> tiles = squarify(weights, area);
    for (size_t one = 0; one <= count; ++one) {
      EXPECT_NEAR(tiles[one].width() * tiles[one].height(), 240000 * weights[one] / total, 0.01);
      EXPECT_TRUE(one == count || area.adjusted(-0.01, -0.01, 0.01, 0.01).contains(tiles[one]));
      for (size_t other = 0; other < one; ++other) {
        const QRectF both = tiles[one] & tiles[other];
        EXPECT_LT(both.width() * both.height(), 0.001);
      }
    }
  }
}

TEST(Markdown, NamesCannotEndTheirCodeOrActAsMarkup) {
  Heap heap;
  heap.global("```<img>", heap.tensor(2 * kMiB));
  const testing::Diagnosis diagnosis(heap);
  const std::string text = to_markdown(diagnosis.snapshot, diagnosis.first());
  EXPECT_THAT(text, HasSubstr("\n````text\n"));
  EXPECT_THAT(text, HasSubstr("```` __main__.```<img> ````"));
  EXPECT_THAT(text, HasSubstr(R"(\_\_main\_\_.\`\`\`\<img\>)"));
}

}  // namespace
}  // namespace unpin::gui
