// One reduction, as partial results and what combines them.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Frames.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;
using normc::norm::ReduceOp;
using normc::norm::Reduction;

namespace normc {
namespace {

class Splitter {
public:
  Splitter(Binding &binding, ReduceOp op, const Axes &inner, Axis chunks,
           Size chunkLength)
      : binding(binding), op(op), x(op.getValue()), b(op.getLoc(), op),
        inner(inner), chunks(chunks), chunkLength(chunkLength) {
    AxisSet others = setOf(op.getAxes()) & ~setOf(inner);
    outer = binding.sort(chunks == noAxis ? others : others.set(chunks));
  }

  Split run() {
    if (op.getKind() == Reduction::Sum)
      splitSum();
    else if (op.getKind() == Reduction::Mean)
      splitMean();
    else
      splitExtreme();
    return split;
  }

private:
  /// What is the same over the partial sum is left for the combine. Sums that
  /// differ only in such factors then share their partial results.
  void splitSum() {
    SmallVector<Value> factors{x}, varying, fixed;
    bool isNegated = false;
    constexpr size_t mostFactors = 16;
    for (size_t seen = 0; !factors.empty(); ++seen) {
      Value factor = factors.pop_back_val();
      Operation *source = factor.getDefiningOp();
      if ((binding.axes.of(factor) & setOf(inner)).none()) {
        fixed.push_back(factor);
      } else if (seen < mostFactors &&
                 (isa_and_present<arith::NegFOp>(source) ||
                  (mayRegroup(source) && isa<arith::MulFOp>(source)))) {
        isNegated ^= isa<arith::NegFOp>(source);
        llvm::append_range(factors, source->getOperands());
      } else {
        varying.push_back(factor);
      }
    }
    // Otherwise the partial result would lack an axis of its frame.
    AxisSet domain = setOf(inner);
    for (Value factor : varying)
      domain |= binding.axes.of(factor);
    if (varying.empty() || fixed.empty() ||
        !isSubset(binding.axes.of(x), domain))
      return replace(op, combine(Reduction::Sum, partial(Reduction::Sum, x)));

    llvm::sort(varying, isEarlier);
    Value term = varying.front();
    for (Value factor : llvm::drop_begin(varying))
      term = reuse(arith::MulFOp::create(b, term, factor));
    Value part = partial(Reduction::Sum, term);
    for (Value factor : fixed)
      part = mul(part, factor);
    replace(op, combine(Reduction::Sum,
                        isNegated ? arith::NegFOp::create(b, part) : part));
  }

  /// The squares about the whole mean are those about each part's, plus the
  /// squared distances between the means.
  void splitMean() {
    Value own = partial(Reduction::Mean, x), count = countChunk();
    Value share = arith::DivFOp::create(
        b, count, countPoints(b, x.getType(), op.getAxes()));
    Value mean = joinParts(b, own, share, [&](Value part) {
      return combine(Reduction::Sum, part);
    });
    for (Operation *user : llvm::to_vector(op->getUsers()))
      if (auto squares = dyn_cast<ReduceOp>(user);
          squares && squares.getMean() == op) {
        Value total = addDistances(b, partial(Reduction::Squares, x, own),
                                   count, own, mean);
        replace(squares, combine(Reduction::Sum, total));
      }
    replace(op, mean);
  }

  /// A sum of `exp(x - max(x))` takes each part's own maximum first.
  void splitExtreme() {
    Value own = partial(op.getKind(), x);
    SmallVector<std::pair<ReduceOp, Value>> sums;
    for (ReduceOp sum : findExponentialSums()) {
      Value isEmpty = arith::CmpFOp::create(b, arith::CmpFPredicate::OEQ, own,
                                            filled(b, x.getType(), -HUGE_VAL));
      Value shift =
          arith::SelectOp::create(b, isEmpty, filled(b, x.getType(), 0), own);
      sums.emplace_back(
          sum, partial(Reduction::Sum, math::ExpOp::create(b, sub(x, shift))));
    }
    Value extreme = combine(op.getKind(), own);
    for (auto [sum, part] : sums)
      replace(sum,
              combine(Reduction::Sum,
                      mul(part, math::ExpOp::create(b, sub(own, extreme)))));
    replace(op, extreme);
  }

