// The Memory tab, and findings of native blocks.
#include "snapshot/file/snapshot_file.h"
#include "snapshot/host_state.h"
#include "viewer.h"
#include "views/host_treemap.h"

namespace unpin::gui {
namespace {

class HostMemory : public Viewer {
 protected:
  void open_with_leaked_blocks() {
    Snapshot snapshot = two_leaks().finish();
    snapshot.host = std::make_shared<const HostState>(
        HostState{{{.resident_bytes = 400 * kMiB, .is_from_kernel = 1, .was_searched = 1}},
                  {{.use = HostUse::PythonObjects, .bytes = 100 * kMiB},
                   {.use = HostUse::Leaked, .bytes = 300 * kMiB}},
                  {{.block_size = 3 * kMiB,
                    .blocks = 100,
                    .bytes = 300 * kMiB,
                    .leaked_bytes = 300 * kMiB}}});
    Progress progress;
    open(write("host.unpin", QByteArray::fromStdString(encode_snapshot(snapshot, progress))));
  }
};

TEST_F(HostMemory, ShowsTheCauseAndATileThatLeadsToItsRow) {
  open_with_leaked_blocks();
  ASSERT_TRUE(window.show_tab("memory"));
  settle();
  EXPECT_THAT(text("host causes"), HasSubstr("Nothing points at 300.0 MiB"));
  auto* treemap = window.findChild<HostTreemap*>();
  const auto tile_of = [&](std::string_view id) {
    return std::ranges::find(treemap->tiles(), id, [](const auto& tile) { return tile.line->id; })
        ->rect;
  };
  const auto area = [](const QRectF& rect) { return rect.width() * rect.height(); };
  EXPECT_NEAR(area(tile_of("malloc")) / area(tile_of("python")), 3, 0.01);

  QTest::mouseClick(treemap, Qt::LeftButton, {}, tile_of("malloc/leaked").center().toPoint());
  const int row = window.findChild<QTableView*>("host")->currentIndex().row();
  EXPECT_THAT(column("host").at(row), HasSubstr("Leaked"));
  EXPECT_THAT(column("host").at(row + 1), HasSubstr("blocks of 3.0 MiB · 100 blocks"));
}

TEST_F(HostMemory, LeakedBlocksAreAFindingWithNoGraph) {
  open_with_leaked_blocks();
  const std::vector<Finding>& findings = session.findings()->report.findings;
  session.select(std::ranges::find_if(findings, &Finding::is_native) - findings.begin());
  settle();
  EXPECT_EQ(text("amount"), "300.0 MiB of native memory");
  EXPECT_TRUE(window.findChild<QWidget*>("blocks")->isVisible());
}

TEST_F(HostMemory, AnOlderSnapshotSaysSo) {
  open(Heap());
  window.show_tab("memory");
  settle();
  EXPECT_THAT(text("host remarks"), HasSubstr("did not record host memory"));
}

}  // namespace
}  // namespace unpin::gui
