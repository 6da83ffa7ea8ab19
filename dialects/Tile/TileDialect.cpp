#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/DialectImplementation.h"
#include "mlir/Interfaces/FunctionInterfaces.h"
#include "mlir/Interfaces/LoopLikeInterface.h"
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
  addAttributes<AssumeAttr, LayoutAttr>();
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

static LogicalResult verifyFlag(Operation *op, NamedAttribute flag,
                                bool isInPlace) {
  if (!isInPlace)
    return op->emitOpError("cannot have ") << flag.getName() << " there";
  if (!isa<UnitAttr>(flag.getValue()))
    return op->emitOpError("cannot give ") << flag.getName() << " a value";
  return success();
}

LogicalResult TileDialect::verifyOperationAttribute(Operation *op,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  if (name == tile::uniformAttrName)
    return verifyFlag(op, attribute, isa<arith::CmpIOp>(op));
  if (name == tile::gridStrideAttrName)
    return verifyFlag(op, attribute, isa<LoopLikeOpInterface>(op));
  return verifyFlag(
      op, attribute,
      isa<FunctionOpInterface>(op) &&
          (name == tile::backwardAttrName || name == tile::splitAttrName));
}

LogicalResult
TileDialect::verifyRegionResultAttribute(Operation *op, unsigned, unsigned,
                                         NamedAttribute attribute) {
  return verifyFlag(op, attribute,
                    attribute.getName() == tile::weightAttrName &&
                        op->hasAttr(tile::backwardAttrName));
}

LogicalResult TileDialect::verifyRegionArgAttribute(Operation *op, unsigned,
                                                    unsigned index,
                                                    NamedAttribute attribute) {
  StringRef name = attribute.getName();
  Type type = cast<FunctionOpInterface>(op).getArgumentTypes()[index];
  if (name != tile::assumeAttrName)
    return verifyFlag(
        op, attribute,
        (name == tile::outputAttrName && isa<PointerType>(type)) ||
            (name == tile::weightAttrName &&
             op->hasAttr(tile::backwardAttrName)));
  auto assumed = dyn_cast<AssumeAttr>(attribute.getValue());
  if (!assumed)
    return op->emitOpError("needs a #tile.assume for ") << attribute.getName();
  if (assumed.getValue() && !type.isInteger(64))
    return op->emitOpError("may assume a value only of an i64");
  if (assumed.getSameAs() >= index)
    return op->emitOpError("needs an earlier argument for same_as");
  if (assumed.getAliasGroup() && !isa<PointerType>(type))
    return op->emitOpError("may assume an alias_group only of a pointer");
  return success();
}

LogicalResult AssumeAttr::verify(function_ref<InFlightDiagnostic()> emitError,
                                 std::optional<int64_t>, int64_t divisor,
                                 std::optional<unsigned>,
                                 std::optional<unsigned>) {
  if (divisor < 1)
    return emitError() << "a divisor must be positive";
  return success();
}

Attribute getArgumentAttr(Value value, StringRef name) {
  if (auto argument = dyn_cast<BlockArgument>(value))
    if (auto function =
            dyn_cast<FunctionOpInterface>(argument.getOwner()->getParentOp()))
      return function.getArgAttr(argument.getArgNumber(), name);
  return {};
}

AssumeAttr getAssumptions(Value value) {
  Attribute assumed = getArgumentAttr(value, tile::assumeAttrName);
  return assumed ? cast<AssumeAttr>(assumed)
                 : AssumeAttr::get(value.getContext(), {}, 1, {}, {});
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

static arith::AtomicRMWKind toArith(ReduceKind kind, Type type) {
  using Kind = arith::AtomicRMWKind;
  bool real = isa<FloatType>(getElementTypeOrSelf(type));
  switch (kind) {
  case ReduceKind::Sum:
    return real ? Kind::addf : Kind::addi;
  case ReduceKind::Max:
    return real ? Kind::maxnumf : Kind::maxs;
  case ReduceKind::Min:
    return real ? Kind::minnumf : Kind::mins;
  case ReduceKind::UnsignedMax:
    return Kind::maxu;
  case ReduceKind::UnsignedMin:
    return Kind::minu;
  case ReduceKind::Maximum:
    return Kind::maximumf;
  case ReduceKind::Minimum:
    return Kind::minimumf;
  }
  llvm_unreachable("unknown reduction");
}

Value createIdentity(OpBuilder &builder, Location loc, ReduceKind kind,
                     Type type) {
  // Any NaN serves for both, and upstream's for a maximum is negative.
  if (kind == ReduceKind::Max && isa<FloatType>(type))
    kind = ReduceKind::Min;
  return arith::getIdentityValue(toArith(kind, type), type, builder, loc);
}

Value combine(OpBuilder &builder, Location loc, ReduceKind kind, Value lhs,
              Value rhs) {
  Value result = arith::getReductionOp(toArith(kind, lhs.getType()), builder,
                                       loc, lhs, rhs);
  // Telling the zeros apart would double the instructions on a CPU.
  llvm::TypeSwitch<Operation *>(result.getDefiningOp())
      .Case<arith::MaximumFOp, arith::MinimumFOp>(
          [](auto op) { op.setFastmath(arith::FastMathFlags::nsz); });
  return result;
}

} // namespace normc::tile
