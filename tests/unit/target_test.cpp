#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>

#include "capture/capture.h"
#include "capture/target/memory.h"
#include "capture/target/proc_files.h"
#include "commands/doctor/checks.h"
#include "fake_process.h"

namespace unpin {
namespace {

using ::testing::HasSubstr;
using testing::kPageSize;

constexpr Address kStart{0x400000};

/// Four pages in two mappings.
class FakeTarget final : public Target {
 public:
  uint64_t pid() const override { return 7; }

  Result<std::vector<Mapping>> mappings() override {
    return std::vector<Mapping>{{{kStart, kStart + kPageSize}, false, "/bin/program"},
                                {{kStart + kPageSize, kStart + bytes.size()}, true, ""}};
  }

  Result<size_t> read(Address address, std::span<std::byte> into) override {
    if (gone) return fail(exited_during_capture(7));
    std::memcpy(into.data(), &bytes[raw(address) - raw(kStart)], into.size());
    return into.size();
  }

  std::vector<uint8_t> bytes = std::vector<uint8_t>(4 * kPageSize, 1);
  bool gone = false;
};

TEST(Memory, AViewSpansAdjacentMappingsButNotTheirEnd) {
  FakeTarget target;
  Memory memory(target, *target.mappings());
  EXPECT_EQ(memory.get<uint16_t>(kStart + kPageSize - 1), 0x0101);
  EXPECT_TRUE(memory.view(kStart, 4 * kPageSize));
  EXPECT_FALSE(memory.view(kStart + 1, 4 * kPageSize));
  EXPECT_FALSE(memory.view(kStart, UINT64_MAX));
  EXPECT_EQ(memory.word(Address{UINT64_MAX - 3}), 0);
  EXPECT_EQ(memory.view(kStart, 8).word(1), 0);
}

TEST(Memory, AfterACopyLaterWritesAreNotSeen) {
  FakeTarget target;
  Memory memory(target, *target.mappings());
  const AddressRange touched{kStart + kPageSize, kStart + 2 * kPageSize};
  memory.copy({{touched}});
  std::ranges::fill(target.bytes, 2);
  EXPECT_EQ(memory.get<uint8_t>(touched.start), 1);
  EXPECT_EQ(memory.get<uint8_t>(touched.end), 0);
}

TEST(Memory, RoomThatIsUsedAgainShowsNothingOfTheEarlierCopy) {
  FakeTarget target;
  Mirrors spare;
  const AddressRange first{kStart + kPageSize, kStart + 2 * kPageSize};
  const char* room = nullptr;
  {
    Memory earlier(target, *target.mappings(), &spare);
    earlier.copy({{{first.start, kStart + 4 * kPageSize}}});
    room = earlier.view(first.start, 1).text().data();
  }
  std::ranges::fill(target.bytes, 2);
  Memory later(target, *target.mappings(), &spare);
  later.copy({{first}});
  EXPECT_TRUE(later.view(first.start, 1).text().data() == room);
  EXPECT_EQ(later.get<uint8_t>(first.start), 2);
  EXPECT_EQ(later.get<uint8_t>(first.end), 0);
}

/// A copy of all that is writable in a FakeTarget, whose room is kept.
struct EarlierCopy {
  EarlierCopy() {
    Memory memory(target, *target.mappings(), &spare);
    memory.copy(plan);
    record = memory.record_of_copy();
  }

