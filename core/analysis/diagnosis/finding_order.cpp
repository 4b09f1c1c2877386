#include "analysis/diagnosis/finding_order.h"

namespace unpin {

void rank_by_size(const Snapshot& snapshot, std::span<Finding> findings, uint64_t min_bytes) {
  std::ranges::stable_sort(findings, {}, [&](const Finding& finding) {
    uint64_t on_devices = 0;
    for (const DeviceBytes& device : finding.devices) {
      if (!is_host(snapshot, device.device)) on_devices += device.bytes;
    }
    const uint64_t payload =
        finding.bytes + (finding.native_bytes >= min_bytes ? finding.native_bytes : 0);
    return Rank{.is_minor = finding.is_minor,
                .is_working_memory = finding.is_working_memory,
                .pins_no_large_buffer = payload == 0 || (!finding.is_minor && payload < min_bytes),
                .verdict = finding.verdict,
                .device_bytes = ~on_devices,
                .bytes = ~payload,
                .object_bytes = ~finding.object_bytes,
                .signature = finding.signature};
  });
}

void rank_by_growth(const Snapshot& snapshot, std::span<Finding> findings) {
  std::ranges::stable_sort(findings, {}, [&](const Finding& finding) {
    const Growth& growth = *finding.growth;
    const bool on_device =
        !finding.devices.empty() && !is_host(snapshot, finding.devices[0].device);
    const double rate = is_leak(growth.trend) ? growth.all_bytes() + growth.entries : 0;
    // However small it is, a leak that grows comes before any owner.
    const bool is_small_leak = finding.is_minor && finding.verdict == Verdict::Leak &&
                               is_leak(growth.trend) && !finding.is_noise();
    // Working memory comes last, so that leaving it out changes no other finding's number.
    return Rank{.is_minor = (finding.is_minor && !is_small_leak) || finding.is_working_memory,
                .is_working_memory = finding.is_working_memory,
                .is_owner = finding.verdict == Verdict::Held,
                .is_small_leak = is_small_leak,
                .verdict = finding.verdict,
                .grows_only_in_objects = growth.bytes + growth.native_bytes < growth.object_bytes ||
                                         (growth.peak_bytes == 0 && growth.native_bytes == 0),
                .stands_still = !rises_repeatedly(growth.trend) && !growth.has_paused,
                .is_on_host = rate > 0 && !on_device,
                .negated_rate = -rate};
  });
}

Rank rank_in_job(const Finding& finding, bool is_on_device) {
  return {.is_minor = finding.is_minor,
          .verdict = finding.verdict,
          .is_on_host = !is_on_device,
          .is_suppressed = !finding.suppressed_by.empty(),
          .bytes = ~(finding.bytes + finding.native_bytes),
          .object_bytes = ~finding.object_bytes};
}

}  // namespace unpin
