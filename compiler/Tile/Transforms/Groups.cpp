// Edits of the ops that mix neighbouring elements.

#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace normc {

void padGroups(OpBuilder &builder, Operation *op, Value inside) {
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPoint(op);
  Value row = op->getOperand(0);
  Value padding = tile::splatLike(
      builder, op->getLoc(), tile::createPadding(builder, op), row.getType());
  op->setOperand(
      0, arith::SelectOp::create(builder, op->getLoc(), inside, row, padding));
}

static Value findPartners(Builder &b, tile::SwapOp swap) {
  Type type = tile::withElementType(swap.getType(), b.getI64Type());
  auto filled = [&](int64_t number) {
    return tile::splatLike(b, b.getLoc(), index(b, number), type);
  };
  auto distance = static_cast<int64_t>(swap.getDistance());
  Value columns = tile::RangeOp::create(b, type);
  Value ahead = filled(distance), behind = filled(-distance);
  Value place = arith::RemUIOp::create(b, columns, filled(2 * distance));
  Value isFirst = isBelow(b, place, ahead);
  return arith::AddIOp::create(
      b, columns, arith::SelectOp::create(b, isFirst, ahead, behind));
}

LogicalResult reloadSwaps(Operation *function) {
  // Each swap of a swapped row doubles the code.
  constexpr size_t maxRepeated = 20'000;
  size_t repeated = 0;
  for (Operation *op : listOps(function)) {
    auto swap = dyn_cast<tile::SwapOp>(op);
    if (!swap || tile::isGroupSize(tile::groupSizeOf(op)))
      continue;
    SmallVector<Operation *> slice =
        findSlice(swap.getTile().getDefiningOp(), tile::isTile);
    repeated += slice.size();
    if (repeated > maxRepeated || llvm::any_of(slice, tile::groupSizeOf))
      return refuse(
          swap,
          "a swap whose distance is not a power of two up to " +
              Twine(tile::maxGroupSize / 2) +
              " computes its row again, so neither that row nor its gradient "
              "may come from a group's reduction, a swap by a power of two, "
              "or many other swaps");
    Builder b(swap.getLoc(), swap);
    Value partners = findPartners(b, swap);
    IRMapping copies;
    for (Operation *source : slice)
      if (isa<tile::RangeOp>(source))
        copies.map(source->getResult(0), partners);
      else
        b.clone(*source, copies);
    replace(swap, copies.lookup(swap.getTile()));
  }
  return success();
}

} // namespace normc
