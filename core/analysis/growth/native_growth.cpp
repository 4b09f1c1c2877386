#include "analysis/growth/native_growth.h"

#include <cmath>

namespace unpin {
namespace {

/// Small blocks that are still in use are known only from samples, whose sum is off by about the
/// root of their bytes times the interval between samples.
bool is_beyond_sampling_error(const Finding& finding, std::span<const Point> bytes) {
  constexpr double kInterval = 256 << 10, kDeviations = 4;
  const auto first = static_cast<double>(bytes.front().value),
             last = static_cast<double>(bytes.back().value);
  return last / static_cast<double>(finding.instances) >= 2 * kInterval ||
         last - first >= kDeviations * std::sqrt((first + last) * kInterval);
}

}  // namespace

TrendFit judge_native_bytes(const Finding& finding, std::span<const Point> bytes,
                            std::span<const Point> holders) {
  TrendFit fit = judge(bytes);
  if (!is_leak(fit.trend) || finding.kind == Kind::Refcount) return fit;
  const bool is_steady = bytes.size() >= kBeyondChance || rises_evenly(bytes);
  const bool is_sure = finding.is_native() ? is_steady && is_beyond_sampling_error(finding, bytes)
                                           : is_steady || is_leak(judge(holders).trend);
  return is_sure ? fit : TrendFit();
}

bool may_follow_another_leak(const Finding& finding, std::span<const Finding> findings) {
  return finding.is_native() && finding.kind == Kind::Retained &&
         std::ranges::any_of(findings, [&](const Finding& other) {
           return !other.is_native() && other.verdict == Verdict::Leak && !other.is_minor &&
                  is_leak(other.growth->trend);
         });
}

}  // namespace unpin
