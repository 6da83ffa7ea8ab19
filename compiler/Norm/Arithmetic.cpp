#include "compiler/Norm/Arithmetic.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace normc {

Value convertFloat(OpBuilder &builder, Value value, Type element) {
  Type from = getElementTypeOrSelf(value);
  if (from == element)
    return value;
  Type type = tile::withElementType(value.getType(), element);
  if (tile::elementBytes(from) == tile::elementBytes(element))
    return convertFloat(
        builder, convertFloat(builder, value, builder.getF32Type()), element);
  if (tile::elementBytes(from) < tile::elementBytes(element))
    return arith::ExtFOp::create(builder, value.getLoc(), type, value);
  return arith::TruncFOp::create(builder, value.getLoc(), type, value);
}

Value toAccumulator(OpBuilder &builder, Value result) {
  if (result.getType().isF32() || result.getType().isF64())
    return result;
  // A sum is added to where its term is computed, and that may be early.
  if (isa<BlockArgument>(result))
    for (Operation *user : result.getUsers())
      if (isa<arith::ExtFOp>(user) && user->getResult(0).getType().isF32())
        return user->getResult(0);
  auto rounded = result.getDefiningOp<arith::TruncFOp>();
  return convertFloat(builder, rounded ? rounded.getIn() : result,
                      builder.getF32Type());
}

Value isFinite(Builder &b, Value x) {
  return arith::CmpFOp::create(b, arith::CmpFPredicate::OLT,
                               math::AbsFOp::create(b, x),
                               filled(b, x.getType(), HUGE_VAL));
}

Value countPoints(Builder &b, Type type, ArrayRef<Axis> axes) {
  return arith::SIToFPOp::create(b, type, norm::ExtentOp::create(b, axes));
}

norm::ExtentOp findCounted(Value count) {
  auto converted = count.getDefiningOp<arith::SIToFPOp>();
  return converted ? converted.getIn().getDefiningOp<norm::ExtentOp>()
                   : nullptr;
}

Value sumOver(Builder &b, ArrayRef<Axis> axes, Value x) {
  return norm::ReduceOp::create(b, norm::Reduction::Sum, x, Value(), axes,
                                IntegerAttr());
}

Value joinParts(Builder &b, Value means, Value shares,
                function_ref<Value(Value)> sum) {
  Value guess = sum(arith::MulFOp::create(b, shares, means));
  Value error = sum(
      arith::MulFOp::create(b, shares, arith::SubFOp::create(b, means, guess)));
  Value applies = isFinite(b, error);
  return arith::SelectOp::create(b, applies,
                                 arith::AddFOp::create(b, guess, error), guess);
}

Value addDistances(Builder &b, Value squares, Value count, Value own,
                   Value mean) {
  Value distance = arith::SubFOp::create(b, own, mean);
  return arith::AddFOp::create(
      b, squares,
      arith::MulFOp::create(b, count,
                            arith::MulFOp::create(b, distance, distance)));
}

bool sumsExactly(Value value, int64_t length) {
  auto precisionOf = [](Value each) {
    return cast<FloatType>(each.getType()).getFPMantissaWidth();
  };
  auto widened = value.getDefiningOp<arith::ExtFOp>();
  return widened && llvm::Log2_64_Ceil(length) <=
                        precisionOf(value) - precisionOf(widened.getIn());
}

bool mayRegroup(Operation *op) {
  return isa_and_present<arith::MulFOp, math::FmaOp>(op) &&
         bitEnumContainsAny(cast<arith::ArithFastMathInterface>(op)
                                .getFastMathFlagsAttr()
                                .getValue(),
                            arith::FastMathFlags::reassoc);
}

tile::ReduceKind toTileKind(norm::Reduction kind, Type element) {
  using Kind = tile::ReduceKind;
  bool isFloat = isa<FloatType>(element);
  switch (kind) {
  case norm::Reduction::Max:
    return isFloat ? Kind::Maximum : Kind::Max;
  case norm::Reduction::Min:
    return isFloat ? Kind::Minimum : Kind::Min;
  case norm::Reduction::UnsignedMax:
    return Kind::UnsignedMax;
  case norm::Reduction::UnsignedMin:
    return Kind::UnsignedMin;
  default:
    return Kind::Sum;
  }
}

} // namespace normc