  SmallVector<ReduceOp> findExponentialSums() {
    SmallVector<ReduceOp> sums;
    for (auto sum : op->getBlock()->getOps<ReduceOp>()) {
      auto power = sum.getValue().getDefiningOp<math::ExpOp>();
      auto shifted =
          power ? power.getOperand().getDefiningOp<arith::SubFOp>() : nullptr;
      if (shifted && op.getKind() == Reduction::Max &&
          sum.getKind() == Reduction::Sum && !sum->use_empty() &&
          shifted.getLhs() == x && shifted.getRhs() == op &&
          setOf(sum.getAxes()) == setOf(op.getAxes()))
        sums.push_back(sum);
    }
    return sums;
  }

  /// The elements of each partial result, as a float.
  Value countChunk() {
    if (chunks == noAxis)
      return countPoints(b, x.getType(), inner);
    auto [least, rest] =
        dealOut(binding.extentOf(inner), chunkLength, binding.extentOf(chunks));
    auto emit = [&](Size size) {
      return norm::SizeOp::create(b, size.getId());
    };
    Value number = norm::IndexOp::create(b, ArrayRef(chunks));
    return arith::SIToFPOp::create(
        b, x.getType(),
        countDealt(b, number, emit(chunkLength), emit(least), emit(rest)));
  }

  Value partial(Reduction kind, Value value, Value mean = {}) {
    Value result = reuse(ReduceOp::create(
        b, kind, value, mean, inner,
        chunks == noAxis ? IntegerAttr() : b.getI32IntegerAttr(chunks)));
    split.partial.push_back(result.getDefiningOp<ReduceOp>());
    binding.partials.insert(result.getDefiningOp());
    return result;
  }

  Value combine(Reduction kind, Value value) {
    return split.combining.emplace_back(
        ReduceOp::create(b, kind, value, Value(), outer, IntegerAttr()));
  }

  /// Another op that is the same, if there is one.
  Value reuse(Operation *made) const {
    for (Operation *other : made->getOperand(0).getUsers())
      if (other != made &&
          (!isa<ReduceOp>(made) || binding.partials.contains(other)) &&
          OperationEquivalence::isEquivalentTo(
              other, made, OperationEquivalence::exactValueMatch, nullptr,
              OperationEquivalence::IgnoreLocations)) {
        if (made->isBeforeInBlock(other))
          other->moveBefore(made);
        made->erase();
        return other->getResult(0);
      }
    return made->getResult(0);
  }

  static bool isEarlier(Value a, Value b) {
    Operation *first = a.getDefiningOp(), *second = b.getDefiningOp();
    if (first && second)
      return first->isBeforeInBlock(second);
    return !first && (second || cast<BlockArgument>(a).getArgNumber() <
                                    cast<BlockArgument>(b).getArgNumber());
  }

  /// The op stays, unused, so that nothing new takes its address.
  void replace(ReduceOp old, Value value) {
    old.replaceAllUsesWith(value);
    split.replaced.push_back(old);
  }

  Value mul(Value lhs, Value rhs) { return arith::MulFOp::create(b, lhs, rhs); }
  Value sub(Value lhs, Value rhs) { return arith::SubFOp::create(b, lhs, rhs); }

  Binding &binding;
  ReduceOp op;
  Value x;
  Builder b;
  Axes inner, outer;
  Axis chunks;
  Size chunkLength;
  Split split;
};

} // namespace

std::pair<Size, Size> dealOut(Size points, Size run, Size chunks) {
  Size least = points / (run * chunks).max(1) * run;
  return {least, points - least * chunks};
}

Value countDealt(Builder &b, Value chunk, Value run, Value least, Value rest) {
  Value left =
      arith::SubIOp::create(b, rest, arith::MulIOp::create(b, chunk, run));
  Value more = arith::MinSIOp::create(
      b, arith::MaxSIOp::create(b, left, index(b, 0)), run);
  return arith::AddIOp::create(b, least, more);
}

Split splitReduction(Binding &binding, ReduceOp op, const Axes &inner,
                     Axis chunks, Size chunkLength) {
  return Splitter(binding, op, inner, chunks, chunkLength).run();
}

} // namespace normc
