// The shapes of a tensor function's results, as Python expressions of its
// arguments.

#include "runtime/Aot/CSource.h"

#include "llvm/ADT/StringExtras.h"

namespace normc {
namespace {

struct Expression {
  enum Precedence : uint8_t { Comparison, Sum, Product, Atom };

  std::string asOperand(int least) const {
    return precedence < least ? "(" + text + ")" : text;
  }

  /// Empty if it has no spelling.
  std::string text;
  Precedence precedence = Atom;
};

Expression spellLeaf(const Formula &leaf,
                     const std::vector<std::string> &operands) {
  if (leaf.op == Formula::Constant)
    return {std::to_string(leaf.lhs)};
  if (leaf.lhs < 0 || leaf.lhs >= std::ssize(operands))
    return {};
  const std::string &name = operands[leaf.lhs];
  switch (leaf.op) {
  case Formula::Extent:
    return {name + ".shape[" + std::to_string(leaf.rhs) + "]"};
  case Formula::Stride:
    return {name + ".stride(" + std::to_string(leaf.rhs) + ")"};
  case Formula::Number:
    return {name};
  default:
    return {};
  }
}

Expression spell(Formula::Op op, const Expression &lhs, const Expression &rhs) {
  // Formulas share their operands, so each could double the text.
  constexpr size_t longest = 400;
  if (lhs.text.empty() || rhs.text.empty() ||
      lhs.text.size() + rhs.text.size() > longest)
    return {};
  auto infix = [&](const char *sign, Expression::Precedence own) {
    // Python chains comparisons.
    bool chains = own == Expression::Comparison;
    return Expression{
        lhs.asOperand(own + chains) + sign + rhs.asOperand(own + 1), own};
  };
  switch (op) {
  case Formula::Add:
    return infix(" + ", Expression::Sum);
  case Formula::Subtract:
    return infix(" - ", Expression::Sum);
  case Formula::Multiply:
    return infix(" * ", Expression::Product);
  case Formula::FloorDivide:
    return infix(" // ", Expression::Product);
  case Formula::Remainder:
    return infix(" % ", Expression::Product);
  case Formula::Less:
    return infix(" < ", Expression::Comparison);
  case Formula::Equal:
    return infix(" == ", Expression::Comparison);
  case Formula::Minimum:
    return {"min(" + lhs.text + ", " + rhs.text + ")"};
  case Formula::Maximum:
    return {"max(" + lhs.text + ", " + rhs.text + ")"};
  default:
    return {};
  }
}

} // namespace

std::vector<std::string> describeShapes(const StoredInstance &instance,
                                        const Declaration &declaration) {
  std::vector<std::string> operands, shapes;
  for (auto [type, parameter] :
       llvm::zip(instance.types, declaration.parameters))
    if (type.kind != ArgumentType::Known)
      operands.push_back(parameter.name);
  std::vector<Expression> spelt;
  spelt.reserve(instance.typing.formulas.size());
  for (const Formula &formula : instance.typing.formulas)
    spelt.push_back(formula.isLeaf() ? spellLeaf(formula, operands)
                                     : spell(formula.op, spelt[formula.lhs],
                                             spelt[formula.rhs]));
  auto spellExtent = [&](FormulaId extent) {
    return spelt[extent].text.empty() ? "..." : spelt[extent].text;
  };
  shapes.reserve(instance.typing.shapes.size());
  for (const ResultShape &shape : instance.typing.shapes)
    shapes.push_back(
        "[" + llvm::join(llvm::map_range(shape.extents, spellExtent), ", ") +
        "]");
  return shapes;
}

} // namespace normc
