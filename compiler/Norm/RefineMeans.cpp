// Makes `x - mean(x)` exact on a constant row, and accurate far from zero.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Passes.h"

#include "mlir/IR/Matchers.h"

#include <cmath>

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_REFINEMEANS
#include "compiler/Norm/Passes.h.inc"

namespace {

/// `sum(term(row))`, perhaps times or over a scalar, that is subtracted from
/// that row. The term weights or masks the row, or is the row itself.
struct Mean {
  Value value, row;
  norm::ReduceOp sum;

  bool isPlain() { return sum.getValue() == row; }
  Operation *getScaling() {
    return value == sum ? nullptr : value.getDefiningOp();
  }
};

/// Whether the op's result is a multiple of its operand `value`.
bool isLinearIn(Operation *op, Value value) {
  if (!op || llvm::count(op->getOperands(), value) != 1)
    return false;
  if (auto select = dyn_cast<arith::SelectOp>(op)) {
    return matchPattern(
        select->getOperand(select.getTrueValue() == value ? 2 : 1),
        m_AnyZeroFloat());
  }
  return isa<arith::MulFOp>(op) ||
         (isa<arith::DivFOp>(op) && op->getOperand(0) == value);
}

/// What an addend is the negative of, or a subtrahend is.
Value findSubtracted(Value term, bool isNegated) {
  while (auto negation = term.getDefiningOp<arith::NegFOp>()) {
    isNegated = !isNegated;
    term = negation.getOperand();
  }
  return isNegated ? term : Value();
}

std::optional<Mean> matchCentring(Operation *op, norm::AxisAnalysis &axes) {
  for (unsigned i = 0; isa<arith::AddFOp, arith::SubFOp>(op) && i < 2; ++i) {
    Value row = op->getOperand(i);
    Value mean = findSubtracted(op->getOperand(1 - i), isa<arith::SubFOp>(op));
    Operation *last = mean ? mean.getDefiningOp() : nullptr;
    if (!last)
      continue;
    for (Value total :
         llvm::concat<Value>(last->getResults(), last->getOperands()))
      if (auto sum = total.getDefiningOp<norm::ReduceOp>();
          sum && sum.getKind() == norm::Reduction::Sum &&
          axes.variesAlong(row, sum.getAxes()) &&
          !axes.variesAlong(mean, sum.getAxes()) &&
          (total == mean ||
           (isLinearIn(last, total) && !isa<arith::SelectOp>(last))) &&
          (sum.getValue() == row
               ? total != mean
               : isLinearIn(sum.getValue().getDefiningOp(), row)))
        return Mean{mean, row, sum};
  }
  return std::nullopt;
}

/// Adds the mean of the differences, if the weights add up to 1 in this call.
void refine(Mean mean) {
  SmallVector<OpOperand *> uses(llvm::make_pointer_range(mean.value.getUses()));
  Builder b(mean.value.getLoc(), mean.value.getContext());
  b.setInsertionPointAfterValue(mean.value);
  auto type = cast<FloatType>(mean.value.getType());
  auto number = [&](double value) { return filled(b, type, value); };
  auto redo = [&](Operation *op, Value old, Value operand) -> Value {
    if (!op)
      return operand;
    Operation *copy = b.clone(*op);
    copy->replaceUsesOfWith(old, operand);
    return copy->getResult(0);
  };
  auto sumOf = [&](Value row) -> Value {
    Operation *term =
        mean.isPlain() ? nullptr : mean.sum.getValue().getDefiningOp();
    return sumOver(b, mean.sum.getAxes(), redo(term, mean.row, row));
  };
  auto isWithin = [&](Value lhs, Value rhs, double limit) -> Value {
    Value gap = arith::SubFOp::create(b, lhs, rhs);
    return arith::CmpFOp::create(b, arith::CmpFPredicate::OLE,
                                 arith::MulFOp::create(b, gap, gap),
                                 number(limit * limit));
  };

  Value count = mean.isPlain() ? countPoints(b, type, mean.sum.getAxes())
                               : sumOf(number(1));
  Value share = redo(mean.getScaling(), mean.sum, number(1));
  Value error = arith::MulFOp::create(
      b, sumOf(arith::SubFOp::create(b, mean.row, mean.value)), share);
  double roundings = std::ldexp(mean.isPlain() ? 2 : 128,
                                -static_cast<int>(type.getFPMantissaWidth()));
  // An infinite mean stays so.
  Value applies = arith::AndIOp::create(
      b, isWithin(arith::MulFOp::create(b, count, share), number(1), roundings),
      isWithin(error, error, 0));
  Value refined = arith::SelectOp::create(
      b, applies, arith::AddFOp::create(b, mean.value, error), mean.value);
  for (OpOperand *use : uses)
    use->set(refined);
}

struct RefineMeans : impl::RefineMeansBase<RefineMeans> {
  using Base::Base;

  /// A refined mean is a select, and so does not match again.
  void runOnOperation() override {
    norm::AxisAnalysis axes;
    for (Operation *op : listOps(getOperation()))
      if (std::optional<Mean> mean = matchCentring(op, axes);
          mean && !(mean->isPlain() && isa<arith::DivFOp>(mean->getScaling()) &&
                    sumsExactly(mean->row, length)))
        refine(*mean);
  }
};

} // namespace
} // namespace normc
