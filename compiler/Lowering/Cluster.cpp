// A row that is spread over the blocks of a cluster.
//
// In a reduction, each block posts its value to a mailbox in the shared memory
// of every block. A letter is 64 bits: a word of the value, and the number of
// the round. So the reader polls for the round, and needs no fence, which would
// wait for the loads and stores that are in flight. Rounds use two sets of
// slots by turns: no block can be two rounds ahead of another, as each of its
// letters depends on all its threads having read those of the round before.

#include "compiler/Lowering/GpuTarget.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

static constexpr StringLiteral mailboxName = "mailbox";
static constexpr StringLiteral clusterScope = "cluster";
static constexpr unsigned letterBytes = 8;

static void post(Builder &b, Value letter, Value slot) {
  LLVM::StoreOp::create(b, letter, slot, letterBytes, /*isVolatile=*/false,
                        /*isNonTemporal=*/false, /*isInvariantGroup=*/false,
                        LLVM::AtomicOrdering::monotonic, clusterScope);
}

static Value peek(Builder &b, Value slot) {
  return LLVM::LoadOp::create(b, b.getI64Type(), slot, letterBytes,
                              /*isVolatile=*/false, /*isNonTemporal=*/false,
                              /*isInvariant=*/false, /*isInvariantGroup=*/false,
                              LLVM::AtomicOrdering::monotonic, clusterScope);
}

void GpuTarget::joinCluster(Builder &b, Position &position) const {
  const Entry &entry = *position.entry;
  Value blocks = index(b, entry.blocksPerRow);
  Value rank = arith::RemUIOp::create(b, position.block, blocks);
  position.programId[0] = arith::DivUIOp::create(b, position.block, blocks);
  position.thread = arith::AddIOp::create(
      b, arith::MulIOp::create(b, rank, index(b, entry.blockThreads())),
      position.thread);
  position.mayPost = createVariable(b, *this, b.getI1Type());
}

void GpuTarget::emptyMailboxes(const Position &position,
                               LLVM::LLVMFuncOp function) const {
  Builder b(function.getLoc(), function.getContext());
  b.setInsertionPointAfterValue(position.threadInBlock);
  int64_t mostSlots = 0;
  for (auto mailbox :
       function->getParentOfType<ModuleOp>().getOps<LLVM::GlobalOp>()) {
    if (!mailbox.getName().starts_with(mailboxName))
      continue;
    auto slots = static_cast<int64_t>(
        cast<LLVM::LLVMArrayType>(mailbox.getType()).getNumElements());
    mostSlots = std::max(mostSlots, slots);
    for (int64_t first = 0; first < slots;
         first += position.entry->blockThreads()) {
      Value own =
          arith::AddIOp::create(b, position.threadInBlock, index(b, first));
      emitIf(b, isBelow(b, own, index(b, slots)), [&] {
        Value array = LLVM::AddressOfOp::create(b, mailbox);
        post(b, index(b, 0), advance(b, array, b.getI64Type(), own));
      });
    }
  }
  if (!mostSlots)
    return;
  // With a fence for the block alone, a letter can overtake the zero. It is
  // then lost, and its reader waits for ever. One for all memory makes a trip
  // to the L2 cache, so threads that have stored nothing are spared it.
  emitIf(b, isBelow(b, position.threadInBlock, index(b, mostSlots)), [&] {
    if (position.entry->fencesShared)
      emitSharedRelease(b);
    else
      LLVM::FenceOp::create(b, LLVM::AtomicOrdering::release, clusterScope);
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

  Value mayPost = LLVM::LoadOp::create(b, b.getI1Type(), position.mayPost);
  Value yes = integer(b, b.getI1Type(), 1);
  emitIf(b, arith::XOrIOp::create(b, mayPost, yes),
         [&] { emitClusterWait(b); });
  LLVM::StoreOp::create(b, yes, position.mayPost);

  Value counter = createVariable(b, *this, i32);
  Value round = arith::AddIOp::create(b, LLVM::LoadOp::create(b, i32, counter),
                                      word(b, 1));
  LLVM::StoreOp::create(b, round, counter);
  int64_t setSize = std::ssize(words) * blocks;
  Value side = arith::ExtUIOp::create(
      b, i64, arith::AndIOp::create(b, round, word(b, 1)));
  Value set = advance(
      b, getSharedArray(b, i64, 2 * setSize, mailboxName, /*isNew=*/true), i64,
      arith::MulIOp::create(b, side, index(b, setSize)));
  auto slot = [&](size_t number, Value sender) {
    Value first = index(b, static_cast<int64_t>(number) * blocks);
    return advance(b, set, i64, arith::AddIOp::create(b, first, sender));
  };

  Value count = index(b, blocks);
  Value rank = arith::RemUIOp::create(b, position.block, count);
  Value other = arith::RemUIOp::create(b, position.threadInBlock, count);
  emitIf(b, isBelow(b, position.threadInBlock, count), [&] {
    Value receiver = arith::TruncIOp::create(b, i32, other);
    for (auto [number, own] : llvm::enumerate(words))
      post(b, reinterpret(b, concatenate(b, {own, round}), i64),
           emitRemoteAddress(b, slot(number, rank), receiver));
  });

  auto poll = scf::WhileOp::create(
      b, SmallVector<Type>(words.size(), i32), ValueRange(),
      [&](OpBuilder &, Location, ValueRange) {
        Value isLate = integer(b, b.getI1Type(), 0);
        for (auto [number, received] : llvm::enumerate(words)) {
          Value letter = reinterpret(b, peek(b, slot(number, other)), i32);
          received = slice(b, letter, 0, 1);
          isLate = arith::OrIOp::create(
              b, isLate,
              arith::CmpIOp::create(b, arith::CmpIPredicate::ne,
                                    slice(b, letter, 1, 1), round));
        }
        scf::ConditionOp::create(b, isLate, words);
      },
      [&](OpBuilder &, Location, ValueRange) {
        emitPause(b);
        scf::YieldOp::create(b);
      });

  words = poll.getResults();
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
