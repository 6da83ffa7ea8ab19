// Shortens the chain of reductions in a derived backward.
//
// A layer norm's has `k = sum(p)` and then `sum(a + k * b)`. As
// `sum(a) + k * sum(b)`, all three sums are taken at once.

#include "compiler/Norm/Adjoints.h"

#include "compiler/Norm/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace normc {
namespace {

class Splitter {
public:
  Splitter(norm::ReduceOp sum, const DenseSet<Value> &late,
           norm::AxisAnalysis &axes)
      : b(sum.getLoc(), sum), over(sum.getAxes()), late(late), axes(axes) {}

  /// Null unless `row` is linear in what follows a reduction. What it has built
  /// by then is dead code.
  Value sumOf(Value row) {
    Operation *op = row.getDefiningOp();
    if (--steps < 0)
      return {};
    if (isa_and_present<arith::MulFOp>(op))
      for (unsigned side : {0, 1})
        if (Value factor = op->getOperand(side);
            !axes.variesAlong(factor, over)) {
          Value rest = sumOf(op->getOperand(1 - side));
          return rest ? arith::MulFOp::create(b, factor, rest) : Value();
        }
    if (!late.contains(row))
      return --sums < 0 ? Value() : sumOver(b, over, row);
    if (!isa<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op))
      return {};
    SmallVector<Value> terms;
    for (Value operand : op->getOperands())
      if (!terms.emplace_back(sumOf(operand)))
        return {};
    return cloneElementwise(b, op, terms);
  }

private:
  Builder b;
  ArrayRef<Axis> over;
  const DenseSet<Value> &late;
  norm::AxisAnalysis &axes;
  /// What it may yet spend.
  int steps = 32, sums = 3;
};

/// The reciprocal is the same for every row, so no row waits for a division.
void multiplyByReciprocal(arith::DivFOp quotient) {
  Builder b(quotient.getLoc(), quotient);
  Value share = arith::DivFOp::create(b, filled(b, quotient.getType(), 1),
                                      quotient.getRhs());
  quotient.replaceAllUsesWith(
      arith::MulFOp::create(b, quotient.getLhs(), share).getResult());
}

} // namespace

/// Nothing is erased, so that no new op takes the address of a known one.
void splitSums(Block &body) {
  norm::AxisAnalysis axes;
  DenseSet<Value> late;
  for (Operation &op : body.without_terminator()) {
    auto reduce = dyn_cast<norm::ReduceOp>(op);
    Value result = op.getResult(0);
    if (reduce && reduce.getKind() == norm::Reduction::Sum &&
        late.contains(reduce.getValue()))
      if (Value sum = Splitter(reduce, late, axes).sumOf(reduce.getValue())) {
        reduce.replaceAllUsesWith(sum);
        result = sum;
      }
    if (reduce || llvm::any_of(op.getOperands(), [&](Value operand) {
          return late.contains(operand);
        }))
      late.insert(result);
  }
  for (auto quotient : body.getOps<arith::DivFOp>())
    if (findCounted(quotient.getRhs()) &&
        !axes.variesAlong(quotient, norm::columnAxis))
      multiplyByReciprocal(quotient);
}

} // namespace normc
