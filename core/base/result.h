#pragma once

#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace unpin {

/// What went wrong and what to do about it. Each is a whole sentence.
struct Error {
  std::string cause;
  std::string remedy;
};

template <typename T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::unexpected<Error>(std::move(error)); }

inline tl::unexpected<Error> fail(std::string cause, std::string remedy) {
  return fail(Error{std::move(cause), std::move(remedy)});
}

}  // namespace unpin
