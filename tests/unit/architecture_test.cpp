#include "capture/arch/architecture.h"

#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/procfs.h>
#include <sys/user.h>
#include <unistd.h>

#include <cstddef>

#include "capture/dump/dump.h"
#include "capture/target/loaded_image.h"
#include "capture/target/local_process.h"
#include "fake_process.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::Pair;

constexpr uint64_t kWidePage = kWideArchitecture.page_size;
constexpr uint64_t kAbove47Bits = 0xFFFF'0000'0000;

#ifdef __x86_64__
static_assert(kX64.registers.count == sizeof(user_regs_struct) / 8);
static_assert(kX64.registers.stack_pointer == offsetof(user_regs_struct, rsp) / 8);
static_assert(sizeof(prstatus_t) ==
              offsetof(prstatus_t, pr_reg) + (kX64.registers.count + 1) * platform::kWord);
#endif

TEST(Architecture, TakesOnlyAPageSizeThatItCanHave) {
  EXPECT_EQ(kWideArchitecture.with_page_size(2 * kWidePage).page_size, 2 * kWidePage);
  for (const uint64_t wrong : {uint64_t{0}, kPageSize, 3 * kWidePage, 8 * kWidePage})
    EXPECT_EQ(kWideArchitecture.with_page_size(wrong).page_size, kWidePage);
}

TEST(Architecture, OfALocalProcessHasTheKernelsPageSize) {
  const LocalProcess self(::getpid(), LocalProcess::StoppedBy::Debugger);
  EXPECT_EQ(self.architecture().page_size, ::sysconf(_SC_PAGESIZE));
}

TEST(Architecture, MemoryReadsWholePagesOfIt) {
  FakeProcess process(kWideArchitecture.with_page_size(2 * kWidePage));
  const Address start = process.map(Address{kAbove47Bits}, 8 * kWidePage);
  process.put(start + 3 * kWidePage, uint64_t{42});
  Memory memory(process, *process.mappings());
  EXPECT_EQ(memory.word(start + 3 * kWidePage), 42);
  EXPECT_EQ(memory.view_to_end_of_page(start + 2 * kWidePage + 8).size(), 2 * kWidePage - 8);
  EXPECT_THAT(process.reads, ElementsAre(Pair(kAbove47Bits + 2 * kWidePage, 2 * kWidePage)));
}

TEST(Architecture, AnImageIsSupportedOnlyOnItsOwnProcessor) {
  FakeProcess process(kWideArchitecture);
  const Address own{kAbove47Bits}, foreign = own + kWidePage;
  process.map_library(own, kWidePage, "own.so");
  process.map_library(foreign, kWidePage, "foreign.so");
  process.put(foreign + offsetof(Elf64_Ehdr, e_machine), uint16_t{EM_X86_64});
  Memory memory(process, *process.mappings());
  const auto is_supported = [&](Address start) {
    const std::optional<LoadedImage> image = LoadedImage::at(memory, start);
    return image && image->is_supported();
  };
  EXPECT_TRUE(is_supported(own));
  EXPECT_FALSE(is_supported(foreign));
}

template <typename... Records>
std::string bytes_of_records(const Records&... records) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&records), sizeof records), ...);
  return bytes;
}

/// Words that each hold their own index.
template <size_t Count>
std::array<uint64_t, Count> numbered_words() {
  std::array<uint64_t, Count> words{};
  for (size_t index = 0; index < Count; ++index) words[index] = index;
  return words;
}

Result<dump::Dump> read_dump_of(const std::string& bytes, std::span<const Architecture> known) {
  const File file(::memfd_create("dump", MFD_CLOEXEC));
  EXPECT_TRUE(file.write(bytes));
  return dump::read_dump("/proc/self/fd/" + std::to_string(file.descriptor()), known);
}

