// Keeps a norm whose squares overflow from passing for a row of zeros.

#include "compiler/Transforms/Passes.h"
#include "compiler/Transforms/Rewriting.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/ImplicitLocOpBuilder.h"

#include <cmath>

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_EXPOSEOVERFLOW
#include "compiler/Transforms/Passes.h.inc"

namespace {

bool isReduction(Operation *op) {
  return isa<tile::ReduceOp, tile::GroupReduceOp>(op);
}

bool isSum(Operation *op) {
  auto kind = op->getAttrOfType<tile::ReduceKindAttr>("kind");
  return isReduction(op) && kind.getValue() == tile::ReduceKind::Sum;
}

/// The products of two rows, and what is computed from them short of an `exp`.
DenseSet<Value> findSquares(ArrayRef<Operation *> ops) {
  auto isRow = [](Value value) {
    return tile::isTile(value) && !value.getDefiningOp<tile::SplatOp>();
  };
  DenseSet<Value> squares;
  for (Operation *op : ops)
    if ((isa<arith::MulFOp, math::FmaOp>(op) &&
         llvm::all_of(op->getOperands().take_front(2), isRow)) ||
        (!isa<math::ExpOp>(op) &&
         llvm::any_of(op->getOperands(),
                      [&](Value value) { return squares.contains(value); })))
      squares.insert_range(op->getResults());
  return squares;
}

/// The floats that are divided by, back to the nearest reductions. A power that
/// is written with `exp` and `log` may divide too.
DenseSet<Value> findDivisors(ArrayRef<Operation *> ops) {
  DenseSet<Value> divisors, exponents;
  for (Operation *op : llvm::reverse(ops)) {
    if (op->getNumResults() != 1 || isReduction(op) ||
        !isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
      continue;
    bool isExponent = exponents.contains(op->getResult(0));
    if (isExponent || isa<math::ExpOp>(op))
      exponents.insert_range(op->getOperands());
    if (isa<arith::DivFOp>(op))
      divisors.insert(op->getOperand(1));
    if (isa<math::RsqrtOp>(op) || (isa<math::LogOp>(op) && isExponent) ||
        divisors.contains(op->getResult(0)))
      divisors.insert_range(op->getOperands());
  }
  return divisors;
}

void replaceInfinity(Value total) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(total.getUses()));
  ImplicitLocOpBuilder b(total.getLoc(), total.getDefiningOp()->getNextNode());
  auto filled = [&](double number) {
    Value scalar = arith::ConstantOp::create(
        b, b.getFloatAttr(getElementTypeOrSelf(total), number));
    return tile::splatLike(b, b.getLoc(), scalar, total.getType());
  };
  Value overflows = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, total,
                                          filled(HUGE_VAL));
  Value exposed =
      arith::SelectOp::create(b, overflows, filled(std::nan("")), total);
  for (OpOperand *use : uses)
    use->set(exposed);
}

struct ExposeOverflow : impl::ExposeOverflowBase<ExposeOverflow> {
  void runOnOperation() override {
    SmallVector<Operation *> ops = listOps(getOperation());
    DenseSet<Value> squares = findSquares(ops), divisors = findDivisors(ops);
    for (Operation *op : ops)
      if (isSum(op) && squares.contains(op->getResult(0)) &&
          divisors.contains(op->getResult(0)) &&
          isa<FloatType>(getElementTypeOrSelf(op->getResult(0))))
        replaceInfinity(op->getResult(0));
  }
};

} // namespace
} // namespace normc
