#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

#include "dialects/Tile/TileDialect.cpp.inc"
#include "dialects/Tile/TileEnums.cpp.inc"
#define GET_ATTRDEF_CLASSES
#include "dialects/Tile/TileAttrs.cpp.inc"
#define GET_TYPEDEF_CLASSES
#include "dialects/Tile/TileTypes.cpp.inc"

namespace normc::tile {

void TileDialect::initialize() {
  addAttributes<LayoutAttr>();
  addTypes<PointerType>();
  addOperations<
#define GET_OP_LIST
#include "dialects/Tile/TileOps.cpp.inc"
      >();
}

Operation *TileDialect::materializeConstant(OpBuilder &builder, Attribute value,
                                            Type type, Location loc) {
  return arith::ConstantOp::materialize(builder, value, type, loc);
}

LogicalResult LayoutAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 int64_t threads, int64_t vector, bool) {
  if (threads < 1)
    return emitError() << "a layout needs at least one thread";
  if (vector < 1 || !llvm::isPowerOf2_64(vector))
    return emitError() << "a layout's vector width must be a power of two";
  return success();
}

ArrayRef<int64_t> shapeOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getShape() : ArrayRef<int64_t>();
}

Type typeWithShape(ArrayRef<int64_t> shape, Type element) {
  return shape.empty() ? element : RankedTensorType::get(shape, element);
}

Type reducedType(Type tile) {
  auto type = dyn_cast<RankedTensorType>(tile);
  return type && type.getRank() == 2 ? type.clone({type.getDimSize(0), 1})
                                     : getElementTypeOrSelf(tile);
}

Type rowType(Type tile) {
  auto type = dyn_cast<RankedTensorType>(tile);
  return type && type.getRank() == 2 && type.getDimSize(1) != 1
             ? type.clone(type.getShape().drop_front())
             : getElementTypeOrSelf(tile);
}

int64_t lengthOf(Value value) {
  auto type = dyn_cast<RankedTensorType>(value.getType());
  return type ? type.getDimSize(0) : 0;
}

int64_t elementBytes(Type type) {
  return llvm::divideCeil(getElementTypeOrSelf(type).getIntOrFloatBitWidth(),
                          8);
}

Type withElementType(Type like, Type element) {
  if (auto shaped = dyn_cast<ShapedType>(like))
    return shaped.clone(element);
  return element;
}

Value splatLike(OpBuilder &builder, Location loc, Value scalar, Type like) {
  if (!isa<RankedTensorType>(like))
    return scalar;
  return SplatOp::create(builder, loc, withElementType(like, scalar.getType()),
                         scalar);
}

static APInt integerIdentity(ReduceKind kind, unsigned bits) {
  switch (kind) {
  case ReduceKind::Max:
    return APInt::getSignedMinValue(bits);
  case ReduceKind::Min:
    return APInt::getSignedMaxValue(bits);
  case ReduceKind::UnsignedMin:
    return APInt::getMaxValue(bits);
  default:
    return APInt::getZero(bits);
  }
}

Value createIdentity(OpBuilder &builder, Location loc, ReduceKind kind,
                     Type type) {
  auto real = dyn_cast<FloatType>(type);
  if (!real)
    return arith::ConstantOp::create(
        builder, loc,
        IntegerAttr::get(type,
                         integerIdentity(kind, type.getIntOrFloatBitWidth())));
  const llvm::fltSemantics &semantics = real.getFloatSemantics();
  APFloat identity = APFloat::getQNaN(semantics);
  if (kind == ReduceKind::Sum)
    identity = APFloat::getZero(semantics);
  else if (kind == ReduceKind::Maximum || kind == ReduceKind::Minimum)
    identity = APFloat::getInf(semantics, kind == ReduceKind::Maximum);
  return arith::ConstantFloatOp::create(builder, loc, real, identity);
}

Value combine(OpBuilder &builder, Location loc, ReduceKind kind, Value lhs,
              Value rhs) {
  bool real = isa<FloatType>(getElementTypeOrSelf(lhs));
  switch (kind) {
  case ReduceKind::Sum:
    if (real)
      return arith::AddFOp::create(builder, loc, lhs, rhs);
    return arith::AddIOp::create(builder, loc, lhs, rhs);
  case ReduceKind::Max:
    if (real)
      return arith::MaxNumFOp::create(builder, loc, lhs, rhs);
    return arith::MaxSIOp::create(builder, loc, lhs, rhs);
  case ReduceKind::Min:
    if (real)
      return arith::MinNumFOp::create(builder, loc, lhs, rhs);
    return arith::MinSIOp::create(builder, loc, lhs, rhs);
  case ReduceKind::UnsignedMax:
    return arith::MaxUIOp::create(builder, loc, lhs, rhs);
  case ReduceKind::UnsignedMin:
    return arith::MinUIOp::create(builder, loc, lhs, rhs);
  // Telling the zeros apart would double the instructions on a CPU.
  case ReduceKind::Maximum:
    return arith::MaximumFOp::create(builder, loc, lhs, rhs,
                                     arith::FastMathFlags::nsz);
  case ReduceKind::Minimum:
    return arith::MinimumFOp::create(builder, loc, lhs, rhs,
                                     arith::FastMathFlags::nsz);
  }
  llvm_unreachable("unknown reduction");
}

} // namespace normc::tile
