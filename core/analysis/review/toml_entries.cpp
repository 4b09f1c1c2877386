#include "analysis/review/toml_entries.h"

#include <absl/strings/str_split.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/text.h"

namespace unpin {
namespace {

std::string on_one_line(const std::string& text) {
  const std::vector<std::string> words =
      absl::StrSplit(text, absl::ByAnyChar(" \t\r\n"), absl::SkipEmpty());
  return printable(fmt::format("{}", fmt::join(words, " ")));
}

}  // namespace

std::string TomlEntry::operator[](std::string_view key) const {
  const auto field = fields.find(key);
  return field == fields.end() ? "" : field->second;
}

Result<std::vector<TomlEntry>> read_toml_entries(std::string_view text, std::string_view file,
                                                 std::string_view table,
                                                 std::span<const std::string_view> keys) {
  const auto refuse = [&](const toml::source_region& where, std::string_view cause,
                          std::string remedy) {
    return fail(fmt::format("{}:{}: {}.", file, where.begin.line, cause), std::move(remedy));
  };
  const std::string form = fmt::format(
      "Write TOML, in UTF-8: a line [[{}]] for each entry, then lines of key = \"text\".", table);
  toml::table document;
  try {
    document = toml::parse(text);
  } catch (const toml::parse_error& error) {
    return refuse(error.source(), error.description(), form);
  }
  std::vector<TomlEntry> entries;
  for (const auto& [name, node] : document) {
    const toml::array* list = node.as_array();
    if (name != table || list == nullptr || !(list->empty() || list->is_array_of_tables()))
      return refuse(name.source(), fmt::format("'{}' is not a [[{}]] entry", name.str(), table),
                    form);
    for (const toml::node& item : *list) {
      TomlEntry& entry = entries.emplace_back(TomlEntry{item.source().begin.line});
      for (const auto& [key, value] : *item.as_table()) {
        if (std::ranges::find(keys, key.str()) == keys.end()) {
          return refuse(key.source(), fmt::format("'{}' is not a key of an entry", key.str()),
                        fmt::format("The keys are: {}.", fmt::join(keys, ", ")));
        }
        if (!value.is_string()) {
          return refuse(key.source(), fmt::format("The value of '{}' is not text", key.str()),
                        "Give one value, in quotes.");
        }
        entry.fields.emplace(key.str(), on_one_line(value.as_string()->get()));
      }
    }
  }
  return entries;
}

}  // namespace unpin
