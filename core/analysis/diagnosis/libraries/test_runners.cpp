#include "analysis/diagnosis/libraries/library.h"

// pytest, unittest and unpin's own package keep records that grow with every test or step.
namespace unpin::libraries {
namespace {

bool is_of_a_runner(std::string_view module) {
  return module.starts_with("_pytest.") || module.starts_with("unpin._") ||
         module == "unittest.case" || module == "unittest.result" || module == "unittest.runner";
}

}  // namespace

const Library kTestRunners{.is_harness_module = is_of_a_runner};

}  // namespace unpin::libraries
