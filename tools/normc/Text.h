// Small pieces of lexing that the command line and the file readers share.

#ifndef NORMC_TOOLS_NORMC_TEXT_H
#define NORMC_TOOLS_NORMC_TEXT_H

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <optional>

namespace normc::cli {

/// As in Python, with every character beyond ASCII taken for a letter.
inline bool isIdentifier(std::string_view text) {
  return !text.empty() && !boost::is_digit()(text.front()) &&
         std::ranges::all_of(text, [](unsigned char c) {
           return std::isalnum(c) != 0 || c == '_' || c >= 0x80;
         });
}

/// The NAME of a NAME=VALUE, or nothing for any other text.
inline std::optional<std::string> findAssignedName(const std::string &text) {
  std::string name = text.substr(0, text.find('='));
  return name != text && isIdentifier(name) ? std::optional(name)
                                            : std::nullopt;
}

/// The trimmed items between commas. Empty items are kept.
inline std::vector<std::string> splitAtCommas(std::string_view text) {
  std::vector<std::string> items;
  for (std::string &item : boost::split(items, text, boost::is_any_of(",")))
    boost::trim(item);
  return items;
}

/// Nothing unless all of `text` is a number that fits.
template <typename Number>
std::optional<Number> parseNumber(std::string_view text) {
  Number number{};
  const char *begin = std::to_address(text.begin());
  const char *end = std::to_address(text.end());
  auto [stop, status] = std::from_chars(begin, end, number);
  if (status != std::errc() || stop != end)
    return std::nullopt;
  return number;
}

/// Nothing unless all of `text` is a whole number from 0 to 2^63 - 1.
inline std::optional<int64_t> parseExtent(std::string_view text) {
  return text.starts_with('-') ? std::nullopt : parseNumber<int64_t>(text);
}

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_TEXT_H
