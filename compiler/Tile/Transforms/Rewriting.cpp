#include "compiler/Tile/Transforms/Rewriting.h"

#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace normc {

Value index(Builder &b, int64_t value) {
  return arith::ConstantIntOp::create(b, value, 64);
}

Value filled(Builder &b, Type type, double number) {
  Value scalar = arith::ConstantOp::create(
      b, b.getFloatAttr(getElementTypeOrSelf(type), number));
  return tile::splatLike(b, b.getLoc(), scalar, type);
}

Value isEqual(Builder &b, Value lhs, Value rhs) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::eq, lhs, rhs);
}

Value isBelow(Builder &b, Value lhs, Value rhs) {
  return arith::CmpIOp::create(b, arith::CmpIPredicate::slt, lhs, rhs);
}

Value both(Builder &b, Value lhs, Value rhs) {
  if (!lhs || !rhs)
    return lhs ? lhs : rhs;
  return arith::AndIOp::create(b, lhs, rhs);
}

LogicalResult refuse(Operation *op, const Twine &message) {
  InFlightDiagnostic error = op->emitError(message);
  error.getUnderlyingDiagnostic()->getMetadata().emplace_back("refusal");
  return error;
}

bool isRefusal(Diagnostic &diagnostic) {
  return !diagnostic.getMetadata().empty();
}

void retype(Value tile, ArrayRef<int64_t> shape, Attribute layout) {
  Type element = getElementTypeOrSelf(tile);
  auto type = RankedTensorType::get(shape, element, layout);
  tile.setType(shape.empty() ? element : type);
  if (auto constant = tile.getDefiningOp<arith::ConstantOp>())
    if (auto splat = dyn_cast<SplatElementsAttr>(constant.getValue()))
      constant.setValueAttr(
          cast<TypedAttr>(shape.empty() ? splat.getSplatValue<Attribute>()
                                        : splat.resizeSplat(type)));
}

void forEachTile(Operation *root, function_ref<void(Value)> visit) {
  root->walk([&](Block *block) {
    for (Value value :
         llvm::make_filter_range(block->getArguments(), tile::isTile))
      visit(value);
    for (Operation &op : *block)
      for (Value value : llvm::make_filter_range(op.getResults(), tile::isTile))
        visit(value);
  });
}

Value cloneElementwise(OpBuilder &builder, Operation *op, ValueRange operands) {
  Operation *copy = builder.clone(*op);
  copy->setOperands(operands);
  Value result = copy->getResult(0);
  result.setType(tile::withElementType(operands.back().getType(),
                                       getElementTypeOrSelf(result)));
  return result;
}

Value getSplatScalar(OpBuilder &builder, Value tile) {
  if (auto splat = tile.getDefiningOp<tile::SplatOp>())
    return splat.getScalar();
  if (SplatElementsAttr constant; matchPattern(tile, m_Constant(&constant)))
    return arith::ConstantOp::create(
        builder, tile.getLoc(),
        cast<TypedAttr>(constant.getSplatValue<Attribute>()));
  return {};
}

void replace(Operation *op, Value value) {
  op->getResult(0).replaceAllUsesWith(value);
  op->erase();
}

void restrictAccess(Operation *access, Value mask) {
  OpBuilder b(access);
  Location loc = access->getLoc();
  llvm::TypeSwitch<Operation *>(access)
      .Case<tile::LoadOp, tile::StoreOp, tile::AtomicOp>([&](auto op) {
        op.getMaskMutable().assign(
            op.getMask() ? arith::AndIOp::create(b, loc, op.getMask(), mask)
                         : mask);
      });
  if (auto load = dyn_cast<tile::LoadOp>(access); load && !load.getOther())
    load.getOtherMutable().assign(
        arith::ConstantOp::create(b, loc, b.getZeroAttr(load.getType())));
}

SmallVector<Operation *> findSlice(ArrayRef<Operation *> roots,
                                   function_ref<bool(Value)> follows) {
  llvm::SetVector<Operation *> needed(llvm::from_range, roots);
  for (size_t next = 0; next < needed.size(); ++next)
    for (Value operand : needed[next]->getOperands())
      if (follows(operand))
        needed.insert(operand.getDefiningOp());
  SmallVector<Operation *> ordered(needed.getArrayRef());
  llvm::sort(ordered, [](Operation *a, Operation *b) {
    return a->getBlock() == b->getBlock()
               ? a->isBeforeInBlock(b)
               : a->getParentRegion()->isAncestor(b->getParentRegion());
  });
  return ordered;
}

bool hoistOperands(Operation *user, Operation *first) {
  bool canMove = true;
  SmallVector<Operation *> needed = findSlice(user, [&](Value operand) {
    Operation *source = operand.getDefiningOp();
    if (!source || source->getBlock() != first->getBlock() ||
        source->isBeforeInBlock(first))
      return false;
    return canMove &= isPure(source) && !source->getNumRegions() &&
                      !isa<tile::ReduceOp>(source);
  });
  if (canMove)
    for (Operation *op : llvm::drop_end(needed))
      op->moveBefore(first);
  return canMove;
}

SmallVector<Operation *> listOps(Operation *root) {
  SmallVector<Operation *> ops;
  root->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op != root)
      ops.push_back(op);
  });
  return ops;
}

} // namespace normc
