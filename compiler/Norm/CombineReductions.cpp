// Finds the means and variances that one pass can take together.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Passes.h"

using namespace mlir;
using normc::norm::ReduceOp;
using normc::norm::Reduction;

namespace normc {

#define GEN_PASS_DEF_COMBINEREDUCTIONS
#include "compiler/Norm/Passes.h.inc"

namespace {

bool isSubtractedFrom(Value mean, Value x) {
  return llvm::any_of(mean.getUsers(), [&](Operation *user) {
    if (isa<norm::DetachOp>(user))
      return isSubtractedFrom(user->getResult(0), x);
    return isa<ReduceOp>(user)
               ? cast<ReduceOp>(user).getMean() == mean
               : isa<arith::SubFOp>(user) && user->getOperand(0) == x;
  });
}

LogicalResult findMean(arith::DivFOp quotient, PatternRewriter &rewriter) {
  auto sum = quotient.getLhs().getDefiningOp<ReduceOp>();
  norm::ExtentOp count = findCounted(quotient.getRhs());
  if (!sum || !count || sum.getKind() != Reduction::Sum ||
      setOf(sum.getAxes()) != setOf(count.getAxes()) ||
      !isSubtractedFrom(quotient, sum.getValue()))
    return failure();
  rewriter.replaceOpWithNewOp<ReduceOp>(quotient, Reduction::Mean,
                                        sum.getValue(), Value(), sum.getAxes(),
                                        IntegerAttr());
  return success();
}

LogicalResult simplifyMean(ReduceOp mean, PatternRewriter &rewriter) {
  if (mean.getKind() != Reduction::Mean ||
      isSubtractedFrom(mean, mean.getValue()))
    return failure();
  Builder b(mean.getLoc(), rewriter);
  Value sum = sumOver(b, mean.getAxes(), mean.getValue());
  Value count = countPoints(b, mean.getType(), mean.getAxes());
  rewriter.replaceOpWithNewOp<arith::DivFOp>(mean, sum, count);
  return success();
}

LogicalResult joinSquares(ReduceOp sum, PatternRewriter &rewriter) {
  auto square = sum.getValue().getDefiningOp<arith::MulFOp>();
  if (sum.getKind() != Reduction::Sum || !square ||
      square.getLhs() != square.getRhs())
    return failure();
  auto distance = square.getLhs().getDefiningOp<arith::SubFOp>();
  auto mean = distance ? distance.getRhs().getDefiningOp<ReduceOp>() : nullptr;
  if (!mean || mean.getKind() != Reduction::Mean ||
      mean.getValue() != distance.getLhs() ||
      setOf(mean.getAxes()) != setOf(sum.getAxes()))
    return failure();
  rewriter.replaceOpWithNewOp<ReduceOp>(sum, Reduction::Squares,
                                        mean.getValue(), mean, mean.getAxes(),
                                        IntegerAttr());
  return success();
}

struct CombineReductions : impl::CombineReductionsBase<CombineReductions> {
  void runOnOperation() override {
    applyOnce(getOperation(), findMean, simplifyMean);
    applyOnce(getOperation(), joinSquares);
  }
};

} // namespace
} // namespace normc
