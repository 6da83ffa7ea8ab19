// Formulas under construction, each with its value in the call at hand. What
// the compiler learns from such a value becomes a guard, so the code that it
// makes serves exactly the calls that would have led to it.

#ifndef NORMC_COMPILER_NORM_SIZES_H
#define NORMC_COMPILER_NORM_SIZES_H

#include "support/Formulas.h"

#include <map>

namespace normc {

/// An argument that is not Known, or a result, of the call at hand.
struct ExampleOperand {
  std::vector<int64_t> shape, strides;
  /// For each dimension: whether its extent only stands in for any.
  std::vector<bool> isOpen;
  uint64_t address = 0;
  /// Of a number.
  uint64_t bits = 0;
  int32_t twin = -1;
};
using Example = std::vector<ExampleOperand>;

class Sizes;

class Size {
public:
  Size() = default;
  Size(Sizes *owner, FormulaId id) : owner(owner), id(id) {}

  FormulaId getId() const { return id; }
  /// No guard comes of these four.
  int64_t getExample() const;
  bool isConstant() const;
  /// Whether it is a constant, or follows from sizes that `fix` has pinned.
  bool isFixed() const;
  /// Whether the example only stands in for any value.
  bool isOpen() const;

  Size apply(Formula::Op op, Size other) const;
  Size apply(Formula::Op op, int64_t other) const;
  Size operator+(auto other) const { return apply(Formula::Add, other); }
  Size operator-(auto other) const { return apply(Formula::Subtract, other); }
  Size operator*(auto other) const { return apply(Formula::Multiply, other); }
  Size operator/(auto other) const {
    return apply(Formula::FloorDivide, other);
  }
  Size operator%(auto other) const { return apply(Formula::Remainder, other); }
  Size min(auto other) const { return apply(Formula::Minimum, other); }
  Size max(auto other) const { return apply(Formula::Maximum, other); }
  Size ceilDiv(auto other) const { return (*this + other - 1) / other; }

  // Each of these adds a guard, and may be called for that alone.

  int64_t pin() const;
  /// Pins it, so that kernels may take it for a constant.
  void fix() const;
  bool equals(auto other) const { return apply(Formula::Equal, other).pin(); }
  bool isBelow(auto other) const { return apply(Formula::Less, other).pin(); }
  /// The largest power of two, up to `limit`, that divides it. Code for an open
  /// size also serves those that are aligned better.
  int64_t findAlignment(int64_t limit) const;

  // These are for choices that are right either way, and guard no open size.

  /// False of an open size.
  bool isSurely(int64_t number) const { return !isOpen() && equals(number); }
  /// False of an open size.
  bool isAtMost(int64_t limit) const { return !isOpen() && isBelow(limit + 1); }

private:
  Sizes *owner = nullptr;
  FormulaId id = 0;
};

class Sizes {
public:
  /// The `earlier` formulas keep their places. The call must meet their guards.
  explicit Sizes(Example example, const Formulas &earlier = {});
  Sizes(const Sizes &) = delete;
  Sizes &operator=(const Sizes &) = delete;

  Size at(FormulaId id) { return {this, id}; }
  Size constant(int64_t value) { return add({Formula::Constant, value}); }
  Size leaf(Formula::Op op, int32_t operand, int32_t dimension = 0) {
    return add({op, operand, dimension});
  }
  /// As Size::pin, for what decides only the memory format of results.
  int64_t pinForFormat(Size size);

  const Example &getExample() const { return example; }
  const Formulas &getFormulas() const { return formulas; }
  /// Whether any arithmetic has overflowed or divided by zero.
  bool hasFailed() const { return failed; }

private:
  friend class Size;

  Size add(Formula formula);
  Size append(Formula formula);
  Size combine(Formula::Op op, Size lhs, Size rhs);

  Example example;
  Formulas formulas;
  std::vector<int64_t> values;
  std::vector<bool> open, fixed;
  std::map<Formula, FormulaId> known;
  bool failed = false;
};

} // namespace normc

#endif // NORMC_COMPILER_NORM_SIZES_H
