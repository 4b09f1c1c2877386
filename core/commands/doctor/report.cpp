#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "commands/doctor/checks.h"

namespace unpin::doctor {

std::string to_text(const std::vector<Check>& checks) {
  constexpr size_t kWidth = 82;
  std::string text;
  for (const auto& [name, outcome] : checks) {
    std::string margin = fmt::format("{:<4}{}", outcome ? "ok" : "NO", name);
    for (const std::string& sentence :
         outcome ? std::vector{*outcome}
                 : std::vector{outcome.error().cause, outcome.error().remedy}) {
      for (const std::string& line : wrap(printable(sentence), kWidth))
        text += fmt::format("{:<17}{}\n", std::exchange(margin, ""), line);
    }
  }
  return text;
}

std::string to_json(const std::vector<Check>& checks) {
  using Json = nlohmann::ordered_json;
  Json rows = Json::array();
  for (const auto& [name, outcome] : checks) {
    rows.push_back({{"name", name},
                    {"ok", outcome.has_value()},
                    {"detail", printable(outcome ? *outcome : outcome.error().cause)}});
    if (!outcome) rows.back()["remedy"] = printable(outcome.error().remedy);
  }
  return Json{{"schema", 1}, {"checks", rows}}.dump(2) + "\n";
}

}  // namespace unpin::doctor
