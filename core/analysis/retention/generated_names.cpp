#include "analysis/retention/generated_names.h"

#include <absl/strings/ascii.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace unpin {
namespace {

template <typename Fits>
size_t run_of(std::string_view text, Fits fits) {
  return std::ranges::find_if_not(text, fits) - text.begin();
}

/// The length of the address that `text` starts with, or 0.
size_t leading_address(std::string_view text) {
  // Linux puts a heap above 16 MiB or so, and other mappings at addresses of 12 hex digits.
  constexpr uint64_t kLowest = 10'000'000, kAlignment = 8;
  constexpr size_t kLowestDigits = 8, kMappingDigits = 12;
  const auto is_address = [](const std::string& number) {
    const uint64_t value = parse_number(number).value_or(0);
    return value >= kLowest && value % kAlignment == 0;
  };
  const size_t prefix = text.starts_with("0x") ? 2 : 0;
  const size_t hex = run_of(text.substr(prefix), absl::ascii_isxdigit);
  if ((prefix != 0 || hex == kMappingDigits) &&
      is_address("0x" + std::string(text.substr(prefix, hex))))
    return prefix + hex;
  const size_t decimal = run_of(text, absl::ascii_isdigit);
  return decimal >= kLowestDigits && is_address(std::string(text.substr(0, decimal))) ? decimal : 0;
}

}  // namespace

std::string without_addresses(std::string_view name) {
  std::string result;
  while (!name.empty()) {
    const size_t digits = run_of(name, absl::ascii_isdigit);
    const size_t address = digits == 0 ? 0 : leading_address(name);
    const size_t plain = digits != 0 ? digits : run_of(name, std::not_fn(absl::ascii_isdigit));
    const size_t taken = address != 0 ? address : plain;
    result += address != 0 ? "<id>" : name.substr(0, taken);
    name.remove_prefix(taken);
  }
  return result;
}

std::string without_digits(std::string_view name) {
  std::string letters(name);
  std::erase_if(letters, absl::ascii_isdigit);
  return letters;
}

}  // namespace unpin
