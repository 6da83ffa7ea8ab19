// Where a peeled tile meets one that is aligned otherwise: a weight, a sum's
// partials, or another row of the block.

#include "compiler/Lowering/Numerics.h"
#include "compiler/Lowering/ThreadCode.h"
#include "support/Schedule.h"

#include "llvm/ADT/SmallVectorExtras.h"

using namespace mlir;

namespace normc {

/// The rows of a block have heads of their own, so in a peeled tile one
/// register holds different columns in each.
ThreadCode::Registers ThreadCode::combineRows(tile::BlockReduceOp op) {
  Shape shape = shapeOf(op.getType());
  Registers tile = registers.at(op.getValue());
  if (!shape.edges || position.entry->rowsPerBlock == 1)
    return llvm::map_to_vector(tile, [&](Value reg) {
      return target.combineRows(b, position, op.getKind(), reg);
    });
  SmallVector<Element> elements;
  for (int64_t reg = 0; reg < shape.count; ++reg)
    for (int64_t lane = 0; lane < shape.lanesOf(reg); ++lane)
      elements.push_back({slice(b, tile[reg], lane, 1),
                          indices(shape, reg, lane, 1),
                          inside(shape, reg, lane, 1)});
  target.combineColumns(b, position, op.getKind(), shape.length, elements);
  const Element *next = elements.begin();
  for (Value &reg : tile)
    reg = mapLanes(b, reg, [&](ValueRange) { return next++->value; });
  return tile;
}

/// The body is a vector shorter than the row, so the second one exists. The
/// mask guards the loads alone, so that an assembler needs no branch.
Value ThreadCode::loadShifted(const Access &access, Value address, Value mask) {
  constexpr int64_t wordBytes = 4;
  Type element = memoryElement(access.value.getType()), i32 = b.getI32Type();
  int64_t bytes = shapeOf(access.value.getType()).lanes * access.elementBytes();
  Value aligned = advance(b, address, element,
                          arith::SubIOp::create(b, index(b, 0), peeled.head));
  SmallVector<Value> words;
  int64_t step = std::min(bytes, maxAccessBytes);
  for (int64_t at = 0; at < 2 * bytes; at += step) {
    Type type = laneType(i32, step / wordBytes);
    Value part = branchOnMask(
        b, mask,
        [&]() -> Value {
          return LLVM::LoadOp::create(
              b, type, advance(b, aligned, b.getI8Type(), index(b, at)), step);
        },
        [&] { return integer(b, type, 0); });
    for (int64_t lane = 0; lane < laneCount(part); ++lane)
      words.push_back(slice(b, part, lane, 1));
  }

  Value skipped =
      arith::MulIOp::create(b, arith::TruncIOp::create(b, i32, peeled.head),
                            word(b, access.elementBytes()));
  int64_t count = bytes / wordBytes;
  for (int64_t distance = count / 2; distance > 0; distance /= 2) {
    Value moves = isBelow(
        b, word(b, 0),
        arith::AndIOp::create(b, skipped, word(b, distance * wordBytes)));
    for (int64_t i = 0; i < count + distance; ++i)
      words[i] =
          arith::SelectOp::create(b, moves, words[i + distance], words[i]);
  }
  Value bits = arith::MulIOp::create(b, skipped, word(b, 8));
  for (int64_t i = 0; i < count; ++i)
    words[i] = LLVM::FshrOp::create(b, words[i + 1], words[i], bits);
  return reinterpret(b, concatenate(b, ArrayRef(words).take_front(count)),
                     element);
}

/// Neighbouring threads store neighbouring elements, which touches each sector
/// of memory once and not once a lane. The offsets are consecutive and the mask
/// is uniform, as tile-peel allows no other store but a sum's.
void ThreadCode::storeTransposed(const Access &access, int64_t reg) {
  Shape shape = shapeOf(access.value.getType());
  int64_t warp = target.getInfo().lanes;
  Value lane = arith::RemUIOp::create(b, position.thread, index(b, warp));
  Value back = arith::MulIOp::create(b, lane, index(b, 1 - shape.lanes));
  Value dealt =
      target.transposeInWarp(b, position, registers.at(access.value)[reg]);
  LaneCache cache;
  Value mask = access.mask ? laneOf(access.mask, reg, 0, cache) : Value();
  Value own = locate(access, reg, 0, 1).address;
  for (int64_t i = 0; i < shape.lanes; ++i) {
    Value distance = arith::AddIOp::create(b, back, index(b, i * warp));
    Value place = arith::AddIOp::create(b, placeOf(shape, reg), distance);
    emitIf(b, both(b, mask, isBelow(b, place, peeled.body)), [&] {
      LLVM::StoreOp::create(
          b, slice(b, dealt, i, 1),
          advance(b, own, getElementTypeOrSelf(dealt), distance));
    });
  }
}

} // namespace normc
