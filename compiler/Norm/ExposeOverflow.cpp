// Keeps a norm whose squares overflow from passing for a row of zeros.

#include "compiler/Norm/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/Dialect/Math/IR/Math.h"

#include <cmath>

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_EXPOSEOVERFLOW
#include "compiler/Norm/Passes.h.inc"

namespace {

bool isSum(Operation *op) {
  if (auto group = dyn_cast<norm::GroupReduceOp>(op))
    return group.getKind() == norm::Reduction::Sum;
  auto reduce = dyn_cast<norm::ReduceOp>(op);
  return reduce && (reduce.getKind() == norm::Reduction::Sum ||
                    reduce.getKind() >= norm::Reduction::Mean);
}

/// The values that an `exp` is computed from.
DenseSet<Value> findExponents(ArrayRef<Operation *> ops) {
  DenseSet<Value> exponents;
  for (Operation *op : llvm::reverse(ops))
    if (isa<math::ExpOp>(op) ||
        (op->getNumResults() == 1 && exponents.contains(op->getResult(0))))
      exponents.insert_range(op->getOperands());
  return exponents;
}

/// The operand whose infinity would give a zero. A power that is written with
/// `exp` and `log` has one too.
OpOperand *findDivisor(Operation *op, const DenseSet<Value> &exponents) {
  if (isa<arith::DivFOp>(op))
    return &op->getOpOperand(1);
  if (isa<math::RsqrtOp>(op) ||
      (isa<math::LogOp>(op) && exponents.contains(op->getResult(0))))
    return &op->getOpOperand(0);
  return nullptr;
}

/// Only this use changes, so a comparison still sees the infinity.
void replaceInfinity(OpOperand &use) {
  Builder b(use.getOwner()->getLoc(), use.getOwner());
  Value divisor = use.get();
  Value overflows =
      arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, divisor,
                            filled(b, divisor.getType(), HUGE_VAL));
  use.set(arith::SelectOp::create(
      b, overflows, filled(b, divisor.getType(), std::nan("")), divisor));
}

struct ExposeOverflow : impl::ExposeOverflowBase<ExposeOverflow> {
  void runOnOperation() override {
    SmallVector<Operation *> ops = listOps(getOperation());
    DenseSet<Value> exponents = findExponents(ops);
    // What is computed from a product of two rows, and from a sum of those.
    DenseSet<Value> squares, totals;
    norm::AxisAnalysis axes;
    auto isRow = [&](Value value) {
      return norm::isRowwise(getOperation())
                 ? axes.variesAlong(value, norm::columnAxis)
                 : axes.of(value).any();
    };
    for (Operation *op : ops) {
      if (op->getNumResults() != 1 || isa<math::ExpOp>(op) ||
          !isa<FloatType>(op->getResult(0).getType()))
        continue;
      if (OpOperand *divisor = findDivisor(op, exponents);
          divisor && totals.contains(divisor->get()))
        replaceInfinity(*divisor);
      auto takes = [&](const DenseSet<Value> &values) {
        return llvm::any_of(op->getOperands(), [&](Value value) {
          return values.contains(value);
        });
      };
      auto reduce = dyn_cast<norm::ReduceOp>(op);
      if (takes(totals) || (isSum(op) && takes(squares)) ||
          (reduce && reduce.getMean()))
        totals.insert(op->getResult(0));
      if (takes(squares) ||
          (isa<arith::MulFOp, math::FmaOp>(op) &&
           llvm::all_of(op->getOperands().take_front(2), isRow)))
        squares.insert(op->getResult(0));
    }
  }
};

} // namespace
} // namespace normc
