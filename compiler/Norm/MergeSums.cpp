// Takes once the sums of a backward that differ only in their scalar factors.
//
// For `a * (x * r)`, the gradient of `a` is sum(g * (x * r)), and that of the
// statistic `r` is sum((g * a) * x). Both are multiples of sum(g * x).

#include "compiler/Norm/Adjoints.h"

#include "compiler/Norm/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;
using normc::norm::ReduceOp;

namespace normc {
namespace {

/// A sum's term, as the factors that vary along some axes and the others.
struct Product {
  Product(Value term, ArrayRef<Axis> over, norm::AxisAnalysis &axes) {
    constexpr size_t mostSteps = 16;
    SmallVector<Value> factors{term};
    for (size_t step = 0; !factors.empty(); ++step) {
      Value factor = factors.pop_back_val();
      if (!axes.variesAlong(factor, over))
        fixed.push_back(factor);
      else if (auto product = factor.getDefiningOp<arith::MulFOp>();
               product && step < mostSteps)
        llvm::append_range(factors, product->getOperands());
      else
        varying.push_back(factor);
    }
  }

  SmallVector<Value> varying, fixed;
};

Value multiply(Builder &b, Value first, ArrayRef<Value> others) {
  for (Value factor : others)
    first =
        arith::MulFOp::create(b, first, factor, arith::FastMathFlags::contract);
  return first;
}

/// `outer` runs over all the axes of `inner`.
void merge(ReduceOp inner, ReduceOp outer, norm::AxisAnalysis &axes) {
  ArrayRef<Axis> over = inner.getAxes();
  Product own(inner.getValue(), over, axes),
      other(outer.getValue(), over, axes);
  if (own.varying.empty() ||
      !std::ranges::is_permutation(own.varying, other.varying))
    return;
  Builder b(inner.getLoc(), inner->isBeforeInBlock(outer) ? inner : outer);
  Value shared = sumOver(
      b, over, multiply(b, own.varying[0], ArrayRef(own.varying).drop_front()));
  for (auto [sum, product] : {std::pair(inner, &own), {outer, &other}}) {
    b.setInsertionPoint(sum);
    Value value = multiply(b, shared, product->fixed);
    if (AxisSet rest = setOf(sum.getAxes()) & ~setOf(over); rest.any())
      value = sumOver(b, listOf(rest), value);
    sum.replaceAllUsesWith(value);
  }
}

} // namespace

void mergeSums(Block &body, bool isRowwise) {
  // The search is quadratic.
  constexpr size_t mostSums = 64;
  norm::AxisAnalysis axes;
  SmallVector<ReduceOp> sums;
  for (ReduceOp op : body.getOps<ReduceOp>())
    if (op.getKind() == norm::Reduction::Sum && isa<FloatType>(op.getType()) &&
        sums.size() < mostSums)
      sums.push_back(op);
  // The planner shares the partial results of a tensor function's other sums.
  for (ReduceOp outer : sums)
    for (ReduceOp inner : sums)
      if (inner != outer && !inner->use_empty() && !outer->use_empty() &&
          (isRowwise || axes.of(outer).none()) &&
          isSubset(setOf(inner.getAxes()), setOf(outer.getAxes())))
        merge(inner, outer, axes);
}

} // namespace normc
