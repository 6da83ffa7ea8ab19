// Reads numbers from JSON that may be damaged, and prints text that may be.

#ifndef NORMC_SUPPORT_JSON_H
#define NORMC_SUPPORT_JSON_H

#include "support/Error.h"

#include <nlohmann/json.hpp>
#include <utility>

namespace normc {

/// Throws Failure unless it is an integer that fits. The library's own
/// conversion wraps, and is undefined for a large float.
template <typename T>
T readInteger(const nlohmann::ordered_json &json) {
  if (json.is_number_unsigned()
          ? std::in_range<T>(json.get<uint64_t>())
          : json.is_number_integer() && std::in_range<T>(json.get<int64_t>()))
    return json.get<T>();
  throw Failure(ErrorKind::File, (json.is_number() ? json.dump() : "a value") +
                                     " is not an integer in its range");
}

/// The same, for a member that may be absent.
template <typename T>
T readInteger(const nlohmann::ordered_json &object, const char *key, T absent) {
  return object.contains(key) ? readInteger<T>(object[key]) : absent;
}

/// A byte that is not UTF-8, as a path may have, becomes U+FFFD.
inline std::string printJson(const nlohmann::ordered_json &json,
                             int indent = -1) {
  return json.dump(indent, ' ', false,
                   nlohmann::ordered_json::error_handler_t::replace);
}

} // namespace normc

#endif // NORMC_SUPPORT_JSON_H
