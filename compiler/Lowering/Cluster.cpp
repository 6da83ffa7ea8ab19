// A row that is spread over the blocks of a cluster.
//
// In a reduction, each block sends its value to a slot in the shared memory of
// every block, by an asynchronous store that an mbarrier there counts. That
// needs no release fence, which would wait for the loads and stores in flight.
// Rounds alternate between two mbarriers and sets of slots. No block can be two
// rounds ahead of another, as it sends only once all its threads have read the
// slots of the round before.

#include "compiler/Lowering/GpuTarget.h"

using namespace mlir;

namespace normc {

static constexpr StringLiteral barriersName = "mbarriers";

static Value isFirst(Builder &b, const Position &position) {
  return isBelow(b, position.threadInBlock, index(b, 1));
}

void GpuTarget::joinCluster(Builder &b, Position &position) const {
  const Entry &entry = *position.entry;
  Value blocks = index(b, entry.blocksPerRow);
  Value rank = arith::RemUIOp::create(b, position.block, blocks);
  position.programId[0] = arith::DivUIOp::create(b, position.block, blocks);
  position.thread = arith::AddIOp::create(
      b, arith::MulIOp::create(b, rank, index(b, entry.blockThreads())),
      position.thread);
  position.clusterRound = createVariable(b, *this, b.getI32Type());
}

void GpuTarget::initialiseBarriers(const Position &position,
                                   LLVM::LLVMFuncOp function) const {
  auto array =
      function->getParentOfType<ModuleOp>().lookupSymbol<LLVM::GlobalOp>(
          barriersName);
  if (!array)
    return;
  Builder b(function.getLoc(), function.getContext());
  b.setInsertionPointAfterValue(position.threadInBlock);
  emitIf(b, isFirst(b, position), [&] {
    Value first = LLVM::AddressOfOp::create(b, array);
    emitBarrierInit(b, {first, advance(b, first, b.getI64Type(), index(b, 1))});
  });
  emitClusterArrival(b);
}

void GpuTarget::combineBlocks(Builder &b, const Position &position,
                              MutableArrayRef<Partial> partials) const {
  int64_t blocks = position.entry->blocksPerRow;
  Type i32 = b.getI32Type(), i64 = b.getI64Type();
  SmallVector<Value> words;
  for (const Partial &partial : partials) {
    Value own = reinterpret(b, partial.value, i32);
    for (int64_t lane = 0; lane < laneCount(own); ++lane)
      words.push_back(slice(b, own, lane, 1));
  }

  // The lowest bit picks the side, and the next is the phase's parity. The
  // third keeps the count from ever wrapping to zero.
  Value round = LLVM::LoadOp::create(b, i32, position.clusterRound);
  Value next = arith::AddIOp::create(b, round, word(b, 1));
  LLVM::StoreOp::create(b, arith::OrIOp::create(b, next, word(b, 4)),
                        position.clusterRound);
  emitIf(b, isEqual(b, round, word(b, 0)), [&] { emitClusterWait(b); });
  // Several warps have just met at the block's barrier.
  if (position.entry->blockThreads() == getInfo().lanes)
    emitWarpBarrier(b);

  Value side = arith::ExtUIOp::create(
      b, i64, arith::AndIOp::create(b, round, word(b, 1)));
  Value barrier = advance(
      b, getSharedArray(b, i64, 2, barriersName, /*isNew=*/false), i64, side);
  int64_t setSize = std::ssize(words) * blocks;
  Value set =
      advance(b, getSharedArray(b, i32, 2 * setSize, "slots", /*isNew=*/true),
              i32, arith::MulIOp::create(b, side, index(b, setSize)));
  auto slot = [&](size_t number, Value sender) {
    Value first = index(b, static_cast<int64_t>(number) * blocks);
    return advance(b, set, i32, arith::AddIOp::create(b, first, sender));
  };

  Value count = index(b, blocks);
  Value rank = arith::RemUIOp::create(b, position.block, count);
  Value other = arith::RemUIOp::create(b, position.threadInBlock, count);
  emitIf(b, isBelow(b, position.threadInBlock, count), [&] {
    Value receiver = arith::TruncIOp::create(b, i32, other);
    for (auto [number, own] : llvm::enumerate(words))
      emitSend(b, own, slot(number, rank), barrier, receiver);
  });
  emitIf(b, isFirst(b, position),
         [&] { emitExpect(b, barrier, setSize * tile::elementBytes(i32)); });
  emitPhaseWait(
      b, *position.entry, barrier,
      arith::AndIOp::create(b, arith::ShRUIOp::create(b, round, word(b, 1)),
                            word(b, 1)));
  for (auto [number, received] : llvm::enumerate(words))
    received = LLVM::LoadOp::create(b, i32, slot(number, other));

  ArrayRef<Value> rest = words;
  for (auto &[kind, value] : partials) {
    size_t own = value.getType().getIntOrFloatBitWidth() / 32;
    value = combineLanes(
        b, kind,
        reinterpret(b, concatenate(b, rest.take_front(own)), value.getType()),
        1, blocks / 2);
    rest = rest.drop_front(own);
  }
}

} // namespace normc
