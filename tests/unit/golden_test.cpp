#include <fmt/format.h>
#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "commands/cli/command_line.h"

// Real snapshots with every word that unpin says of them. tests/golden/README.md has the rules.
namespace unpin {
namespace {

const std::filesystem::path& golden_folder() {
  static const auto kFolder = std::filesystem::absolute(
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "golden");
  return kFolder;
}

class Transcript final : public Host {
 public:
  void run(const std::vector<std::string>& arguments) {
    text += fmt::format("$ unpin {}\n", fmt::join(arguments, " "));
    const ExitStatus status = run_command(arguments, *this);
    text += fmt::format("[status {}]\n\n", raw(status));
  }

  void print(std::string_view more) override { text += more; }
  void print_error(std::string_view message) override { text += fmt::format("{}\n", message); }
  void remark(std::string_view /*line*/) override {}
  bool shows_colour() const override { return false; }
  Progress& progress() override { return progress_; }
  Result<std::unique_ptr<Target>> open_process(std::optional<uint64_t> /*pid*/) override {
    return fail("A golden has no process.", "");
  }

  std::string text;

 private:
  Progress progress_;
};

/// The snapshots, and the folders of steps.
std::vector<std::string> golden_sources() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(golden_folder())) {
    if (entry.path().extension() == ".unpin" ||
        std::filesystem::exists(entry.path() / "step-0001.unpin"))
      names.push_back(entry.path().filename());
  }
  std::ranges::sort(names);
  return names;
}

class Golden : public ::testing::TestWithParam<std::string> {
 protected:
  // Reports name their files, so the paths must be the same in every checkout.
  void SetUp() override { std::filesystem::current_path(golden_folder()); }
  void TearDown() override { std::filesystem::current_path(previous_); }

 private:
  std::filesystem::path previous_ = std::filesystem::current_path();
};

TEST_P(Golden, IsReportedAsRecorded) {
  const std::string& source = GetParam();
  Transcript transcript;
  if (std::filesystem::is_directory(source)) {
    transcript.run({"diff", source, "--check"});
    transcript.run({"diff", source, "--json"});
  } else {
    transcript.run({"leaks", source, "--check"});
    transcript.run({"leaks", source, "--json"});
    transcript.run({"why", source, "1"});
    transcript.run({"what-if", source, "#1"});
  }

  const std::filesystem::path recorded = std::filesystem::path(source).replace_extension(".txt");
  if (std::getenv("UNPIN_RECORD_GOLDENS") != nullptr) std::ofstream(recorded) << transcript.text;
  std::ostringstream expected;
  expected << std::ifstream(recorded).rdbuf();
  EXPECT_EQ(transcript.text, expected.str());
}

INSTANTIATE_TEST_SUITE_P(Snapshots, Golden, ::testing::ValuesIn(golden_sources()),
                         [](const auto& test) {
                           return std::filesystem::path(test.param).stem().string();
                         });

}  // namespace
}  // namespace unpin
