#pragma once

#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "capture/python/values.h"
#include "snapshot/model.h"

namespace unpin::python {

/// What a reference points at, and how sure its reader is of that. A null address is no object.
struct Referent {
  enum class Kind : uint8_t {
    Python,  // a decoded field points at it, so the heap is damaged if no object is there
    Guess,   // the word need not be a reference at all, so the walker checks it more strictly
    Native,  // a C++ object, whose class and count only its reader can tell
  };

  static Referent python(Address address) { return {address, Kind::Python}; }
  static Referent guess(Address address) { return {address, Kind::Guess}; }
  static Referent native(Address address, ClassId type, uint32_t owners) {
    return {address, Kind::Native, type, owners};
  }

  explicit operator bool() const { return address != Address::Null; }

  Address address{};
  Kind kind = Kind::Python;
  ClassId type = ClassId::None;  // only for a native object
  uint32_t owners = 0;           // likewise
};

/// What the pointers in some undecoded words are likely to be.
enum class PointerKind : uint8_t {
  Owning,
  MaybeBorrowed,  // weak and borrowed ones are common there, so any other explanation comes first
};

/// A block of payload bytes, which lives as long as the object at `owner`.
struct BufferReading {
  Address owner{};
  StringId device{};
  uint64_t bytes = 0;
  Address data{};
};

struct TensorReading {
  Referent storage{};  // the owner of its buffer
  StringId dtype{};
  uint32_t element_bytes = 0;
  std::optional<std::vector<int64_t>> shape{};
};

/// What a reader found in one object. It names other objects only by their addresses in the target;
/// the walker turns those into nodes and edges afterwards, in the order in which they were
/// reported. One Readout is reused for every object, so that reading allocates nothing.
///
/// Every call that reports a reference ignores a null target.
class Readout {
 public:
  /// One reference, or a run of them.
  struct Reference {
    enum class Kind : uint8_t {
      Batched,
      Items,    // the next of `item_runs`
      Entries,  // the next of `entry_runs`
      Python,
      Guess,
      Scanned,
      Uncounted,
      Native,  // the next of `natives`
    };
    Address target;
    LabelId label;  // None if the target is only to become a node, with no edge
    Kind kind;
    Flags<NodeFlag> target_flags;
  };
  struct Undecoded {
    AddressRange words;
    PointerKind pointers;
  };
  struct Loan {
    BufferReading buffer;
    Address lender;
  };
  struct Payload {
    Address data;
    uint64_t bytes;
    Address part;
  };
  struct OwnerChange {
    Address object;
    uint32_t removed;
    uint32_t added;
  };
  struct Alias {
    Address address;
    Address object;
  };
  /// What few objects have. It is kept apart so that the others need not look through it.
  struct Extras {
    std::optional<uint32_t> detail;
    std::optional<Payload> payload;
    std::optional<TensorReading> tensor;
    std::vector<Referent> natives;
    std::vector<Undecoded> undecoded;
    std::vector<BufferReading> buffers;
    std::vector<Loan> loans;
    std::vector<OwnerChange> owner_changes;
    std::vector<Alias> aliases;
  };

  /// Reports a reference to a Python object. The target also gets `target_flags`, of which Folded
  /// makes it a part of the object being read.
  void link(Address target, LabelId label, Flags<NodeFlag> target_flags = {}) {
    add(target, label, Reference::Kind::Python, target_flags);
  }
  void link(const Referent& target, LabelId label);
  /// Lets the walker look the target up later, together with others, which hides the wait for
  /// memory. Use it for whatever a large heap has many of.
  void link_batched(Address target, LabelId label) { add(target, label, Reference::Kind::Batched); }
  /// Like `link_batched` for each item, but takes the same room however many there are.
  void link_items(const Pointers& items, LabelId label) {
    if (items.size() == 0) return;
    item_runs_.push_back(items);
    references_.push_back({Address::Null, label, Reference::Kind::Items, {}});
  }
  /// The same for the key and the value of each entry that is in use.
  void link_entries(const DictEntries& entries) {
    entry_runs_.push_back(entries);
    references_.push_back({Address::Null, LabelId::None, Reference::Kind::Entries, {}});
  }
  /// Reports a word that a scan found. It makes an edge only if another Python object is there.
  void link_if_object(Address target, LabelId label) {
    add(target, label, Reference::Kind::Scanned);
  }
  /// Reports a probable reference that its target's count leaves out. The walker raises the count
  /// along with the edge, so that the two still agree.
  void link_uncounted(Address target, LabelId label) {
    add(target, label, Reference::Kind::Uncounted);
  }
  /// Makes sure that an object is read, without reporting a reference to it.
  void add_object(Address object, Flags<NodeFlag> flags = {}) {
    link(object, LabelId::None, flags);
  }
  void add_object(const Referent& object) { link(object, LabelId::None); }

