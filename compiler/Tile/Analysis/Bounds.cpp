#include "compiler/Tile/Analysis/Bounds.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace normc {

std::optional<Bound> Bound::of(Value mask) {
  auto compare = mask.getDefiningOp<arith::CmpIOp>();
  if (!compare || tile::hasRows(mask))
    return std::nullopt;
  Value range = compare.getLhs(), limit = compare.getRhs();
  if (compare.getPredicate() == arith::CmpIPredicate::sgt)
    std::swap(range, limit);
  else if (compare.getPredicate() != arith::CmpIPredicate::slt)
    return std::nullopt;
  auto narrow = range.getDefiningOp<arith::TruncIOp>();
  if (narrow && getElementTypeOrSelf(range).isInteger(32) &&
      tile::lengthOf(range) <= INT32_MAX)
    range = narrow.getIn();
  if (!range.getDefiningOp<tile::RangeOp>())
    return std::nullopt;
  if (APInt constant; matchPattern(limit, m_ConstantInt(&constant)))
    return Bound{.constant = constant.getSExtValue()};
  if (auto splat = limit.getDefiningOp<tile::SplatOp>(); splat && !narrow)
    return Bound{.value = splat.getScalar()};
  return std::nullopt;
}

static bool implies(Value condition, Value mask) {
  auto both = condition ? condition.getDefiningOp<arith::AndIOp>() : nullptr;
  return condition == mask ||
         (both && llvm::is_contained(both.getOperands(), mask));
}

bool doesNothingUnless(Value mask, Operation *sink) {
  if (auto store = dyn_cast<tile::StoreOp>(sink))
    return implies(store.getMask(), mask);
  auto reduce = dyn_cast<tile::ReduceOp>(sink);
  auto select =
      reduce ? reduce.getTile().getDefiningOp<arith::SelectOp>() : nullptr;
  if (!select || select.getCondition() != mask)
    return false;
  Value other = select.getFalseValue();
  if (APInt integer; matchPattern(other, m_ConstantInt(&integer)))
    switch (reduce.getKind()) {
    case tile::ReduceKind::Max:
      return integer.isMinSignedValue();
    case tile::ReduceKind::Min:
      return integer.isMaxSignedValue();
    case tile::ReduceKind::UnsignedMin:
      return integer.isMaxValue();
    default:
      return integer.isZero();
    }
  switch (reduce.getKind()) {
  case tile::ReduceKind::Sum:
    return matchPattern(other, m_AnyZeroFloat());
  case tile::ReduceKind::Maximum:
    return matchPattern(other, m_NegInfFloat());
  case tile::ReduceKind::Minimum:
    return matchPattern(other, m_PosInfFloat());
  default:
    return matchPattern(other, m_NaNFloat());
  }
}

} // namespace normc
