// Shortens the chain of reductions in a derived backward.
//
// A layer norm's has `k = sum(p)` and then `sum(a + k * b)`. As
// `sum(a) + k * sum(b)`, all three sums are taken at once.

#include "compiler/Norm/Adjoints.h"

#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace normc {
namespace {

class Splitter {
public:
  Splitter(tile::ReduceOp sum, const DenseSet<Value> &late)
      : b(sum.getLoc(), sum), late(late) {}

  /// Null unless `row` is linear in what follows a reduction. What it has built
  /// by then is dead code.
  Value sumOf(Value row) {
    Operation *op = row.getDefiningOp();
    if (--steps < 0)
      return {};
    if (isa_and_present<arith::MulFOp>(op))
      for (unsigned side : {0, 1})
        if (Value factor = scalarOf(op->getOperand(side))) {
          Value rest = sumOf(op->getOperand(1 - side));
          return rest ? arith::MulFOp::create(b, factor, rest) : Value();
        }
    if (!late.contains(row))
      return --sums < 0 ? Value()
                        : tile::ReduceOp::create(b, getElementTypeOrSelf(row),
                                                 tile::ReduceKind::Sum, row);
    return isa<arith::AddFOp, arith::SubFOp, arith::NegFOp>(op)
               ? onOperands(op, [&](Value term) { return sumOf(term); })
               : Value();
  }

private:
  /// Of a row that has one value throughout.
  Value scalarOf(Value row) {
    if (Value scalar = getSplatScalar(b, row))
      return scalar;
    Operation *op = row.getDefiningOp();
    return isa_and_present<arith::AddFOp, arith::NegFOp>(op) && --steps > 0
               ? onOperands(op, [&](Value term) { return scalarOf(term); })
               : Value();
  }

  Value onOperands(Operation *op, function_ref<Value(Value)> change) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      if (!operands.emplace_back(change(operand)))
        return {};
    return cloneElementwise(b, op, operands);
  }

  Builder b;
  const DenseSet<Value> &late;
  /// What it may yet spend.
  int steps = 32, sums = 3;
};

/// The reciprocal is the same for every row, so no row waits for a division.
LogicalResult multiplyByReciprocal(arith::DivFOp quotient, PatternRewriter &b) {
  auto width = quotient.getRhs().getDefiningOp<arith::SIToFPOp>();
  if (!width || !width.getIn().getDefiningOp<tile::WidthOp>())
    return failure();
  Location loc = quotient.getLoc();
  Value one =
      arith::ConstantOp::create(b, loc, b.getFloatAttr(width.getType(), 1));
  Value share = arith::DivFOp::create(b, loc, one, width);
  b.replaceOpWithNewOp<arith::MulFOp>(quotient, quotient.getLhs(), share);
  return success();
}

} // namespace

void splitSums(Block &body) {
  DenseSet<Value> late;
  for (Operation &op : llvm::make_early_inc_range(body.without_terminator())) {
    auto reduce = dyn_cast<tile::ReduceOp>(op);
    Value result = op.getResult(0);
    if (reduce && reduce.getKind() == tile::ReduceKind::Sum &&
        late.contains(reduce.getTile()))
      if (Value sum = Splitter(reduce, late).sumOf(reduce.getTile())) {
        replace(reduce, sum);
        result = sum;
      }
    if (reduce || llvm::any_of(op.getOperands(), [&](Value operand) {
          return late.contains(operand);
        }))
      late.insert(result);
  }
  applyOnce(body.getParentOp(), multiplyByReciprocal);
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

} // namespace normc
