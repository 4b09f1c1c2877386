#include "snapshot/file/snapshot_file.h"

#include <gmock/gmock.h>
#include <xxhash.h>

#include <cstring>
#include <random>

#include "analysis/diagnose.h"
#include "heap.h"
#include "report/diagram/dot.h"
#include "report/json/json_report.h"
#include "snapshot/file/column_codec.h"
#include "snapshot/validate.h"

namespace unpin::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Snapshot varied_snapshot() {
  Heap heap;
  const NodeId visit = heap.function("walk.<locals>.visit");
  heap.capture(visit, "visit", visit);
  heap.capture(visit, "batch", heap.tensor(4 * kMiB, "cuda:1"));
  const NodeId layer = heap.object("Layer");
  heap.set(layer, "weight", heap.tensor(2 * kMiB));
  heap.set(heap.insert_weakly(heap.global("PLANS", heap.dict()), layer, heap.object("Plan")),
           "layer", layer);
  heap.insert(heap.registry("ROWS", heap.dict()), heap.text("first"),
              heap.view(heap.tensor(kMiB), 64));
  return heap.finish();
}

std::string encoded(const Snapshot& snapshot) {
  Progress progress;
  return encode_snapshot(snapshot, progress);
}

Result<Snapshot> decoded(const std::string& file) {
  Progress progress;
  return decode_snapshot(file, "x.unpin", progress);
}

std::string reports_on(const Snapshot& snapshot) {
  Progress progress;
  RetentionGraph retention(snapshot, progress);
  LeakReport report = diagnose(retention, {.all = true});
  return to_json(snapshot, report) + to_json(snapshot, list_buffers(retention, 0, 100)) +
         to_dot(snapshot, report.findings);
}

/// Puts right the size and checksum of a file that was changed on purpose.
void reseal(std::string& file) {
  const uint64_t size = file.size();
  std::memcpy(&file[16], &size, sizeof size);
  const uint64_t checksum = XXH3_64bits(file.data(), size - 8);
  std::memcpy(&file[size - 8], &checksum, sizeof checksum);
}

TEST(SnapshotFile, ARoundTripChangesNothing) {
  const Snapshot original = varied_snapshot();
  const Result<Snapshot> copy = decoded(encoded(original));
  ASSERT_TRUE(copy);
  EXPECT_EQ(encoded(*copy), encoded(original));
  EXPECT_EQ(reports_on(*copy), reports_on(original));
}

TEST(SnapshotFile, EveryCutIsRefused) {
  const std::string file = encoded(varied_snapshot());
  for (size_t size = 1; size < file.size(); ++size) {
    const Result<Snapshot> result = decoded(file.substr(0, size));
    ASSERT_FALSE(result) << size;
    ASSERT_THAT(result.error().cause, HasSubstr("cut short")) << size;
  }
}

TEST(SnapshotFile, EveryChangedByteIsRefused) {
  const std::string file = encoded(varied_snapshot());
  for (size_t offset = 0; offset < file.size(); ++offset) {
    std::string damaged = file;
    damaged[offset] ^= 0x10;
    ASSERT_FALSE(decoded(damaged)) << offset;
  }
}

TEST(SnapshotFile, ANewerVersionIsNamed) {
  std::string file = encoded(varied_snapshot());
  file[8] = 3;
  EXPECT_THAT(decoded(file).error().cause, HasSubstr("format version 3"));
}

TEST(SnapshotFile, AnUnknownSectionIsSkipped) {
  std::string file = encoded(varied_snapshot());
  std::string section = "later";
  section.resize(41);
  section[32] = 1;  // its packed size
  file.insert(24, section);
  ++file[12];
  reseal(file);
  EXPECT_TRUE(decoded(file));
}

