#include "snapshot/file/gpu_section.h"

#include <nlohmann/json.hpp>

#include "base/text.h"

namespace unpin {
namespace {

using Json = nlohmann::json;

/// The files of earlier releases lack the fields that are marked as Added.
enum class GpuField : bool { Original, Added };

/// The one list of each struct's fields, for both writing and reading.
template <typename Struct, typename Visit>
void for_each_field(Struct& value, Visit visit) {
  using Plain = std::remove_const_t<Struct>;
  if constexpr (std::is_same_v<Plain, Error>) {
    visit("cause", value.cause);
    visit("remedy", value.remedy);
  } else if constexpr (std::is_same_v<Plain, OutOfMemory>) {
    visit("type", value.type);
    visit("message", value.message);
  } else if constexpr (std::is_same_v<Plain, Board>) {
    visit("device", value.device);
    visit("name", value.name);
    visit("uuid", value.uuid);
    visit("total_bytes", value.total_bytes);
    visit("used_bytes", value.used_bytes);
    visit("process_bytes", value.process_bytes);
    visit("reserved_bytes", value.reserved_bytes, GpuField::Added);
    visit("has_changed", value.has_changed, GpuField::Added);
  } else if constexpr (std::is_same_v<Plain, BoardGap>) {
    visit("device", value.device);
    visit("why", value.why);
  } else if constexpr (std::is_same_v<Plain, BfcPool>) {
    visit("device", value.device);
    visit("framework", value.framework);
    visit("name", value.name);
    visit("reserved_bytes", value.reserved_bytes);
    visit("used_bytes", value.used_bytes);
    visit("largest_free_bytes", value.largest_free_bytes);
  } else if constexpr (std::is_same_v<Plain, IpcMemory>) {
    visit("device", value.device);
    visit("is_lent", value.is_lent);
    visit("handle_hash", value.handle_hash);
    visit("lender", value.lender);
    visit("bytes", value.bytes);
  } else if constexpr (std::is_same_v<Plain, DriverBytes>) {
    visit("device", value.device);
    visit("kind", value.kind);
    visit("library", value.library);
    visit("in_pool", value.in_pool);
    visit("bytes", value.bytes);
    visit("allocations", value.allocations);
  } else {
    visit("nvml_gap", value.nvml_gap);
    visit("boards", value.boards);
    visit("ledger_gap", value.ledger_gap);
    visit("driver", value.driver);
    visit("pool_gap", value.pool_gap);
    visit("out_of_memory", value.out_of_memory);
    visit("board_gaps", value.board_gaps, GpuField::Added);
    visit("bfc_pools", value.bfc_pools, GpuField::Added);
    visit("ipc", value.ipc, GpuField::Added);
    visit("allocator_settings", value.allocator_settings, GpuField::Added);
    visit("is_trace_cut_short", value.is_trace_cut_short, GpuField::Added);
  }
}

template <typename T>
concept Scalar = std::is_arithmetic_v<T> || std::is_same_v<T, std::string>;
template <typename T>
concept Optional = requires(T value) { value.has_value(); };

template <typename T>
Json write(const T& value) {
  if constexpr (Scalar<T>) {
    return value;
  } else if constexpr (Optional<T>) {
    return value ? write(*value) : Json();
  } else if constexpr (std::ranges::range<T>) {
    Json array = Json::array();
    for (const auto& item : value) array.push_back(write(item));
    return array;
  } else {
    Json object;
    for_each_field(value, [&](const char* name, const auto& field, GpuField /*age*/ = {}) {
      object[name] = write(field);
    });
    return object;
  }
}

template <typename T>
void read(const Json& json, T& value) {
  if constexpr (std::is_same_v<T, std::string>) {
    value = printable(json.get<std::string>());
  } else if constexpr (Scalar<T>) {
    json.get_to(value);
  } else if constexpr (Optional<T>) {
    if (!json.is_null()) read(json, value.emplace());
  } else if constexpr (std::ranges::range<T>) {
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    for_each_field(value, [&](const char* name, auto& field, GpuField age = GpuField::Original) {
      if (age == GpuField::Original || json.contains(name)) read(json.at(name), field);
    });
  }
}

}  // namespace

std::vector<char> encode_gpu_section(const GpuState& gpu) {
  const std::string text = write(gpu).dump(-1, ' ', false, Json::error_handler_t::replace);
  return {text.begin(), text.end()};
}

bool decode_gpu_section(const std::vector<char>& text, GpuState& gpu) {
  try {
    read(Json::parse(text), gpu);
    return true;
  } catch (const Json::exception&) {
    return false;
  }
}

}  // namespace unpin
