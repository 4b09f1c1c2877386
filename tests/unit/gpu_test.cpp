#include <gmock/gmock.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "analysis/gpu/gpu_change.h"
#include "analysis/gpu/pool_model.h"
#include "capture/gpu/boards.h"
#include "capture/gpu/listing.h"
#include "heap.h"
#include "report/gpu_wording.h"
#include "snapshot/file/snapshot_file.h"

namespace unpin {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using testing::Heap;
using testing::kMiB;
using ::testing::Pair;
using namespace std::string_literals;

constexpr uint64_t kPid = 7;

std::vector<gpu::NvmlDevice> two_gpus(const std::string& second_name) {
  return {{0, "H100", "GPU-aa11", 80, 0, {}}, {1, second_name, "GPU-bb22", 40, 9, {{kPid, 9}}}};
}

TEST(Boards, AreMatchedByUuidOrByBusOrderAndNeverGuessed) {
  const auto first_of = [](const gpu::Environment& environment, const std::string& name) {
    const auto boards = gpu::boards_of(kPid, environment, two_gpus(name));
    return boards ? boards->read.front().uuid : boards.error().remedy;
  };
  EXPECT_EQ(first_of({}, "H100"), "GPU-aa11");
  EXPECT_EQ(first_of({{"CUDA_VISIBLE_DEVICES", "1, 0"}}, "H100"), "GPU-bb22");
  EXPECT_EQ(first_of({{"CUDA_VISIBLE_DEVICES", "GPU-bb,-1,0"}}, "T4"), "GPU-bb22");
  EXPECT_EQ(first_of({{"CUDA_DEVICE_ORDER", "PCI_BUS_ID"}}, "T4"), "GPU-aa11");
  EXPECT_THAT(first_of({}, "T4"), HasSubstr("PCI_BUS_ID"));
  EXPECT_THAT(first_of({{"CUDA_VISIBLE_DEVICES", "MIG-1"}}, "H100"), HasSubstr("nvidia-smi"));
}

TEST(GpuProcess, LauncherIsGoneOnlyWhenAnotherHasAdoptedTheWorker) {
  const std::filesystem::path root =
      ::testing::TempDir() + "unpin-job-" + std::to_string(::getpid());
  const auto add = [&](int pid, int parent, int session, const std::string& name,
                       const std::string& variables, const std::string& maps = "") {
    const std::filesystem::path folder = root / "proc" / std::to_string(pid);
    std::filesystem::create_directories(folder);
    std::ofstream(folder / "status")
        << "Name:\t" << name << "\nPPid:\t" << parent << "\nNSsid:\t" << session << "\n";
    std::ofstream(folder / "comm") << name << "\n";
    std::ofstream(folder / "environ") << variables;
    std::ofstream(folder / "maps") << maps;
  };
  const auto is_gone = [&](int pid) { return gpu::describe_process(pid, root).launcher_is_gone; };
  const std::string worker = "NODE_RANK=9\0RANK=3\0LOCAL_RANK=1\0"s;
  const std::string of_torchrun = worker + "TORCHELASTIC_RUN_ID=job\0"s;
  add(1, 0, 1, "trainer", "", "/site-packages/torch/lib/libc10.so\n");
  add(10, 1, 10, "bash", of_torchrun);
  add(11, 10, 10, "python", of_torchrun);
  add(20, 1, 20, "systemd", "");
  add(21, 20, 5, "python", worker);
  add(22, 20, 22, "python", "RANK=0\0"s);
  add(30, 1, 1, "slurmstepd", "");
  add(31, 30, 1, "python", "SLURM_LOCALID=0\0"s);
  add(32, 30, 1, "python", "SLURM_LOCALID=0\0OMPI_COMM_WORLD_RANK=2\0"s);
  add(40, 1, 1, "python", worker);
  EXPECT_EQ(gpu::describe_process(11, root).rank, 3);
  EXPECT_EQ(is_gone(11), false);
  EXPECT_EQ(is_gone(21), true);
  EXPECT_EQ(is_gone(22), std::nullopt);
  EXPECT_EQ(is_gone(31), false);
  EXPECT_EQ(is_gone(32), true);
  add(1, 0, 1, "python", "");
  EXPECT_EQ(is_gone(11), true);
  // A container's script may have started it, or the container may have the variable.
  add(1, 0, 1, "entrypoint.sh", "");
  EXPECT_EQ(is_gone(40), std::nullopt);
  add(1, 0, 1, "sleep", of_torchrun);
  EXPECT_EQ(is_gone(11), std::nullopt);
  EXPECT_FALSE(gpu::describe_process(99, root).is_visible);
  std::filesystem::remove_all(root);
}

Snapshot with_jax(GpuState gpu) {
  Heap heap;
  heap.global("STATE", heap.tensor(8 * kMiB, "accelerator"));
  Snapshot snapshot = heap.finish();
  snapshot.process.runtimes = {"jax 0.12.1"};
  snapshot.gpu = std::make_shared<const GpuState>(std::move(gpu));
  return snapshot;
}

GpuState jax_and_nccl(uint64_t nccl_bytes) {
  const std::string packages = "/home/jax/lib/site-packages/";
  return {.boards = {{"cuda:0", "H100", "GPU-aa11", 1000 * kMiB, 900 * kMiB, 900 * kMiB}},
          .driver = {{"cuda:0", "plain", packages + "jax_plugins/xla_cuda13/xla_cuda_plugin.so",
                      false, 750 * kMiB, 1},
                     {"cuda:0", "virtual", packages + "nvidia/nccl/lib/libnccl.so.2", false,
                      nccl_bytes, 4}}};
}

GpuReport report_on(const Snapshot& snapshot) {
  Progress progress;
  RetentionGraph retention(snapshot, progress);
  return account_for_gpus(retention, 1);
}

auto in_mebibytes(std::span<const BreakdownLine> lines) {
  std::vector<std::pair<std::string, int64_t>> figures;
  for (const BreakdownLine& line : lines)
    figures.emplace_back(line.label, line.bytes ? *line.bytes / kMiB : -1);
  return figures;
}

TEST(GpuReport, AnotherFrameworksPoolIsWhatItsLibrariesAllocated) {
  const GpuReport report = report_on(with_jax(jax_and_nccl(50 * kMiB)));
  ASSERT_EQ(report.devices.size(), 1);
  EXPECT_THAT(in_mebibytes(report.devices[0].lines),
              ElementsAre(Pair("process total", 900), Pair("context and remainder", 100),
                          Pair("driver allocations", 800), Pair("JAX's pool", 750),
                          Pair("leaked tensors", 0), Pair("tensors in use", 8),
                          Pair("cached, or with no tensor", 742), Pair("other libraries", 50),
                          Pair("libnccl.so.2", 50)));
  EXPECT_THAT(tree_strokes(report.devices[0].lines),
              ElementsAre("", "├ ", "└ ", "  ├ ", "  │ ├ ", "  │ ├ ", "  │ └ ", "  └ ", "    └ "));
}

TEST(GpuReport, SourcesThatContradictEachOtherGiveNoFigure) {
  const GpuReport more_than_nvml = report_on(with_jax(jax_and_nccl(500 * kMiB)));
  EXPECT_EQ(more_than_nvml.devices[0].lines[1].bytes, std::nullopt);
  EXPECT_THAT(more_than_nvml.gaps.at(0).why.cause, HasSubstr("more than NVML"));

  GpuState missed = jax_and_nccl(kMiB);
  missed.segments = {{Address{4096}, kMiB}};
  missed.blocks = {{Address{4096}, kMiB}};
  const GpuReport less_than_the_pool = report_on(with_jax(missed));
  EXPECT_EQ(less_than_the_pool.devices[0].lines[2].bytes, std::nullopt);
  EXPECT_THAT(less_than_the_pool.gaps.at(0).why.cause, HasSubstr("missed some calls"));
}

TEST(GpuChange, AnAbsentLineIsZeroUnlessItsSourceWasMissing) {
  GpuState without_nccl = jax_and_nccl(0);
  without_nccl.driver.pop_back();
  const GpuReport with = report_on(with_jax(jax_and_nccl(50 * kMiB)));
  const GpuChange freed = compare_gpus(with, report_on(with_jax(without_nccl))).at(0);
  EXPECT_THAT(in_mebibytes(freed.lines).back(), Pair("libnccl.so.2", 0));
  EXPECT_EQ(freed.before.back(), 50 * kMiB);

  without_nccl.driver.clear();
  without_nccl.ledger_gap = Error{"It is off.", "Turn it on."};
  EXPECT_EQ(compare_gpus(report_on(with_jax(without_nccl)), with).at(0).before.back(),
            std::nullopt);
}

TEST(GpuReport, ATotalThatChangedDuringTheCaptureGivesNoRemainder) {
  GpuState gpu = jax_and_nccl(kMiB);
  gpu.boards[0].has_changed = true;
  const GpuReport report = report_on(with_jax(gpu));
  EXPECT_EQ(report.devices[0].lines[1].bytes, std::nullopt);
  EXPECT_THAT(report.gaps.at(0).why.cause, HasSubstr("changed during the capture"));
}

/// Blocks of 30, 60 and 90 MiB, each freed before the next, as the default settings reserve them.
GpuState growing_blocks() {
  GpuState gpu;
  uint64_t reserved = 0;
  for (const uint64_t bytes : {30 * kMiB, 60 * kMiB, 90 * kMiB}) {
    const Address address{reserved += bytes};
    gpu.trace.push_back({address, bytes, reserved});
    gpu.trace.push_back(
        {.address = address, .bytes = bytes, .reserved_bytes = reserved, .kind = EventKind::Free});
  }
  return gpu;
}

TEST(PoolForecast, PredictsOnlyIfTheReplayGivesTheRecordedPeak) {
  GpuState gpu = growing_blocks();
  EXPECT_FALSE(forecast_pool(gpu, "cuda:1"));
  const PoolForecast forecast = forecast_pool(gpu, "cuda:0").value();
  EXPECT_EQ(forecast.requested_peak_bytes, 90 * kMiB);
  EXPECT_EQ(forecast.predictions.at(0).reserved_peak_bytes, 100 * kMiB);
  EXPECT_THAT(advice_on_forecast(forecast), HasSubstr("segments:True, the pool would be 80.0 MiB"));

  gpu.allocator_settings = "max_split_size_mb:64, expandable_segments:True";
  EXPECT_THAT(advice_on_forecast(forecast_pool(gpu, "cuda:0").value()), HasSubstr("not predicted"));
}

TEST(PoolModel, KeepsItsBooksUnderEverySettingOnAFullDevice) {
  for (const PoolSettings settings :
       {PoolSettings(), PoolSettings{true}, PoolSettings{false, 32 * kMiB},
        PoolSettings{true, 32 * kMiB}}) {
    PoolModel model(settings, 500 * kMiB);
    std::mt19937_64 random(1);
    std::vector<std::pair<PoolModel::Place, uint64_t>> live;
    uint64_t used = 0;
    for (int call = 0; call < 20'000; ++call) {
      const uint64_t bytes = 1 + random() % (uint64_t{1} << (17 + random() % 11));
      if (const auto place = model.allocate(bytes, random() % 2, random() % 9)) {
        live.emplace_back(*place, bytes);
        used += bytes;
      }
      ASSERT_LE(used, model.reserved_bytes());
      for (; live.size() > random() % 200; live.pop_back()) {
        std::swap(live[random() % live.size()], live.back());
        model.free(live.back().first);
        used -= live.back().second;
      }
    }
    for (const auto& [place, bytes] : live) model.free(place);
    model.empty_cache();
    EXPECT_EQ(model.reserved_bytes(), 0);
    EXPECT_LE(model.peak_bytes(), 500 * kMiB);
    EXPECT_GT(model.retries(), 0);
  }
}

TEST(GpuState, SurvivesTheFileWhichRefusesBlocksThatDoNotFit) {
  Progress progress;
  GpuState gpu = jax_and_nccl(kMiB);
  gpu.out_of_memory = {"Error", "no \x1b room"};
  gpu.segments = {{Address{4096}, 3 * kMiB}};
  gpu.blocks = {{Address{4096}, kMiB, 0, BlockFlag::Allocated}, {Address{4096 + kMiB}, 2 * kMiB}};
  const auto through_a_file = [&] {
    return decode_snapshot(encode_snapshot(with_jax(gpu), progress), "f", progress);
  };
  const Result<Snapshot> read = through_a_file();
  ASSERT_TRUE(read);
  EXPECT_EQ(device_capacity(*read, "cuda:0"), 1000 * kMiB);
  EXPECT_EQ(device_capacity(*read, "cuda:1"), std::nullopt);
  EXPECT_EQ(read->gpu->room_on("cuda:0"), 102 * kMiB);
  EXPECT_EQ(read->gpu->driver.at(1).allocations, 4);
  EXPECT_EQ(read->gpu->out_of_memory->message.find('\x1b'), std::string::npos);
  gpu.trace = growing_blocks().trace;
  EXPECT_EQ(through_a_file()->gpu->trace.back().reserved_bytes, 180 * kMiB);
  gpu.trace.back().bytes = UINT64_MAX;
  EXPECT_FALSE(through_a_file());
  gpu.trace.clear();
  gpu.blocks[1].segment = 5;
  EXPECT_THAT(through_a_file().error().cause, HasSubstr("GPU blocks"));
}

}  // namespace
}  // namespace unpin
