// The GPU tab.
#include <QApplication>
#include <QDir>

#include "snapshot/file/snapshot_file.h"
#include "viewer.h"

namespace unpin::gui {
namespace {

class Gpu : public Viewer {
 protected:
  void open_with(GpuState gpu, uint64_t free_bytes = 12 * kMiB) {
    Snapshot snapshot = two_leaks().finish();
    uint64_t next = kMiB;
    for (Buffer& buffer : snapshot.buffers) {
      if (snapshot.strings[buffer.device] != "cuda:0") continue;
      buffer.data = Address{std::exchange(next, next + buffer.bytes)};
      gpu.blocks.push_back({buffer.data, buffer.bytes, 0, BlockFlag::Allocated});
    }
    gpu.blocks.push_back({Address{next}, free_bytes});
    gpu.segments = {{Address{kMiB}, 8 * kMiB + free_bytes}};
    snapshot.gpu = std::make_shared<const GpuState>(std::move(gpu));
    Progress progress;
    open(write("gpu.unpin", QByteArray::fromStdString(encode_snapshot(snapshot, progress))));
    ASSERT_TRUE(window.show_tab("gpu"));
    settle();
  }

  int row_of(const std::string& words) const {
    const Strings rows = column("gpu");
    const auto has_them = [&](const std::string& row) {
      return row.find(words) != std::string::npos;
    };
    return static_cast<int>(std::ranges::find_if(rows, has_them) - rows.begin());
  }

  std::string bytes_of(const std::string& words) const {
    return column("gpu", GpuModel::Bytes).at(row_of(words));
  }
};

TEST_F(Gpu, ShowsEachFigureOrWhyItIsUnknown) {
  open_with({.boards = {{"cuda:0", "H100", "GPU-aa11", 1024 * kMiB, 320 * kMiB, 320 * kMiB}},
             .ledger_gap = Error{"It is off.", "Turn it on."},
             .out_of_memory = OutOfMemory{"torch.OutOfMemoryError", "<b>full</b>"}});
  EXPECT_THAT(column("gpu").front(), HasSubstr("H100"));
  EXPECT_EQ(bytes_of("process total"), "320.0 MiB");
  EXPECT_EQ(bytes_of("driver allocations"), "unknown");
  EXPECT_EQ(bytes_of("leaked tensors"), "8.0 MiB");
  EXPECT_EQ(bytes_of("all but PyTorch's pool"), "300.0 MiB");
  EXPECT_THAT(text("gpu remarks"), HasSubstr("empty_cache() would then return 20.0 MiB"));
  EXPECT_EQ(text("gpu gaps"), "CUPTI: It is off. Turn it on.");
  EXPECT_THAT(text("gpu error"), HasSubstr("<b>full</b>"));
}

TEST_F(Gpu, AHolderLeadsToWhyItIsAlive) {
  open_with({});
  click_row("gpu", row_of("2 dead cycles"), true);
  ASSERT_NE(session.finding(), nullptr);
  EXPECT_FALSE(session.listing()->subject.empty());
  EXPECT_EQ(session.finding()->bytes, 8 * kMiB);
}

TEST_F(Gpu, ShowsWhatPinsASegmentAndThePeakUnderOtherSettings) {
  open_with({.bfc_pools = {{"cpu", "JAX", "xla_gpu_host_bfc", 64 * kMiB, kMiB, 63 * kMiB}},
             .trace = {{Address{kMiB}, 110 * kMiB, 110 * kMiB}}},
            102 * kMiB);
  EXPECT_EQ(bytes_of("8.0 MiB in 1 segment"), "110.0 MiB");
  EXPECT_EQ(bytes_of("with expandable_segments"), "120.0 MiB");
  EXPECT_EQ(bytes_of("JAX's pool"), "64.0 MiB");
  EXPECT_THAT(text("gpu remarks"), HasSubstr("No other setting would help"));
  click_row("gpu", row_of("8.0 MiB in 1 segment"), true);
  ASSERT_NE(session.finding(), nullptr);
  EXPECT_EQ(session.finding()->bytes, 8 * kMiB);
}

TEST_F(Gpu, TheButtonShowsEveryProcessOnTheMachine) {
  const QString tests = QApplication::applicationDirPath();
  const Variable path("PATH", tests + "/../bin:" + qEnvironmentVariable("PATH"));
  const Variable doubles("LD_LIBRARY_PATH", tests + "/cuda");
  const Variable machine("GPU_DOUBLE_FOLDER", folder.filePath("machine"));
  QDir(folder.path()).mkdir("machine");
  write("machine/4194303", QByteArray::fromHex("0000700000000000"));
  open_with({});
  click("all gpus button");
  EXPECT_THAT(column("all gpus").at(2), HasSubstr("process 4194303"));
  EXPECT_EQ(column("all gpus", GpuModel::Bytes).at(2), "7.0 MiB");
  EXPECT_THAT(text("gpu gaps"), HasSubstr("Process 4194303 was not read"));
  click("all gpus button");
  EXPECT_THAT(text("gpu remarks"), HasSubstr("PyTorch has 8.0 MiB allocated"));
}

TEST_F(Gpu, ASnapshotWithoutOneSaysSo) {
  open(Heap());
  window.show_tab("gpu");
  settle();
  EXPECT_THAT(text("gpu remarks"), HasSubstr("No tensor is on a GPU"));
  EXPECT_THAT(text("gpu gaps"), HasSubstr("Take a new snapshot"));
}

}  // namespace
}  // namespace unpin::gui