TEST(SnapshotFile, RecordsMayGrowOrShrink) {
  const std::vector<uint16_t> stored{0x0201, 0x0403};
  const std::string packed = pack_column(std::as_bytes(std::span(stored)), 2, Filter::Planes);
  std::vector<uint32_t> longer(2);
  std::vector<uint8_t> shorter(2);
  const auto room_in = [](auto& records) {
    return [&](size_t) { return std::as_writable_bytes(std::span(records)); };
  };
  ASSERT_TRUE(unpack_column(packed, 2, Filter::Planes, 4, room_in(longer)));
  ASSERT_TRUE(unpack_column(packed, 2, Filter::Planes, 1, room_in(shorter)));
  EXPECT_THAT(longer, ElementsAre(0x0201, 0x0403));
  EXPECT_THAT(shorter, ElementsAre(1, 3));
}

/// A file whose edges claim to be `records` of `record_size` bytes, in a frame that only says so.
std::string with_claim(uint32_t record_size, uint64_t records) {
  std::string file = encoded(varied_snapshot());
  const uint64_t size = record_size * records;
  std::string frame("\x28\xb5\x2f\xfd\xc0\x38", 6);
  frame.resize(size / 30000 + 16, '\xff');
  std::memcpy(&frame[6], &size, sizeof size);
  std::string section = "edge.target";
  section.resize(40);
  const uint64_t packed = frame.size();
  std::memcpy(&section[16], &record_size, sizeof record_size);
  std::memcpy(&section[24], &records, sizeof records);
  std::memcpy(&section[32], &packed, sizeof packed);
  file.insert(file.size() - 8, section + frame);
  ++file[12];
  reseal(file);
  return file;
}

TEST(SnapshotFile, WhatIsPastALimitIsRefusedBeforeItIsUnpacked) {
  EXPECT_THAT(decoded(with_claim(16, 3U << 30U)).error().cause,
              HasSubstr("would unpack to 48.0 GiB, and the limit is 32.0 GiB"));
  std::string file = encoded(varied_snapshot());
  file[14] = 1;
  EXPECT_THAT(decoded(file).error().cause, HasSubstr("1,024 sections"));
}

TEST(SnapshotFile, AFrameThatLiesAboutItsSizeGetsNoRoom) {
  const std::string file = with_claim(4, 1U << 20U);
  EXPECT_THAT(decoded(file).error().cause, HasSubstr("'edge.target' cannot be read"));
  const std::string frame = file.substr(file.rfind("edge.target") + 40);
  ASSERT_EQ(unpacked_size(frame), 4U << 20U);
  EXPECT_FALSE(unpack_column(frame, 4, Filter::Planes, 4, [](size_t) {
    ADD_FAILURE();
    return std::span<std::byte>();
  }));
}

TEST(SnapshotFile, AnIdOutOfRangeIsRefusedDespiteAGoodChecksum) {
  Snapshot snapshot = varied_snapshot();
  snapshot.target[EdgeId{0}] = NodeId{snapshot.node_count()};
  EXPECT_THAT(decoded(encoded(snapshot)).error().cause, HasSubstr("edges are inconsistent"));
}

TEST(SnapshotFile, WhateverPassesValidationCanBeAnalysed) {
  int analysed = 0;
  for (unsigned seed = 0; seed < 3000; ++seed) {
    std::mt19937 random(seed);
    Snapshot snapshot = varied_snapshot();
    const auto scramble = [&](auto& records) {
      const std::span<std::byte> bytes = std::as_writable_bytes(std::span(records));
      const size_t word = random() % bytes.size() / 4 * 4;
      const size_t offset = random() % 2 == 0 ? word : random() % bytes.size();
      if (random() % 4 == 0) bytes[offset] = std::byte(random() % 16);
    };
    const auto scramble_all = [&](auto&... columns) { (scramble(columns), ...); };
    scramble_all(snapshot.class_of.values(), snapshot.owners.values(), snapshot.detail.values(),
                 snapshot.flags.values(), snapshot.target.values(), snapshot.label_of.values(),
                 snapshot.classes.values(), snapshot.labels.values(), snapshot.ephemerons,
                 snapshot.tensors, snapshot.sites);
    if (find_inconsistency(snapshot)) continue;
    ASSERT_THAT(reports_on(snapshot), HasSubstr("digraph")) << "seed " << seed;
    ++analysed;
  }
  EXPECT_GT(analysed, 500);
}

}  // namespace
}  // namespace unpin::testing
