// Integer arithmetic on a call's extents, strides and numbers. It is how code
// for a tensor function says which calls it serves, and what its kernels get.

#ifndef NORMC_SUPPORT_FORMULAS_H
#define NORMC_SUPPORT_FORMULAS_H

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace normc {

/// A formula's place in its list.
using FormulaId = int32_t;

struct Formula {
  enum Op : uint8_t {
    /// `lhs` itself.
    Constant,
    // Of the operand `lhs`, and its dimension `rhs`. Strides count elements.
    Extent,
    Stride,
    Address,
    /// The bits of an int64 or a float64.
    Number,
    /// Of a result: the input that is the very same tensor, or -1.
    Twin,
    // Of the loaded kernel of step `lhs`.
    ResidentBlocks,
    RowsPerBlock,
    // Of the earlier formulas `lhs` and `rhs`. Division is Python's.
    Add,
    Subtract,
    Multiply,
    FloorDivide,
    Remainder,
    Minimum,
    Maximum,
    /// The largest power of two that divides both.
    Alignment,
    Less,
    Equal,
    /// A guard: the two must be equal.
    Require,
    /// A guard that decides only the memory format of results.
    RequireFormat,
  };

  Op op = Constant;
  int64_t lhs = 0;
  int32_t rhs = 0;

  bool isLeaf() const { return op < Add; }
  bool isGuard() const { return op >= Require; }

  /// "mul 3 4". Throws Failure.
  static Formula parse(const std::string &text);
  std::string str() const;

  auto operator<=>(const Formula &) const = default;
};

using Formulas = std::vector<Formula>;

/// Nothing for a guard that fails, an overflow or a division by zero.
inline std::optional<int64_t> apply(Formula::Op op, int64_t a, int64_t b) {
  int64_t result = 0;
  bool fails = false;
  switch (op) {
  case Formula::Add:
    fails = __builtin_add_overflow(a, b, &result);
    break;
  case Formula::Subtract:
    fails = __builtin_sub_overflow(a, b, &result);
    break;
  case Formula::Multiply:
    fails = __builtin_mul_overflow(a, b, &result);
    break;
  case Formula::FloorDivide:
  case Formula::Remainder: {
    if (b == 0 || a == INT64_MIN)
      return std::nullopt;
    bool roundsDown = a % b != 0 && (a < 0) != (b < 0);
    return op == Formula::Remainder ? a % b + roundsDown * b
                                    : a / b - roundsDown;
  }
  case Formula::Minimum:
    return std::min(a, b);
  case Formula::Maximum:
    return std::max(a, b);
  case Formula::Alignment: {
    auto bits = static_cast<uint64_t>(a | b);
    return static_cast<int64_t>(bits & -bits);
  }
  case Formula::Less:
    return a < b;
  case Formula::Equal:
    return a == b;
  default:
    fails = a != b;
  }
  return fails ? std::nullopt : std::optional(result);
}

/// Appends each formula's value to `values`, which has those of any formulas
/// before them. Stops at one that has none, and returns false.
template <typename Values, typename ReadLeaf>
bool evaluate(const Formulas &formulas, Values &values, ReadLeaf readLeaf) {
  for (const Formula &formula : formulas) {
    std::optional<int64_t> value =
        formula.op == Formula::Constant ? formula.lhs
        : formula.isLeaf()
            ? readLeaf(formula)
            : apply(formula.op, values[formula.lhs], values[formula.rhs]);
    if (!value)
      return false;
    values.push_back(*value);
  }
  return true;
}

} // namespace normc

#endif // NORMC_SUPPORT_FORMULAS_H
