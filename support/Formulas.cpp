#include "support/Formulas.h"

#include "support/Error.h"

#include <algorithm>
#include <array>
#include <sstream>

namespace normc {

/// Artifacts hold these.
static constexpr std::array<std::string_view, Formula::RequireFormat + 1>
    opNames{"constant",
            "extent",
            "stride",
            "address",
            "number",
            "twin",
            "resident_blocks",
            "rows_per_block",
            "add",
            "sub",
            "mul",
            "floordiv",
            "mod",
            "min",
            "max",
            "alignment",
            "lt",
            "eq",
            "require",
            "require_format"};

Formula Formula::parse(const std::string &text) {
  std::istringstream words(text);
  std::string name;
  Formula formula;
  words >> name >> formula.lhs >> formula.rhs;
  const auto *found = std::ranges::find(opNames, name);
  if (!words || found == opNames.end())
    throw Failure(ErrorKind::File, "a formula is of no known kind");
  formula.op = static_cast<Op>(found - opNames.begin());
  return formula;
}

std::string Formula::str() const {
  return std::string(opNames[op]) + " " + std::to_string(lhs) + " " +
         std::to_string(rhs);
}

} // namespace normc
