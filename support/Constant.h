// A value that is known at compile time.

#ifndef NORMC_SUPPORT_CONSTANT_H
#define NORMC_SUPPORT_CONSTANT_H

#include "support/DType.h"

#include <string>
#include <variant>
#include <vector>

namespace normc {

using None = std::monostate;
/// A tuple, which only a tensor function takes.
using Integers = std::vector<int64_t>;
using Constant =
    std::variant<None, bool, int64_t, double, std::string, DType, Integers>;

/// As Python would print it.
std::string toString(const Constant &constant);

} // namespace normc

#endif // NORMC_SUPPORT_CONSTANT_H