  Flags<NodeFlag>& flags() { return flags_; }
  /// Sets the column of the Snapshot whose meaning depends on the object's shape.
  void set_detail(uint32_t detail) { extend().detail = detail; }
  void set_size(uint64_t bytes) { size_ = std::min<uint64_t>(bytes, kNone); }
  /// Counts memory that the object owns beyond its fixed part.
  void add_size(uint64_t bytes) { size_ += std::min<uint64_t>(bytes, kNone); }

  /// Says that the block of memory at `address` is decoded, so that the native search skips it.
  void claim(Address address) { claims_.push_back(address); }
  /// Leaves words that belong to the object, and may point at more, to the native search.
  void add_undecoded(Address start, uint64_t size, PointerKind pointers = PointerKind::Owning) {
    extend().undecoded.push_back({{start, start + size}, pointers});
  }

  /// Reports raw bytes in host memory, which count as a buffer if they are many and otherwise as
  /// the object's size. If they lie inside a folded `part` that reports them too, they count once.
  void set_payload(Address data, uint64_t bytes, Address part = Address::Null) {
    extend().payload = {data, bytes, part};
  }
  /// Says that the object being read is a tensor.
  void set_tensor(TensorReading tensor);

  // The objects that the next four name must be the one being read, or have been reported.
  void add_buffer(const BufferReading& buffer) { extend().buffers.push_back(buffer); }
  /// Reports a buffer that its owner only borrows, and the object that it keeps alive for it.
  void add_loan(const BufferReading& buffer, Address lender = Address::Null) {
    extend().loans.push_back({buffer, lender});
  }
  /// Corrects the count of an object whose node also stands for a C++ object with owners of its
  /// own.
  void change_owners(Address object, uint32_t removed, uint32_t added) {
    extend().owner_changes.push_back({object, removed, added});
  }
  /// Makes a pointer to `address` count as one to `object`, as for a tensor's C++ object.
  void add_alias(Address address, Address object) { extend().aliases.push_back({address, object}); }

  // The rest is for whoever applies what was read.
  std::span<const Reference> references() const { return references_; }
  std::span<const Pointers> item_runs() const { return item_runs_; }
  std::span<const DictEntries> entry_runs() const { return entry_runs_; }
  std::span<const Address> claims() const { return claims_; }
  Flags<NodeFlag> flags() const { return flags_; }
  uint32_t size() const { return static_cast<uint32_t>(std::min<uint64_t>(size_, kNone)); }
  bool has_extras() const { return has_extras_; }
  const Extras& extras() const { return extras_; }

  /// Empties it for the next object, and keeps its capacity.
  void clear() {
    references_.clear();
    item_runs_.clear();
    entry_runs_.clear();
    claims_.clear();
    flags_ = {};
    size_ = 0;
    if (has_extras_) clear_extras();
  }

 private:
  void add(Address target, LabelId label, Reference::Kind kind, Flags<NodeFlag> flags = {}) {
    if (target != Address::Null) references_.push_back({target, label, kind, flags});
  }
  Extras& extend() {
    has_extras_ = true;
    return extras_;
  }
  void clear_extras();

  std::vector<Reference> references_;
  std::vector<Pointers> item_runs_;
  std::vector<DictEntries> entry_runs_;
  std::vector<Address> claims_;
  uint64_t size_ = 0;
  Flags<NodeFlag> flags_;
  bool has_extras_ = false;
  Extras extras_;
};

}  // namespace unpin::python
