#include "tools/normc/Error.h"

#include <algorithm>

namespace normc::cli {

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char c) { return c < ' ' || c == 0x7f; }, '?');
  return shown;
}

std::string quote(std::string_view text) {
  constexpr size_t maxLength = 120;
  size_t length = std::min(text.size(), maxLength);
  // The cut must not fall inside a character.
  while (length > 0 && length < text.size() && (text[length] & 0xC0) == 0x80)
    --length;
  return concat("'", printable(text.substr(0, length)),
                length < text.size() ? "...'" : "'");
}

std::string listOf(const std::vector<std::string> &names) {
  constexpr size_t maxNames = 20;
  std::string list;
  for (size_t i = 0; i < std::min(names.size(), maxNames); ++i)
    list += (i == 0 ? "" : ", ") + names[i];
  if (names.size() > maxNames)
    list += concat(" and ", names.size() - maxNames, " more");
  return list;
}

std::string countOf(uint64_t count, std::string_view noun) {
  return concat(count, " ", noun, count == 1 ? "" : "s");
}

} // namespace normc::cli