  FakeTarget target;
  CopyPlan plan{{{kStart + kPageSize, kStart + 4 * kPageSize}}};
  Mirrors spare;
  std::optional<CopyRecord> record;
};

TEST(Memory, ALaterCopyListsTheChangedWordsThoughTheyWereReadBeforeIt) {
  EarlierCopy earlier;
  const Address word = kStart + 2 * kPageSize + 8;
  earlier.target.bytes[2 * kPageSize + 8] = 2;
  Memory later(earlier.target, *earlier.target.mappings(), &earlier.spare);
  EXPECT_EQ(later.get<uint8_t>(word), 2);
  const std::unique_ptr<CopyChanges> changes = later.copy(earlier.plan, &earlier.record.value());
  ASSERT_NE(changes, nullptr);
  EXPECT_TRUE(changes->are_all_since(earlier.record.value()));
  EXPECT_THAT(changes->words(), ::testing::ElementsAre(word));
  EXPECT_EQ(later.get<uint8_t>(word), 2);
  changes->toggle();
  EXPECT_EQ(later.get<uint8_t>(word), 1);
}

TEST(Memory, APageThatTheKernelTookBackIsNotTakenForUnchangedZeros) {
  EarlierCopy earlier;
  std::ranges::fill(earlier.record.value().pieces.front().mirror.first(kPageSize), std::byte{});
  std::ranges::fill(std::span(earlier.target.bytes).subspan(kPageSize, kPageSize), 0);
  Memory later(earlier.target, *earlier.target.mappings(), &earlier.spare);
  EXPECT_FALSE(
      later.copy(earlier.plan, &earlier.record.value())->are_all_since(earlier.record.value()));
}

TEST(Memory, ACopyOfOtherPagesIsNotCompared) {
  EarlierCopy earlier;
  Memory later(earlier.target, *earlier.target.mappings(), &earlier.spare);
  EXPECT_EQ(later.copy({{{kStart + kPageSize, kStart + 2 * kPageSize}}}, &earlier.record.value()),
            nullptr);
}

TEST(Memory, ABlockThatWasLeftOutIsTrustedOnlyWhileItIsNumbers) {
  const auto is_trusted = [](bool was_filled, uint64_t word_by_now) {
    FakeTarget target;
    Memory memory(target, *target.mappings());
    const AddressRange block{kStart + 2 * kPageSize, kStart + 4 * kPageSize};
    memory.copy({.left_out = {{.range = block, .is_filled = was_filled}}});
    std::memcpy(&target.bytes[2 * kPageSize], &word_by_now, sizeof word_by_now);
    EXPECT_EQ(memory.word(block.start), word_by_now);
    return memory.misjudged().empty();
  };
  EXPECT_TRUE(is_trusted(true, 42));
  EXPECT_FALSE(is_trusted(true, raw(kStart)));
  EXPECT_FALSE(is_trusted(false, 0));
}

TEST(Capture, ATargetThatIsGoneIsAnError) {
  FakeTarget target;
  target.gone = true;
  Progress progress;
  EXPECT_THAT(capture(target, progress).error().cause, HasSubstr("exited during the capture"));
}

TEST(Capture, AnotherProcessorIsNamed) {
  FakeTarget target;
  Elf64_Ehdr header{.e_machine = EM_RISCV};
  std::memcpy(header.e_ident, ELFMAG, SELFMAG);
  header.e_ident[EI_CLASS] = ELFCLASS64;
  std::memcpy(target.bytes.data(), &header, sizeof header);
  Progress progress;
  const Error error = capture(target, progress).error();
  EXPECT_THAT(error.cause, HasSubstr("RISC-V"));
  EXPECT_THAT(error.remedy, HasSubstr("x86-64 and AArch64 Linux"));
}

TEST(Maps, DevicesSharedMemoryAndReservationsAreLeftOut) {
  const std::vector<Mapping> mappings = parse_maps(
      "1000-2000 r--p 00000000 08:01 12   /opt/my env/python\n"
      "2000-3000 rw-p 00000000 00:00 0    [heap]\n"
      "3000-4000 rw-p 00000000 00:05 99   /dev/nvidia-uvm\n"
      "4000-5000 rw-s 00000000 00:05 98   /dev/shm/torch_1\n"
      "5000-9000 ---p 00000000 00:00 0\n"
      "9000-a000 r--p 00000000 00:00 0    [vvar]\n");
  ASSERT_EQ(mappings.size(), 2);
  EXPECT_EQ(mappings[0].file, "/opt/my env/python");
  EXPECT_TRUE(mappings[1].writable && mappings[1].file.empty());
}

TEST(SpareMemory, IsTheLeastOfTheMachineAndEveryEnclosingCgroup) {
  const std::filesystem::path root =
      ::testing::TempDir() + "unpin-cgroups-" + std::to_string(::getpid());
  const auto write = [&](const char* path, const char* text) {
    std::filesystem::create_directories((root / path).parent_path());
    std::ofstream(root / path) << text;
  };
  write("proc/meminfo", "MemTotal: 100 kB\nMemAvailable: 50 kB\n");
  EXPECT_EQ(spare_memory(root), 50 * 1024);
  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "9000\n");
  write("sys/fs/cgroup/job/memory.current", "8000\n");
  EXPECT_EQ(spare_memory(root), 1000);
  write("sys/fs/cgroup/job/memory.stat", "anon 2000\ninactive_file 4000\nactive_file 2000\n");
  EXPECT_EQ(spare_memory(root), 7000);
  std::filesystem::remove_all(root);
}

TEST(Refusal, NamesTheCauseAndItsRemedy) {
  const Error yama = explain_refusal({.pid = 7, .yama_scope = 1});
  EXPECT_THAT(yama.cause, HasSubstr("Yama's ptrace_scope is 1"));
  EXPECT_THAT(yama.remedy, HasSubstr("kernel.yama.ptrace_scope=0"));
  EXPECT_THAT(explain_refusal({.pid = 7, .yama_scope = 3}).remedy, HasSubstr("reboot"));
  EXPECT_THAT(explain_refusal({.pid = 7, .same_user = false}).remedy, HasSubstr("CAP_SYS_PTRACE"));
  EXPECT_THAT(explain_refusal({.pid = 7, .tracer = 9}).cause,
              HasSubstr("process 9 is already tracing"));
}

TEST(Doctor, JudgesEachLevelOfYama) {
  using doctor::check_tracing;
  EXPECT_THAT(*check_tracing({}), HasSubstr("Your own"));
  EXPECT_THAT(check_tracing({.yama_scope = 1}).error().remedy, HasSubstr("ptrace_scope=0"));
  EXPECT_THAT(check_tracing({.yama_scope = 2}).error().cause, HasSubstr("no process"));
  EXPECT_TRUE(check_tracing({.yama_scope = 2, .has_capability = true}));
  EXPECT_FALSE(check_tracing({.yama_scope = 3, .has_capability = true}));
}

}  // namespace
}  // namespace unpin
