// What a launch must know of a kernel that has been typed. Plain data.

#ifndef NORMC_SUPPORT_TYPING_H
#define NORMC_SUPPORT_TYPING_H

#include "support/ArgumentType.h"
#include "support/Formulas.h"

#include <string>
#include <vector>

namespace normc {

/// How a pointer-level kernel uses an argument, which says what is worth
/// specialising on. An integer with no role, such as a row count, never is.
struct ArgumentRole {
  /// A pointer that is stored through.
  bool isStored = false;
  /// An integer in the offsets or the mask of a tile: its alignment matters.
  bool isOffset = false;
  /// An integer that multiplies a range: it matters whether it is 1.
  bool isStride = false;
  /// An integer that says where rows, or their parts, end: its value matters.
  bool isWidth = false;
  /// The length of the longest tiles that are accessed, if every such access is
  /// masked by `arange(0, length) < n`, and this argument is one such n.
  int64_t boundedLength = 0;
};

struct ResultShape {
  std::vector<FormulaId> extents;
  /// Its dimensions as they lie in memory, from the outermost in.
  std::vector<int32_t> order;
  /// The operands that its gradient reaches.
  std::vector<int32_t> sources;
};

/// A changed argument stays out of autograd, so no gradient can come back
/// through it to an operand that its new value depends on.
struct LostGradient {
  int32_t operand;
  /// The error for a call that wants one, at the line of the write.
  std::string refusal;
};

struct Typing {
  /// Of a row function or a tensor function.
  std::vector<ArgumentType> results;
  bool returnsTuple = false;
  /// Of a pointer-level kernel: one for each argument that is not Known.
  std::vector<ArgumentRole> roles;

  // Of a tensor function.

  /// Their guards say which calls it has been typed for.
  Formulas formulas;
  /// One for each result.
  std::vector<ResultShape> shapes;
  /// The operands that it changes in place. Their new values follow its
  /// results.
  std::vector<int32_t> updated;
  /// Those of them of which it writes only the rows that an index picks.
  std::vector<int32_t> scattered;
  /// An artifact has none, as its derivatives have been derived already.
  std::vector<LostGradient> lostGradients;
  /// Whether its results are a rank's partial ones, which are to be exchanged.
  bool isPartial = false;
};

} // namespace normc

#endif // NORMC_SUPPORT_TYPING_H
