// The exception that ends a command, and helpers for wording its message.

#ifndef NORMC_TOOLS_NORMC_ERROR_H
#define NORMC_TOOLS_NORMC_ERROR_H

#include <cstdint>
#include <sstream>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>
#include <vector>

namespace normc::cli {

/// Prints each part after the other into one string.
template <typename... Parts>
std::string concat(const Parts &...parts) {
  std::ostringstream text;
  (text << ... << parts);
  return text.str();
}

/// A failure that the user can act on. `main` prints it and exits with 1.
class Error : public std::runtime_error {
public:
  template <typename... Parts>
  explicit Error(const Parts &...parts)
      : std::runtime_error(concat(parts...)) {}
};

/// Runs `action`, and puts `context` before the cause of its failure.
auto inContext(std::string_view context, auto action) try {
  return action();
} catch (const Error &error) {
  throw Error(context, ": ", error.what());
} catch (const std::system_error &error) {
  throw Error(context, ": ", error.code().message());
}

/// With no control character that a terminal would act on.
std::string printable(std::string_view text);

/// Quotes text that came out of a file: shortened, and printable.
std::string quote(std::string_view text);

/// "a, b, c", cut short where a checkpoint's thousand names would flood the
/// screen.
std::string listOf(const std::vector<std::string> &names);

/// "1 result", "2 results".
std::string countOf(uint64_t count, std::string_view noun);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_ERROR_H