/// Its kernel's pages are twice the smallest, and only its first segment is aligned to them.
std::string wide_core() {
  const auto note = [](uint32_t type, const std::string& contents) {
    return bytes_of_records(Elf64_Nhdr{5, static_cast<uint32_t>(contents.size()), type},
                            std::array<char, 8>{"CORE"}) +
           contents;
  };
  const std::string notes =
      note(NT_AUXV, bytes_of_records(uint64_t{AT_PAGESZ}, 2 * kWidePage)) +
      note(NT_PRSTATUS, std::string(112, '\0') + bytes_of_records(numbered_words<35>()));
  const auto load = [](uint64_t address) {
    return Elf64_Phdr{PT_LOAD, PF_R | PF_W, 0, address, 0, 8, 2 * kWidePage};
  };
  const Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64},
                          .e_type = ET_CORE,
                          .e_machine = kWideArchitecture.elf_machine,
                          .e_phoff = sizeof(Elf64_Ehdr),
                          .e_phnum = 3};
  const Elf64_Phdr note_segment{.p_type = PT_NOTE,
                                .p_offset = sizeof(Elf64_Ehdr) + 3 * sizeof(Elf64_Phdr),
                                .p_filesz = notes.size()};
  return bytes_of_records(header, note_segment, load(kAbove47Bits),
                          load(kAbove47Bits + 5 * kWidePage)) +
         notes;
}

TEST(Architecture, ACoreIsReadByTheOneThatItsHeaderNames) {
  const Result<dump::Dump> core = read_dump_of(wide_core(), std::array{kX64, kWideArchitecture});
  ASSERT_TRUE(core);
  EXPECT_EQ(core->architecture.name, "wide");
  EXPECT_EQ(core->architecture.page_size, 2 * kWidePage);
  ASSERT_EQ(core->mappings.size(), 1);
  EXPECT_EQ(core->mappings[0].range.start, Address{kAbove47Bits});
  ASSERT_EQ(core->threads.size(), 1);
  EXPECT_EQ(core->threads[0].values.size(), 34);
  EXPECT_EQ(core->threads[0].stack_pointer, Address{31});
}

TEST(Architecture, ACoreOfAnUnknownOneIsRefused) {
  EXPECT_EQ(read_dump_of(wide_core(), kArchitectures).error().remedy,
            "unpin reads x86-64 and AArch64 Linux processes only.");
}

TEST(Architecture, AMinidumpIsReadByTheOneThatItsSystemStreamNames) {
  constexpr uint32_t kSystem = 64, kThreads = 68, kMemory = 120, kContext = 140, kMaps = 404;
  const std::string maps = "ffff00000000-ffff00040000 rw-p 00000000 00:00 0\n";
  const Address stack_pointer{kAbove47Bits + kWidePage + 5000};
  auto context = numbered_words<33>();
  context[32] = raw(stack_pointer);
  using Entry = std::array<uint32_t, 3>;  // a stream, its size and its offset
  const std::string file =
      "MDMP" +
      bytes_of_records(Entry{0, 4, 16}, Entry{7, 4, kSystem}, Entry{3, 52, kThreads},
                       Entry{5, 20, kMemory},
                       Entry{0x47670009, static_cast<uint32_t>(maps.size()), kMaps},
                       uint32_t{kWideArchitecture.minidump.processor}, uint32_t{1},
                       std::array<uint32_t, 10>{}, uint32_t{sizeof context}, kContext, uint32_t{1},
                       stack_pointer, uint32_t{8}, uint32_t{0}, context) +
      maps;
  const Result<dump::Dump> minidump = read_dump_of(file, std::array{kX64, kWideArchitecture});
  ASSERT_TRUE(minidump);
  ASSERT_EQ(minidump->stack_margins.size(), 1);
  EXPECT_EQ(minidump->stack_margins[0].start, Address{kAbove47Bits + kWidePage});
  EXPECT_EQ(minidump->stack_margins[0].end, stack_pointer);
}

}  // namespace
}  // namespace unpin::testing
