#include "compiler/Norm/Sizes.h"

#include <algorithm>
#include <span>

namespace normc {

int64_t Size::getExample() const { return owner->values[id]; }
bool Size::isOpen() const { return owner->open[id]; }
bool Size::isConstant() const {
  return owner->formulas[id].op == Formula::Constant;
}

Size Size::apply(Formula::Op op, Size other) const {
  return owner->combine(op, *this, other);
}
Size Size::apply(Formula::Op op, int64_t other) const {
  return apply(op, owner->constant(other));
}

int64_t Size::pin() const {
  apply(Formula::Require, getExample());
  return getExample();
}

bool Size::isFixed() const { return owner->fixed[id]; }

void Size::fix() const {
  pin();
  std::vector<bool> &fixed = owner->fixed;
  fixed[id] = true;
  for (size_t i = id + 1; i < fixed.size(); ++i)
    if (Formula later = owner->formulas[i]; !later.isLeaf())
      fixed[i] = fixed[i] || (fixed[later.lhs] && fixed[later.rhs]);
}

int64_t Size::findAlignment(int64_t limit) const {
  if (!isOpen())
    return apply(Formula::Alignment, limit).pin();
  // Only of a product is it sure that odd extents give the least alignment.
  std::vector<bool> isProduct;
  for (Formula each : std::span(owner->formulas).first(id + 1))
    isProduct.push_back(!owner->open[isProduct.size()] ||
                        each.op <= Formula::Address ||
                        (each.op == Formula::Multiply && isProduct[each.lhs] &&
                         isProduct[each.rhs]));
  int64_t found =
      isProduct.back() ? apply(Formula::Alignment, limit).getExample() : 1;
  return found > 1 ? apply(Formula::Alignment, found).pin() : 1;
}

Sizes::Sizes(Example example, const Formulas &earlier)
    : example(std::move(example)) {
  for (Formula formula : earlier)
    append(formula);
}

int64_t Sizes::pinForFormat(Size size) {
  size.apply(Formula::RequireFormat, size.getExample());
  return size.getExample();
}

Size Sizes::add(Formula formula) {
  auto found = known.find(formula);
  return found == known.end() ? append(formula) : at(found->second);
}

Size Sizes::append(Formula formula) {
  auto [op, lhs, rhs] = formula;
  std::optional<int64_t> value = lhs;
  bool isOpen = false;
  if (!formula.isLeaf()) {
    value = normc::apply(op, values[lhs], values[rhs]);
    isOpen = open[lhs] || open[rhs];
  } else if (op >= Formula::ResidentBlocks) {
    value = 1;
    isOpen = true;
  } else if (op == Formula::Extent || op == Formula::Stride) {
    const ExampleOperand &tensor = example[lhs];
    value = (op == Formula::Extent ? tensor.shape : tensor.strides)[rhs];
    isOpen = op == Formula::Extent ? tensor.isOpen[rhs]
                                   : std::ranges::count(tensor.isOpen, true);
  } else if (op != Formula::Constant) {
    const ExampleOperand &operand = example[lhs];
    value = op == Formula::Twin      ? operand.twin
            : op == Formula::Address ? static_cast<int64_t>(operand.address)
                                     : static_cast<int64_t>(operand.bits);
  }
  failed |= !value;
  auto id = static_cast<FormulaId>(formulas.size());
  formulas.push_back(formula);
  values.push_back(value.value_or(0));
  open.push_back(isOpen);
  fixed.push_back(formula.isLeaf() ? op == Formula::Constant
                                   : fixed[lhs] && fixed[rhs]);
  known.emplace(formula, id);
  return at(id);
}

Size Sizes::combine(Formula::Op op, Size lhs, Size rhs) {
  auto is = [](Size size, int64_t number) {
    return size.isConstant() && size.getExample() == number;
  };
  bool areSame = lhs.getId() == rhs.getId();
  if ((lhs.isConstant() && rhs.isConstant()) ||
      (areSame && (op >= Formula::Less || op == Formula::Subtract))) {
    std::optional<int64_t> value =
        normc::apply(op, lhs.getExample(), rhs.getExample());
    failed |= !value;
    return constant(value.value_or(0));
  }
  bool commutes = op == Formula::Add || op == Formula::Multiply;
  if (commutes &&
      (lhs.isConstant() || (!rhs.isConstant() && rhs.getId() < lhs.getId())))
    std::swap(lhs, rhs);
  if (op == Formula::Multiply && is(rhs, 0))
    return rhs;
  if (op <= Formula::FloorDivide && is(rhs, op >= Formula::Multiply))
    return lhs;
  return add({op, lhs.getId(), rhs.getId()});
}

} // namespace normc
