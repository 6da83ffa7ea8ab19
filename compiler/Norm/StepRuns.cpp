// The accesses of a tensor that is transposed to its frame. A thread has a few
// columns of a few neighbouring rows, and takes those rows of each column as
// one wide integer.

#include "compiler/Norm/StepEmitter.h"

using namespace mlir;

namespace normc {

int64_t StepEmitter::findRun(int32_t operand, const Place &place) const {
  return place.run.empty() || frame.rowRun == 1
             ? 1
             : binding.findRun(operand, frame.rows, frame.lanes);
}

StepEmitter::Position StepEmitter::locateRun(int32_t operand, Place &first,
                                             int64_t run) {
  Position position = locate(first, binding.memories[operand].strides);
  Value runs =
      apply<arith::ShRSIOp>(position.offsets, index(b, llvm::Log2_64(run)));
  runs.getDefiningOp<arith::ShRSIOp>().setIsExact(true);
  position.offsets = runs;
  return position;
}

namespace {
/// Where a row's element lies in the integer that an access takes.
struct Field {
  Field(Type element, size_t rowsSoFar, int64_t run)
      : bits(element.getIntOrFloatBitWidth()),
        allBits(static_cast<unsigned>(bits * run)),
        index((static_cast<int64_t>(rowsSoFar) - 1) % run),
        firstRow(rowsSoFar - 1 - index) {}

  Value getShift(Builder &b) const {
    return arith::ConstantIntOp::create(b, index * bits, allBits);
  }

  unsigned bits, allBits;
  int64_t index;
  size_t firstRow;
};
} // namespace

static Type integersLike(Value tile, unsigned bits) {
  return tile::withElementType(tile.getType(),
                               IntegerType::get(tile.getContext(), bits));
}

Value StepEmitter::loadFromRun(int32_t operand, Place &row, int64_t run) {
  Type element = binding.memories[operand].element;
  Field field(element, row.run.size(), run);
  Place &first = *row.run[field.firstRow];
  Value &pack = first.packs[operand];
  if (!pack) {
    auto [offsets, mask, exists] = locateRun(operand, first, run);
    Type type = integersLike(offsets, field.allBits);
    pack = tile::LoadOp::create(
        b, type,
        getPointer(operand, /*isWritten=*/false, /*isTile=*/true,
                   field.allBits),
        offsets, mask ? spread(mask, offsets) : mask,
        mask ? arith::ConstantOp::create(b, b.getZeroAttr(type)) : Value());
  }
  Value own =
      arith::TruncIOp::create(b, integersLike(pack, field.bits),
                              apply<arith::ShRUIOp>(pack, field.getShift(b)));
  return arith::BitcastOp::create(
      b, tile::withElementType(own.getType(), element), own);
}

void StepEmitter::storeInRun(int32_t operand, Value value, Place &row,
                             int64_t run) {
  Field field(binding.memories[operand].element, row.run.size(), run);
  Place &first = *row.run[field.firstRow];
  value = spread(value, program->index);
  Value own =
      arith::BitcastOp::create(b, integersLike(value, field.bits), value);
  own = apply<arith::ShLIOp>(
      arith::ExtUIOp::create(b, integersLike(value, field.allBits), own),
      field.getShift(b));
  Value &pack = first.packs[operand];
  pack = pack ? apply<arith::OrIOp>(pack, own) : own;
  if (field.index + 1 < run)
    return;
  auto [offsets, mask, exists] = locateRun(operand, first, run);
  mask = conjoin(mask, exists);
  tile::StoreOp::create(
      b, pack,
      getPointer(operand, /*isWritten=*/true, /*isTile=*/true, field.allBits),
      offsets, mask ? spread(mask, offsets) : mask)
      .setDistinct(true);
}

} // namespace normc
