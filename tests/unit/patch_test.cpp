#include "patch/patch.h"

#include <gmock/gmock.h>

#include "patch/diff.h"

namespace unpin::testing {
namespace {

class Patches : public ::testing::Test {
 protected:
  Patch replacing(uint32_t first, uint32_t last, const std::string& text) const {
    return {.edits = {{file, first, last, text, text}}};
  }

  std::shared_ptr<const SourceFile> file = std::make_shared<const SourceFile>(
      SourceFile{"/env/site-packages/lib/x.py", "a\nb\nc\nd\ne\nf\ng\nh\ni\nj\nk", "lib"});
};

TEST_F(Patches, ShareAnEqualEditAndRefuseOverlappingOnes) {
  const Patch import = replacing(1, 0, "import\n");
  const Patch both = combine(*combine(replacing(3, 4, "C\n"), import), import).value();
  EXPECT_EQ(both.applied_to(*file), "import\na\nb\nC\ne\nf\ng\nh\ni\nj\nk");
  EXPECT_FALSE(combine(both, replacing(4, 5, "D\n")));
  EXPECT_FALSE(combine(both, replacing(4, 3, "between\n")));
  EXPECT_TRUE(combine(both, replacing(5, 4, "after\n")));
}

TEST_F(Patches, JoinEditsThatStartOnOneLine) {
  const Patch both = combine(replacing(2, 2, "B\n"), replacing(2, 1, "before\n")).value();
  EXPECT_EQ(both.distinct_edits(), replacing(2, 2, "before\nB\n").edits);
}

TEST_F(Patches, CarryLinesBothWays) {
  const Patch patch =
      combine(replacing(1, 0, "import\n"), replacing(3, 4, "try:\n  c\n  d\nfinally:\n")).value();
  for (const auto& [before, after] : {std::pair(2U, 3U), {3, 5}, {4, 6}, {5, 8}}) {
    EXPECT_EQ(patch.line_after(file->path, before), after);
    EXPECT_EQ(patch.line_before(file->path, after), before);
  }
  EXPECT_EQ(patch.line_after("/other.py", 5), 5);
}

TEST_F(Patches, MakeAHunkOfEachDistantEdit) {
  const Patch patch = combine(replacing(1, 0, "new\n"), replacing(11, 11, "K")).value();
  EXPECT_EQ(unified_diff(patch),
            "--- a/lib/x.py\n+++ b/lib/x.py\n@@ -1,3 +1,4 @@\n+new\n a\n b\n c\n"
            "@@ -8,4 +9,4 @@\n h\n i\n j\n-k\n\\ No newline at end of file\n"
            "+K\n\\ No newline at end of file\n");
}

TEST_F(Patches, AreNeverWrittenToALibrary) {
  EXPECT_THAT(write_patch(replacing(1, 1, "A\n")).error().cause,
              ::testing::HasSubstr("installed library lib"));
}

}  // namespace
}  // namespace unpin::testing
