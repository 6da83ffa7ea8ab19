// Requests to the cache for what a program will load later.

#include "compiler/Lowering/Numerics.h"
#include "compiler/Lowering/ThreadCode.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

/// Requests for one line queue up, so not every program may ask for a weight.
bool ThreadCode::isSameInAllPrograms(const Access &access) {
  if (origins.empty())
    origins = findOrigins(access.op->getParentOfType<func::FuncOp>());
  return origins.lookup(access.offsets).isSameInAllPrograms();
}

/// Guesses that the address will go on moving as it has since the last round. A
/// wrong guess is harmless, so this needs no proof that nothing overwrites it.
void ThreadCode::prefetch(const Access &access, int64_t lanes) {
  int64_t rounds = position.entry->prefetchRounds;
  auto loop = dyn_cast<scf::ForOp>(access.op->getParentOp());
  Shape shape = shapeOf(access.value.getType());
  if (!rounds || !target.getInfo().prefetches || !loop ||
      access.isToScratch() || loop.isDefinedOutsideOfLoop(access.offsets) ||
      lanes < shape.lanes)
    return;
  // The first round has no guess, and the last ones no use for one.
  if (std::optional<APInt> count = loop.getStaticTripCount();
      count && count->ule(rounds + 1))
    return;
  if (isSameInAllPrograms(access))
    return;
  auto scalar = [&](Value value) { return registers.at(value)[0]; };
  auto times = [&](Value value) {
    return arith::MulIOp::create(b, value, index(b, rounds));
  };
  LaneCache cache;
  Value variable = createVariable(b, target, b.getI64Type()),
        now = laneOf(access.offsets, 0, 0, cache);
  Value distance = times(arith::SubIOp::create(
      b, now, LLVM::LoadOp::create(b, b.getI64Type(), variable)));
  LLVM::StoreOp::create(b, now, variable);
  Value round = scalar(loop.getInductionVar());
  Value later = arith::AddIOp::create(b, round, times(scalar(loop.getStep())));
  Value isUseful = both(b, isBelow(b, scalar(loop.getLowerBound()), round),
                        isBelow(b, later, scalar(loop.getUpperBound())));
  for (int64_t reg = 0; !shape.isEdge(reg); ++reg) {
    Piece piece = locate(access, reg, 0, lanes);
    emitIf(b, both(b, isUseful, piece.mask), [&] {
      target.emitPrefetch(b, advance(b, piece.address,
                                     memoryElement(access.value.getType()),
                                     distance));
    });
  }
}

void ThreadCode::prefetch(tile::PrefetchOp op) {
  int64_t step = target.getInfo().profile.cacheRequestBytes;
  if (!target.getInfo().prefetches)
    return;
  Value isCached;
  if (Value bypasses = bypassesCache(op.getBase()))
    isCached =
        arith::XOrIOp::create(b, bypasses, integer(b, bypasses.getType(), 1));
  Type element = memoryElement(op.getBase().getType().getElementType());
  int64_t bytes =
      static_cast<int64_t>(op.getLength()) * tile::elementBytes(element);
  int64_t span = step * position.entry->threadsPerRow;
  emitIf(b, isCached, [&] {
    Value start = advance(b, registers.at(op.getBase())[0], element,
                          registers.at(op.getOffset())[0]);
    if (op.getLength() == 1)
      return target.emitPrefetch(b, start);
    Value own = arith::MulIOp::create(b, position.thread, index(b, step));
    start = advance(b, start, b.getI8Type(), own);
    for (int64_t at = 0; at < bytes; at += span)
      emitIf(
          b,
          at + span > bytes ? isBelow(b, own, index(b, bytes - at)) : Value(),
          [&] {
            target.emitPrefetch(b,
                                advance(b, start, b.getI8Type(), index(b, at)));
          });
  });
}

void ThreadCode::prefetch(tile::PrefetchEachOp op) {
  if (!target.getInfo().prefetches)
    return;
  Shape shape = shapeOf(op.getOffsets().getType());
  Type element = memoryElement(op.getBase().getType().getElementType());
  for (int64_t reg = 0; reg < shape.count; ++reg)
    for (int64_t lane = 0; lane < shape.lanesOf(reg); ++lane)
      emitIf(b, inside(shape, reg, lane, 1), [&] {
        LaneCache cache;
        target.emitPrefetch(b,
                            advance(b, registers.at(op.getBase())[0], element,
                                    laneOf(op.getOffsets(), reg, lane, cache)));
      });
}

/// For programmatic dependent launch. The kernel ahead may yet write what it
/// loads, but cannot leave a stale copy in the cache.
void ThreadCode::prefetchFirstLoads(Block &kernel) {
  int64_t earlyBlocks = target.getInfo().profile.earlyBlocks;
  constexpr int64_t leastBytes = 8;
  if (!target.getInfo().prefetches)
    return;
  define(kernel.getArguments(), position.arguments);
  Value isEarly = both(b, isBelow(b, position.block, index(b, earlyBlocks)),
                       isBelow(b,
                               arith::OrIOp::create(b, position.programId[1],
                                                    position.programId[2]),
                               index(b, 1)));
  emitIf(b, isEarly, [&] {
    for (Operation &op : kernel.without_terminator()) {
      if (op.getNumRegions())
        return;
      if (!llvm::all_of(op.getOperands(), [&](Value operand) {
            return registers.contains(operand);
          }))
        continue;
      if (isa<tile::PeelOp>(op) ||
          (isMemoryEffectFree(&op) &&
           !isa<tile::ReduceOp, tile::BlockReduceOp>(op)))
        (void)lower(op);
      std::optional<Access> access = Access::of(&op);
      if (!access || access->isStore)
        continue;
      Shape shape = shapeOf(access->value.getType());
      auto read = cast<tile::LoadOp>(op);
      auto lanes = static_cast<int64_t>(read.getVector());
      // The lanes of a gather could all ask for one line.
      if ((read.getShifted() ? shape.lanes : lanes) * access->elementBytes() <
          leastBytes)
        continue;
      Value isAsking = isSameInAllPrograms(*access)
                           ? isBelow(b, position.block, index(b, 1))
                           : Value();
      for (int64_t reg = 0; !shape.isEdge(reg); ++reg) {
        Piece piece = locate(*access, reg, 0, 1);
        emitIf(b, both(b, isAsking, piece.mask),
               [&] { target.emitPrefetch(b, piece.address); });
      }
    }
  });
}

} // namespace normc
