#pragma once

#include <nlohmann/json.hpp>

#include "analysis/diagnosis/leaks.h"
#include "analysis/retention/breakdown.h"

namespace unpin {

using Json = nlohmann::ordered_json;

template <typename Items, typename Convert>
Json array_of(const Items& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

inline Json text_or_null(const std::string& text) { return text.empty() ? Json() : Json(text); }

Json site_json(const std::optional<Location>& site);
Json line_json(const BreakdownLine& line);
Json changed_lines_json(const BreakdownChange& change);
Json accounting_json(const Accounting& sum);
Json suppressions_json(std::span<const Suppression> entries);
std::string document_without_process(const Json& body);

/// The parts that JSON reports are made of.
class Writer {
 public:
  explicit Writer(const Snapshot& snapshot) : snapshot_(snapshot) {}

  std::string document(const Json& body, const std::vector<std::string>& warnings) const;
  Json leaks(const LeakReport& report) const;
  Json device(const DeviceBytes& total) const;
  Json devices(const std::vector<DeviceBytes>& totals) const;
  Json node(NodeId id) const;
  Json edge(EdgeId id) const;
  Json finding(const Finding& finding) const;
  Json findings(const std::vector<Finding>& findings) const;
  Json trace(const Trace& trace) const;
  static Json fix(const Fix& fix);

 private:
  Json hops(const std::vector<Hop>& hops) const;

  const Snapshot& snapshot_;
};

}  // namespace unpin
