// Defines the integer operations that MLIR leaves undefined for some operands.

#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_GUARDINTEGERS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// `number` in the type of `like`.
Value fill(Builder &b, Value like, const APInt &number) {
  Value scalar = arith::ConstantOp::create(
      b, b.getIntegerAttr(getElementTypeOrSelf(like), number));
  return tile::splatLike(b, b.getLoc(), scalar, like.getType());
}

/// A CPU traps on x / 0 and on the least integer / -1, and a masked-off lane
/// may well hold either.
template <typename Op>
LogicalResult guardDivision(Op op, PatternRewriter &rewriter) {
  Builder b(op.getLoc(), rewriter);
  auto equals = [&](Value value, const APInt &number) -> Value {
    return isEqual(b, value, fill(b, value, number));
  };
  Value divisor = op.getRhs();
  unsigned bits = getElementTypeOrSelf(divisor).getIntOrFloatBitWidth();
  Value traps = equals(divisor, APInt::getZero(bits));
  if (llvm::is_one_of<Op, arith::DivSIOp, arith::RemSIOp>::value) {
    Value isLeast = equals(op.getLhs(), APInt::getSignedMinValue(bits));
    Value overflows = arith::AndIOp::create(
        b, isLeast, equals(divisor, APInt::getAllOnes(bits)));
    traps = arith::OrIOp::create(b, traps, overflows);
  }
  Value safe = arith::SelectOp::create(
      b, traps, fill(b, divisor, APInt(bits, 1)), divisor);
  rewriter.modifyOpInPlace(op, [&] { op->setOperand(1, safe); });
  return success();
}

template <typename Op>
LogicalResult guardShift(Op op, PatternRewriter &rewriter) {
  Builder b(op.getLoc(), rewriter);
  Value count = op.getRhs();
  unsigned bits = getElementTypeOrSelf(count).getIntOrFloatBitWidth();
  Value most = fill(b, count, APInt(bits, bits - 1));
  Value safe = arith::MinUIOp::create(b, count, most);
  rewriter.modifyOpInPlace(op, [&] { op->setOperand(1, safe); });
  if (std::is_same_v<Op, arith::ShRSIOp>)
    return success();
  Value fits = arith::CmpIOp::create(b, arith::CmpIPredicate::ule, count, most);
  Value shifted = b.clone(*op.getOperation())->getResult(0);
  rewriter.replaceOpWithNewOp<arith::SelectOp>(
      op, fits, shifted, fill(b, count, APInt::getZero(bits)));
  return success();
}

struct GuardIntegers : impl::GuardIntegersBase<GuardIntegers> {
  void runOnOperation() override {
    applyOnce(getOperation(), &guardDivision<arith::DivSIOp>,
              &guardDivision<arith::DivUIOp>, &guardDivision<arith::RemSIOp>,
              &guardDivision<arith::RemUIOp>, &guardShift<arith::ShLIOp>,
              &guardShift<arith::ShRSIOp>, &guardShift<arith::ShRUIOp>);
  }
};

} // namespace
} // namespace normc
