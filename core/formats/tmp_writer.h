#pragma once
#include "formats/json_report.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace unpin {
namespace {

using Json = nlohmann::ordered_json;

constexpr int kSchema = 1;

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

class Writer {
 public:
  explicit Writer(const Snapshot& snapshot) : snapshot_(snapshot) {}

  std::string document(const Json& body, const std::vector<std::string>& warnings) const {
    const ProcessInfo& process = snapshot_.process;
    Json json = {{"schema", kSchema},
                 {"process",
                  {{"pid", process.pid},
                   {"python", process.python},
                   {"runtimes", process.runtimes},
                   {"objects", snapshot_.node_count()},
                   {"references", snapshot_.target.size()},
                   {"collector_enabled", process.collector_enabled},
                   {"captured_at", process.captured_at},
                   {"paused_ms", static_cast<double>(process.paused_microseconds) / 1000}}},
                 {"warnings", warnings}};
    json.update(body);
    return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
  }

const Snapshot& snapshot_;};}}
