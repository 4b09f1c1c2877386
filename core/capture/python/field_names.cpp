#include "capture/python/field_names.h"

#include <absl/strings/str_split.h>

#include <algorithm>
#include <array>
#include <vector>

#include "base/file.h"
#include "base/text.h"

namespace unpin::python {
namespace {

using platform::kWord;

void add_run(uint64_t offset, std::initializer_list<std::string_view> run, FieldNames& names) {
  for (const std::string_view name : run) {
    names.emplace(offset, name);
    offset += kWord;
  }
}

/// With the names that the same classes have in asyncio's Python code.
void add_future_fields(const Layout& layout, uint64_t size, FieldNames& names) {
  constexpr uint64_t kSizeWithoutTraceback = 144;
  add_run(32, {"_callback_context", "_callbacks", "_exception"}, names);
  const bool has_traceback = layout.minor > 10 || size != kSizeWithoutTraceback;
  if (has_traceback) names.emplace(56, "_exception_tb");
  add_run(has_traceback ? 64 : 56, {"_result", "_source_traceback", "_cancel_message"}, names);
  if (layout.minor >= 14) names.emplace(96, "_asyncio_awaited_by");
  // Before 3.11 it is the middle one of an exception's type, value and traceback.
  names.emplace(layout.minor >= 13 ? 88 : size - (layout.minor >= 11 ? 1 : 3) * kWord,
                "_cancelled_exc");
}

void add_standard_fields(const Values& values, const Layout& layout, Address type,
                         FieldNames& names) {
  const std::string name = values.type_name(type);
  const auto is = [&](std::string_view plain) {
    return name == plain || name == "_asyncio." + std::string(plain);
  };
  if (name == "_asyncio.Future") {
    add_future_fields(layout, values.basic_size(type), names);
  } else if (name == "_asyncio.Task") {
    const uint64_t future = values.basic_size(values.field(type, abi::kTpBase));
    add_run(future + (layout.minor >= 13 ? kWord : 0),
            {"_fut_waiter", "_coro", "_name", "_context"}, names);
  } else if (is("TaskStepMethWrapper") || is("TaskWakeupMethWrapper")) {
    names.emplace(abi::kObjectHeader, "__self__");
  } else if (is("FutureIter")) {
    names.emplace(abi::kObjectHeader, "future");
  }
}

void add_getter_fields(Memory& memory, const Values& values, Address type, FieldNames& names) {
  constexpr uint64_t kEntrySize = 40, kMostEntries = 512;
  const ByteAt byte_at = [&](Address address) { return memory.get<uint8_t>(address); };
  Address entry = values.field(type, abi::kTpGetSet);
  for (uint64_t count = 0; count < kMostEntries && memory.word(entry) != 0;
       ++count, entry = entry + kEntrySize) {
    if (const auto offset =
            memory.architecture().field_returned_by(memory.pointer(entry + kWord), byte_at))
      names.emplace(values.in_body(*offset), memory.c_string(memory.pointer(entry)));
  }
}

/// A package that lets others `cimport` its classes has a .pxd file beside each extension.
void add_cython_fields(Memory& memory, const Values& values, Address type, PxdFiles& files,
                       FieldNames& names) {
  constexpr uint64_t kTpDealloc = 48;
  const auto has = [&](Address layer, std::string_view name) {
    return values.lookup(values.field(layer, abi::kTpDict), name) != Address::Null;
  };
  const bool has_methods = has(type, "__pyx_vtable__");
  if (!has_methods && !has(type, "__reduce_cython__") && !has(type, "__setstate__")) return;
  const Address base = values.field(type, abi::kTpBase);
  const uint64_t start =
      values.basic_size(base) + (has_methods && !has(base, "__pyx_vtable__") ? kWord : 0);
  std::string name = values.type_name(type);
  name.erase(0, name.rfind('.') + 1);
  for (const std::string& path : memory.paths_to_file_at(values.field(type, kTpDealloc))) {
    const std::string pxd = path.substr(0, path.find('.', path.rfind('/') + 1)) + ".pxd";
    names.merge(fields_in_pxd(files.declaration(pxd, name), name, start, values.basic_size(type)));
  }
}

std::vector<std::string> words_of(std::string_view text) {
  return absl::StrSplit(std::string(text), absl::ByAnyChar(" \t\r*():"), absl::SkipEmpty());
}

/// Of a C number whose type has these words. Any other type is taken to be an object.
uint64_t size_of_c_type(std::span<const std::string> words) {
  const auto has = [&](std::initializer_list<std::string_view> names) {
    return std::ranges::find_first_of(words, names) != words.end();
  };
  if (has({"char", "int8_t", "uint8_t", "bool"})) return 1;
  if (has({"short", "int16_t", "uint16_t"})) return 2;
  return !has({"long"}) && has({"int", "bint", "unsigned", "float", "int32_t", "uint32_t"}) ? 4
                                                                                            : kWord;
}

/// Returns the offset after the fields that one line declares.
uint64_t add_declared(const std::string& line, const std::vector<std::string>& words,
                      uint64_t start, FieldNames& names) {
  const std::vector<std::string> declared = absl::StrSplit(line, ',');
  for (const std::string& one : declared) {
    const std::vector<std::string> own = words_of(one);
    if (own.empty() || own.back() == "pass") continue;
    const uint64_t size = one.find('*') != std::string::npos ? kWord : size_of_c_type(words);
    start = (start + size - 1) / size * size;
    if (size == kWord) names.emplace(start, own.back());
    start += size;
  }
  return start;
}

}  // namespace

FieldNames fields_in_pxd(std::string_view text, std::string_view type, uint64_t start,
                         uint64_t end) {
  FieldNames names;
  bool is_inside = false;
  int open_brackets = 0;
  while (!text.empty()) {
    const std::string_view whole = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(text.size(), whole.size() + 1));
    if (!is_inside && whole.find(type) == std::string_view::npos) continue;
    if (!is_inside) open_brackets = 0;
    const std::string line(whole.substr(0, whole.find('#')));
    const std::vector<std::string> words = words_of(line);
    const bool is_function = open_brackets != 0 || line.find('(') != std::string::npos;
    open_brackets +=
        static_cast<int>(std::ranges::count(line, '(') - std::ranges::count(line, ')'));
    if (words.empty()) continue;
    if (line[0] != ' ' && line[0] != '\t') {
      const auto keyword = std::ranges::find(words, "class");
      is_inside = words.end() - keyword > 1 && keyword[1] == type;
    }
    if (!is_inside || is_function || line.find_first_of(":@") != std::string::npos) continue;
    start = add_declared(line, words, start, names);
  }
  return (start + kWord - 1) / kWord * kWord == end ? names : FieldNames();
}

std::string_view PxdFiles::declaration(const std::string& path, const std::string& type) {
  const auto [file, is_new] = classes_by_path_.try_emplace(path);
  const std::string text = is_new ? read_or_empty(path) : "";
  std::string* current = nullptr;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    if (!line.empty() && line[0] != ' ' && line[0] != '\t') {
      const std::vector<std::string> words = words_of(std::string(line.substr(0, line.find('#'))));
      const auto keyword = std::ranges::find(words, "class");
      if (!words.empty()) current = words.end() - keyword > 1 ? &file->second[keyword[1]] : nullptr;
    }
    if (current != nullptr) current->append(line.begin(), line.end()).push_back('\n');
  }
  const auto found = file->second.find(type);
  return found == file->second.end() ? std::string_view() : found->second;
}

void add_field_names(Memory& memory, const Layout& layout, Address type, PxdFiles& files,
                     FieldNames& names) {
  const Values values(memory, layout);
  add_standard_fields(values, layout, type, names);
  add_getter_fields(memory, values, type, names);
  add_cython_fields(memory, values, type, files, names);
}

}  // namespace unpin::python
