#include <gmock/gmock.h>
#include <sys/mman.h>

#include <cstring>
#include <random>

#include "base/file.h"
#include "capture/dump/dumped_process.h"
#include "fake_process.h"
#include "fuzz/targets.h"

namespace unpin {
namespace {

using ::testing::HasSubstr;
using testing::kPageSize;

constexpr uint64_t kHeap = 0x10000, kContents = 0x20000;

/// A core whose last page, at kContents in the file, is all sevens.
struct Core {
  Elf64_Ehdr header{.e_ident = {0x7f, 'E', 'L', 'F', ELFCLASS64},
                    .e_type = ET_CORE,
                    .e_machine = EM_X86_64,
                    .e_phoff = sizeof(Elf64_Ehdr)};
  std::vector<Elf64_Phdr> segments;

  Core& add(uint64_t address, uint64_t size, uint64_t stored) {
    segments.push_back({PT_LOAD, PF_R | PF_W, kContents, address, 0, stored, size});
    header.e_phnum = segments.size();
    return *this;
  }

  std::string bytes() const {
    std::string file(kContents, '\0');
    std::memcpy(file.data(), &header, sizeof header);
    std::memcpy(&file[sizeof header], segments.data(), segments.size() * sizeof(Elf64_Phdr));
    return file.append(kPageSize, '\7');
  }

  Result<std::unique_ptr<Target>> open() const {
    const File file(::memfd_create("core", MFD_CLOEXEC));
    EXPECT_TRUE(file.write(bytes()));
    return open_dump("/proc/self/fd/" + std::to_string(file.descriptor()));
  }
};

TEST(CoreFile, WhatIsCutOffIsUnreadableAndNotZero) {
  const auto target = Core().add(kHeap, 3 * kPageSize, 3 * kPageSize).open();
  std::vector<std::byte> bytes(2 * kPageSize);
  EXPECT_EQ((*target)->read(Address{kHeap}, bytes), kPageSize);
  EXPECT_EQ(bytes.front(), std::byte{7});
  EXPECT_THAT((*target)->gaps().at(0).cause, HasSubstr("lacks 8.0 KiB of the process's 12.0 KiB"));
}

TEST(CoreFile, MemoryThatWasNeverWrittenOrCannotExistIsNotListed) {
  const auto target = Core()
                          .add(kHeap, kPageSize, kPageSize)
                          .add(uint64_t{1} << 32U, uint64_t{1} << 45U, 0)
                          .add(uint64_t{1} << 60U, kPageSize, kPageSize)
                          .add(uint64_t{1} << 46U, UINT64_MAX, 1)
                          .open();
  EXPECT_EQ((*target)->mappings()->size(), 1);
}

TEST(CoreFile, ASmallFileCannotStandForMuchMemory) {
  Core repeated;
  Core scattered;
  for (uint64_t index = 1; index <= 1000; ++index) {
    repeated.add(2 * index * kPageSize, kPageSize, kPageSize);
    scattered.add(index << 32U, kPageSize, 1);
  }
  EXPECT_THAT(repeated.open().error().cause, HasSubstr("more memory than it has bytes"));
  EXPECT_THAT(scattered.open().error().cause, HasSubstr("scattered"));
}

TEST(CoreFile, TheCountOfSegmentsIsLimited) {
  Core core = Core().add(kHeap, kPageSize, kPageSize);
  core.header.e_phnum = PN_XNUM;
  core.header.e_shoff = kContents;
  EXPECT_THAT(core.open().error().cause, HasSubstr("over 1,048,576 segments"));
}

TEST(CoreFile, AnotherProcessorIsNamed) {
  Core core = Core().add(kHeap, kPageSize, kPageSize);
  core.header.e_machine = EM_RISCV;
  EXPECT_THAT(core.open().error().cause, HasSubstr("RISC-V"));
}

TEST(CoreFile, DamagedHeadersAreReadOrRefused) {
  const std::string whole =
      Core().add(kHeap, kPageSize, kPageSize).add(2 * kHeap, kPageSize, 100).bytes();
  constexpr size_t kHeaders = sizeof(Elf64_Ehdr) + 2 * sizeof(Elf64_Phdr);
  constexpr int kTries = 100;
  int accepted = 0;
  for (unsigned seed = 0; seed < kTries; ++seed) {
    std::mt19937 random(seed);
    std::string file = whole;
    for (int count = 0; count < 6; ++count) file[random() % kHeaders] = static_cast<char>(random());
    accepted += int{fuzz::dump(file)};
  }
  EXPECT_GT(accepted, 0);
  EXPECT_LT(accepted, kTries);
}

}  // namespace
}  // namespace unpin
