// The grammar of the VALUE in a NAME=VALUE argument.

#ifndef NORMC_TOOLS_NORMC_VALUE_H
#define NORMC_TOOLS_NORMC_VALUE_H

#include "tools/normc/TensorFile.h"

#include <variant>

namespace normc::cli {

/// A `TensorType` comes from a signature such as `bf16[?,4096]`.
using Value =
    std::variant<std::nullptr_t, bool, int64_t, double, DType, std::string,
                 std::vector<int64_t>, TensorType, TensorSource>;

/// Only a word or quoted text is a string, so that a mistyped number or file
/// name is an error here and not a puzzling one inside the kernel.
Value parseValue(const std::string &text);

} // namespace normc::cli

#endif // NORMC_TOOLS_NORMC_VALUE_H
