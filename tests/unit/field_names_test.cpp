#include "capture/python/field_names.h"

#include <gmock/gmock.h>

#include "capture/arch/architecture.h"

namespace unpin {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::Pair;

std::optional<uint64_t> field_of(std::vector<uint8_t> code) {
  return x64_field_returned_by(
      Address{0}, [&](Address at) -> uint8_t { return raw(at) < code.size() ? code[raw(at)] : 0; });
}

TEST(Getters, OneThatReturnsAFieldNamesIt) {
  // mov rax,[rdi+0x30]; add qword [rax],1; ret
  EXPECT_EQ(field_of({0x48, 0x8B, 0x47, 0x30, 0x48, 0x83, 0x00, 0x01, 0xC3}), 0x30);
  // endbr64; mov rdx,[rdi+0x118]; mov eax,[rdx]; test eax,eax; js +2; inc [rdx]; mov rax,rdx; ret
  EXPECT_EQ(field_of({0xF3, 0x0F, 0x1E, 0xFA, 0x48, 0x8B, 0x97, 0x18, 0x01, 0x00, 0x00, 0x8B,
                      0x02, 0x85, 0xC0, 0x78, 0x02, 0xFF, 0x02, 0x48, 0x89, 0xD0, 0xC3}),
            0x118);
}

TEST(Getters, OneThatComputesNamesNothing) {
  // mov rax,[rdi+0x30]; mov rax,[rax+0x10]; ret
  EXPECT_EQ(field_of({0x48, 0x8B, 0x47, 0x30, 0x48, 0x8B, 0x40, 0x10, 0xC3}), std::nullopt);
  // mov rax,[rdi+0x30]; call; ret
  EXPECT_EQ(field_of({0x48, 0x8B, 0x47, 0x30, 0xE8, 0, 0, 0, 0, 0xC3}), std::nullopt);
  EXPECT_EQ(field_of({0xEB, 0xFE}), std::nullopt);  // an endless loop
  EXPECT_EQ(field_of({}), std::nullopt);
}

std::optional<uint64_t> field_on_arm(std::vector<uint32_t> code) {
  return arm64_field_returned_by(Address{0}, [&](Address at) -> uint8_t {
    return raw(at) / 4 < code.size() ? code[raw(at) / 4] >> (raw(at) % 4 * 8) : 0;
  });
}

TEST(Getters, AreReadOnArmToo) {
  constexpr uint32_t kLoad = 0xF9401800, kReturn = 0xD65F03C0;  // ldr x0,[x0,#48]; ret
  // bti c; the load; ldr w1,[x0]; adds w1,w1,#1; b.eq +8; str w1,[x0]
  EXPECT_EQ(
      field_on_arm({0xD503245F, kLoad, 0xB9400001, 0x31000421, 0x54000040, 0xB9000001, kReturn}),
      48);
  // paciasp; stp x29,x30,[sp,#-16]!; ldr x1,[x0,#280]; cbz x1,+16; mov x0,x1;
  // ldp x29,x30,[sp],#16; retaa; bl
  EXPECT_EQ(field_on_arm({0xD503233F, 0xA9BF7BFD, 0xF9408C01, 0xB4000081, 0xAA0103E0, 0xA8C17BFD,
                          0xD65F0BFF, 0x94000000}),
            280);
  EXPECT_EQ(field_on_arm({kLoad, kLoad, kReturn}), std::nullopt);
  EXPECT_EQ(field_on_arm({kLoad, 0x94000000, kReturn}), std::nullopt);  // a call
  EXPECT_EQ(field_on_arm({kLoad, 0x17FFFFFF}), std::nullopt);           // an endless loop
}

constexpr std::string_view kPxd = R"(cdef class Other:
    cdef object unrelated

cdef class Graph(Base):
    cdef lib.Graph *ptr  # borrowed
    cdef readonly bint configured
    cpdef configure(self, bint force=*,
                    int depth=*)
    cdef dict by_name, by_type
    cdef int seen

cdef Graph wrap(lib.Graph *ptr)
)";

TEST(Pxd, GivesEachAttributeItsOffset) {
  EXPECT_THAT(python::fields_in_pxd(kPxd, "Graph", 24, 64),
              ElementsAre(Pair(24, "ptr"), Pair(40, "by_name"), Pair(48, "by_type")));
}

TEST(Pxd, IsNotBelievedIfItsSizeIsWrong) {
  EXPECT_THAT(python::fields_in_pxd(kPxd, "Graph", 24, 72), IsEmpty());
}

}  // namespace
}  // namespace unpin
