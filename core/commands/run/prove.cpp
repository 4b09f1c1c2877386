#include "commands/run/prove.h"

#include <fmt/format.h>

#include "base/text.h"
#include "report/json/json_writer.h"

namespace unpin {
namespace {

using namespace std::chrono_literals;

constexpr size_t kMostProofs = 3;

/// Returns what went wrong in the program, or nothing.
std::string have_cut(const CutPlan& plan, Connection& connection) {
  const auto order = [](const CutInstruction& each) {
    return Json{{"how", each.how},
                {"holder", each.holder},
                {"name", each.name},
                {"function", each.function},
                {"targets", each.targets}};
  };
  const Json message{{"collect", plan.collects}, {"edges", array_of(plan.orders, order)}};
  connection.answer("cut " + message.dump(-1, ' ', true, Json::error_handler_t::replace));
  while (connection.is_open()) {
    const std::optional<std::string> reply = connection.receive(100ms);
    if (!reply) continue;
    if (!reply->starts_with("cut ")) return "The program was interrupted as it cut.";
    return reply->size() == 4
               ? ""
               : fmt::format("An edge was not cut: {}.", printable(reply->substr(4)));
  }
  return "The program ended as it cut.";
}

bool is_worth_proving(const Finding& finding) {
  return finding.verdict != Verdict::Held && finding.bytes != 0 && !finding.is_minor;
}

}  // namespace

std::vector<Proof> prove(const GrowthReport& report, const Snapshot& now, Connection& connection,
                         const std::function<Result<Snapshot>()>& look) {
  std::vector<Proof> proofs;
  std::optional<Snapshot> latest;
  Progress quiet;
  RetentionGraph first(now, quiet);
  for (size_t index = 0; index < report.findings.size() && proofs.size() < kMostProofs; ++index) {
    const Finding& finding = report.findings[index];
    if (!is_worth_proving(finding)) continue;
    Proof& proof = proofs.emplace_back(Proof{index + 1, finding.signature, holder_of(finding)});
    if (finding.fixes.empty()) {
      proof.obstacle = "Nothing that holds it can be cut from Python.";
      continue;
    }
    std::optional<Result<Snapshot>> after;
    {
      std::optional<RetentionGraph> later;
      RetentionGraph& retention = latest ? later.emplace(*latest, quiet) : first;
      const CutPlan plan = plan_cut(retention, finding.fixes.front());
      proof.predicted_bytes = plan.predicted_bytes;
      proof.obstacle = plan.obstacle;
      if (plan.obstacle.empty() && plan.predicted_bytes == 0) {
        proof.predicted_bytes = finding.fixes.front().frees_bytes;
        if (proof.predicted_bytes == 0) {
          proof.obstacle = "It has another holder, which cannot be cut from Python.";
        } else if (latest && plan_cut(first, finding.fixes.front()).predicted_bytes != 0) {
          proof.obstacle = "An earlier cut has freed it.";
        } else {
          proof.obstacle = fmt::format(
              "It was let go as the program ended. With --steps {} the cut comes before that.",
              report.judged_steps);
        }
      }
      if (!proof.obstacle.empty()) continue;
      proof.obstacle = have_cut(plan, connection);
      proof.collected = plan.collects;
      after = look();
      if (!*after) {
        proof.obstacle = after->error().cause;
        break;
      }
      proof.freed_bytes = bytes_freed(retention, plan, **after);
    }
    latest = std::move(**after);
  }
  return proofs;
}

}  // namespace unpin
