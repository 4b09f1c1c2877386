#pragma once

#include <sys/types.h>

#include "base/file.h"
#include "capture/target/target.h"

namespace unpin {

/// A process on this machine. What it may share since a fork is read through /proc/PID/mem, because
/// the faster process_vm_readv makes the kernel copy each such page.
class LocalProcess final : public Target {
 public:
  enum class StoppedBy : uint8_t { Us, Debugger };

  static Result<std::unique_ptr<Target>> open(uint64_t pid, StoppedBy stopped_by,
                                              std::vector<Registers> from_debugger = {});

  LocalProcess(pid_t pid, StoppedBy stopped_by, std::vector<Registers> from_debugger = {});

  uint64_t pid() const override { return pid_; }
  Architecture architecture() const override { return architecture_; }
  bool is_local() const override { return true; }
  bool is_forked() const override;
  uint64_t resident_bytes() const override;
  std::optional<std::string> side_effect() const override;
  Result<std::vector<Mapping>> mappings() override;
  Result<size_t> read(Address address, std::span<std::byte> into) override;
  Result<size_t> read_unshared(Address address, std::span<std::byte> into) override;
  Result<std::unique_ptr<Pause>> pause(Progress& progress) override;
  std::vector<Registers> registers() override { return registers_; }
  std::vector<std::string> paths_to(const Mapping& mapping) const override;
  std::vector<AddressRange> touched_pages(AddressRange range) override;
  bool is_blind_to_pages() const override;
  std::optional<std::vector<AddressRange>> pages_to_copy(
      std::span<const AddressRange> ranges) override;
  bool read_from_file(const Mapping& mapping, Address page, std::span<std::byte> into) override;

 private:
  Result<size_t> read_with_system_call(Address address, std::span<std::byte> into) const;

  pid_t pid_;
  pid_t thread_;  // whose folder in /proc shows the memory
  File memory_;
  Architecture architecture_;
  StoppedBy stopped_by_;
  std::vector<Registers> registers_;
  std::vector<AddressRange> anonymous_;  // as of the last call of `mappings`
};

}  // namespace unpin
