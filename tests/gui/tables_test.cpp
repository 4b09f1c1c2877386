// The table of tensors, the treemap and the search.
#include <QHeaderView>

#include "base/text.h"
#include "viewer.h"

namespace unpin::gui {
namespace {

constexpr int kDevice = raw(TensorColumn::Device), kOwner = raw(TensorColumn::Owner);

class Tensors : public Viewer {
 protected:
  Tensors() {
    Heap heap = two_leaks();
    const NodeId history = heap.global("HISTORY", heap.list());
    for (uint64_t size = 1; size <= 11; ++size) heap.append(history, heap.tensor(size << 10U));
    open(heap);
    press(Qt::Key_2, Qt::ControlModifier);
  }

  void filter(const QString& words) {
    find<QLineEdit>("filter")->setText(words);
    settle();
  }

  void click_header(int column) {
    const QHeaderView* header = find<QTableView>("tensors")->horizontalHeader();
    QTest::mouseClick(header->viewport(), Qt::LeftButton, {},
                      {header->sectionViewportPosition(column) + 20, 5});
    settle();
  }

  TreemapView& treemap() const { return *find<TreemapView>("treemap"); }

  QRectF tile(const QString& name) const {
    for (const TreemapView::Tile& tile : treemap().tiles()) {
      if (tile.name.contains(name)) return tile.rect;
    }
    throw std::runtime_error("no tile " + name.toStdString());
  }
};

TEST_F(Tensors, AreListedLargestFirstAndSortByAnyColumn) {
  EXPECT_EQ(text("tensor summary"), "18.1 MiB in 23 buffers");
  Strings first(kTensorColumns);
  for (int index = 0; index < kTensorColumns; ++index)
    first[index] = column("tensors", index).front();
  EXPECT_THAT(first, ElementsAre("4.0 MiB", "cuda:0", "leak", "Tensor", "float32", "[1048576]",
                                 HasSubstr("0x"), HasSubstr("captures batch"), ""));
  click_header(0);
  EXPECT_EQ(column("tensors").front(), "1.0 KiB");
  click_header(kDevice);
  EXPECT_EQ(column("tensors", kDevice).back(), "cuda:0");
  filter("history");
  click_header(kOwner);
  EXPECT_EQ(column("tensors", kOwner)[2], "__main__.HISTORY[2]");
  EXPECT_EQ(column("tensors", kOwner).back(), "__main__.HISTORY[10]");
}

TEST_F(Tensors, AreFilteredByWordsAndSizes) {
  filter("CUDA float32");
  EXPECT_EQ(text("tensor summary"), "8.0 MiB in 2 of 23 buffers");
  filter(">=10K <1M");
  EXPECT_THAT(column("tensors"), ElementsAre("11.0 KiB", "10.0 KiB"));
  filter("cuda suspect");
  EXPECT_EQ(text("tensor summary"), "No buffer fits the filter.");
  EXPECT_THAT(treemap().tiles(), IsEmpty());
}

TEST_F(Tensors, ARowLeadsToWhyItIsAlive) {
  filter("history[3]");
  click_row("tensors", 0, true);
  EXPECT_TRUE(graph().isVisible());
  EXPECT_THAT(text("subject"), HasSubstr("Tensor float32[1024] at 0x"));
  EXPECT_THAT(arrows(), ElementsAre(".HISTORY", "[3]"));
  click("back");
  EXPECT_EQ(text("amount"), "8.0 MiB on cuda:0");
}

TEST_F(Tensors, TheTreemapSharesItsAreaByDeviceAndOwner) {
  const auto area = [](const QRectF& rect) { return rect.width() * rect.height(); };
  EXPECT_NEAR(area(tile("cuda:0")) / area(tile("cpu")), 8 / 10.064, 0.001);
  EXPECT_TRUE(tile("cuda:0").contains(tile("LEAK retry captures retry")));
  EXPECT_TRUE(tile("cpu").contains(tile("SUSPECT __main__.")));

  QTest::mouseClick(&treemap(), Qt::LeftButton, {}, tile("float32[262144]").center().toPoint());
  EXPECT_EQ(find<QTableView>("tensors")->currentIndex().data().toString(), "1.0 MiB");
  QTest::mouseDClick(&treemap(), Qt::LeftButton, {},
                     tile("SUSPECT").topLeft().toPoint() + QPoint(9, 9));
  settle();
  EXPECT_THAT(text("subject"), HasSubstr("10 buffers of __main__."));
  EXPECT_EQ(text("amount"), "10.0 MiB on cpu");
}

class Search : public Viewer {
 protected:
  Search() { open(two_leaks()); }

  void look_for(const std::string& query) {
    press(Qt::Key_F, Qt::ControlModifier);
    type(QString::fromStdString(query));
  }
};

TEST_F(Search, ByTypeLeadsToAllItsHolders) {
  look_for("sess");
  EXPECT_THAT(column("hits"), ElementsAre("__main__.Session"));
  EXPECT_THAT(column("hits", SearchModel::Objects), ElementsAre("10"));
  press(Qt::Key_Return);
  press(Qt::Key_Return);
  EXPECT_EQ(text("subject"), "10 objects of type __main__.Session");
  EXPECT_THAT(text("fix 1"), HasSubstr("__main__.BY_NAME[*]"));
}

TEST_F(Search, ByNameFindsAttributesKeysAndFunctions) {
  look_for("payload");
  EXPECT_THAT(column("hits", SearchModel::Bytes), ElementsAre("10.0 MiB"));
  look_for("user7");
  EXPECT_THAT(column("hits", SearchModel::Example), ElementsAre("Session"));
  look_for("retry");
  EXPECT_THAT(column("hits", SearchModel::By), ElementsAre("variable or key", "definition"));
  look_for("nonesuch");
  EXPECT_THAT(text("search summary"), HasSubstr("Nothing fits “nonesuch”"));
}

TEST_F(Search, ByAddressFindsAnObjectOrAByteOfABuffer) {
  const Buffer& buffer = session.snapshot().buffers.front();
  look_for(format_address(buffer.data + 100));
  click_row("hits", 0, true);
  EXPECT_EQ(text("amount"), "4.0 MiB on cuda:0");
  look_for(std::to_string(raw(session.snapshot().address[NodeId{0}])));
  click("why hit");
  EXPECT_THAT(boxes(), ElementsAre("module __main__"));
  EXPECT_THAT(text("nature"), HasSubstr("a root"));
}

TEST_F(Search, ReachesObjectsThatLeadToNoBufferAndKeepsTheCuts) {
  click_on("captures retry");
  look_for("Logger");
  click_row("hits", 0, true);
  EXPECT_THAT(arrows(), ElementsAre(".CONFIG", ".logger"));
  click_on(".logger");
  EXPECT_EQ(liveness("Logger"), "freed");
  EXPECT_EQ(text("outcome"), "Frees 8.0 MiB on cuda:0");
}

}  // namespace
}  // namespace unpin::gui
