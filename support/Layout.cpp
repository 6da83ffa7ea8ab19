#include "support/Layout.h"

#include "support/Error.h"

#include <sstream>

namespace normc {

/// Artifacts hold these.
static constexpr std::array<std::string_view, Slot::AllFittingSpans + 1>
    kindNames{"read",
              "written",
              "number",
              "stride",
              "column_stride",
              "extent",
              "width",
              "programs",
              "sharers",
              "rows_per_block",
              "shared_rows",
              "iterations",
              "partials",
              "columns",
              "formula",
              "spans",
              "all_spans",
              "fitting_spans",
              "all_fitting_spans"};

Slot Slot::parse(const std::string &text) {
  std::istringstream words(text);
  std::string name;
  Slot slot{};
  words >> name >> slot.operand >> slot.axis;
  const auto *found = std::ranges::find(kindNames, name);
  slot.kind = static_cast<Kind>(found - kindNames.begin());
  if (!words || found == kindNames.end() || slot.operand < 0 ||
      slot.axis < (slot.kind >= Spans))
    throw Failure(ErrorKind::File, "a kernel has a parameter of no known kind");
  return slot;
}

std::string Slot::str() const {
  return std::string(kindNames[kind]) + " " + std::to_string(operand) + " " +
         std::to_string(axis);
}

} // namespace normc
