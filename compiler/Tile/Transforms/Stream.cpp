// Decides which loops a streamed program has, and what they may load again.

#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Analysis/Flow.h"
#include "compiler/Tile/Analysis/GatherFacts.h"
#include "compiler/Tile/Transforms/NextRows.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "compiler/Tile/Transforms/StreamLoop.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_STREAM
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

/// Whether `op` reduces or writes a tile that has to be cut.
bool isSink(Operation &op, Cut cut) {
  bool reduces =
      cut.rank == 1 ? isa<tile::ReduceOp>(op) : isa<tile::ReduceRowsOp>(op);
  return (reduces || isa<tile::StoreOp, tile::AtomicOp, tile::StashOp>(op)) &&
         cut.isTooLong(op.getOperand(0));
}

/// A loop ends at a barrier, at control flow, at the first use of a reduction
/// that it performs, and where the length changes.
void planLoops(Block &block, Cut cut, SmallVectorImpl<StreamLoop> &loops) {
  DenseSet<Operation *> open;
  for (Operation &op : block) {
    if (isa<tile::BarrierOp>(op) || op.getNumRegions() ||
        llvm::any_of(op.getOperands(), [&](Value operand) {
          return open.contains(operand.getDefiningOp()) &&
                 !cut.hasAxis(operand);
        }))
      open.clear();
    if (!isSink(op, cut))
      continue;
    int64_t length = tile::lengthOf(op.getOperand(0));
    if (open.empty() || loops.back().length != length) {
      open.clear();
      loops.push_back({cut, length});
    }
    loops.back().sinks.push_back(&op);
    open.insert(&op);
  }
}

/// Whether `loop` could see `store`'s effect if it ran `load` again.
bool mayBeOverwritten(const Access &load, const Access &store,
                      const StreamLoop &loop) {
  Block *block = load.op->getBlock();
  Operation *writer = block->findAncestorOpInBlock(*store.op);
  if (!store.conflictsWith(load) || !writer || writer->isBeforeInBlock(load.op))
    return false;
  Operation *first = block->findAncestorOpInBlock(*loop.sinks.front());
  bool isNested = first != loop.sinks.front();
  if (writer->isBeforeInBlock(first) || (isNested && writer == first))
    return true;
  // Within one loop, each chunk is loaded before that chunk is stored.
  if (store.matches(load))
    return false;
  // The two are ordered only by the first barrier after the load.
  for (Operation *op = load.op; op->isBeforeInBlock(first);
       op = op->getNextNode())
    if (isa<tile::BarrierOp>(op) || op->getNumRegions())
      return true;
  return isNested;
}

class Streamer {
public:
  Streamer(func::FuncOp kernel, Cut cut) : kernel(kernel), cut(cut) {}

  void run(bool onCpu) {
    for (Operation *op : listOps(kernel)) {
      stashCarried(op);
      if (isa<tile::AtomicOp>(op) && isSink(*op, cut) && !op->use_empty())
        stash(op);
    }
    if (onCpu)
      cutLongChains();
    // A stash is a sink, so it may change the loops.
    SmallVector<StreamLoop> loops;
    for (bool settled = false; !settled;) {
      loops = planAllLoops();
      llvm::SetVector<Operation *> loads = findLoadsToStash(loops);
      for (Operation *load : loads)
        stash(load);
      settled = loads.empty();
    }
    std::optional<NextRows> next;
    if (onCpu)
      next.emplace(kernel, loops);
    for (const StreamLoop &loop : loops)
      loop.emit(next ? &*next : nullptr);
    SmallVector<Operation *> ops = listOps(kernel);
    for (Operation *op : llvm::reverse(ops))
      if (op->getNumResults() == 1 && cut.isTooLong(op->getResult(0)) &&
          op->use_empty())
        op->erase();
  }

private:
  SmallVector<StreamLoop> planAllLoops() {
    SmallVector<StreamLoop> loops;
    kernel.walk([&](Block *block) { planLoops(*block, cut, loops); });
    return loops;
  }

  /// Each loop computes its tiles from the loads on, so a chain of reductions
  /// would take code and time in the square of its length. Once many ops have
  /// been repeated often, what a loop takes over from earlier ones is kept.
  void cutLongChains() {
    constexpr int64_t often = 4, many = 16, longestKept = 1 << 20;
    DenseMap<Operation *, int64_t> repeats;
    auto isComputed = [&](Operation *op) {
      return op->hasTrait<OpTrait::Elementwise>() &&
             cut.isTooLong(op->getResult(0)) &&
             isa<FloatType>(getElementTypeOrSelf(op->getResult(0)));
    };
    for (const StreamLoop &loop : planAllLoops()) {
      SmallVector<Operation *> slice = loop.slice();
      llvm::SetVector<Operation *> inherited;
      int64_t worn = 0;
      for (Operation *op : slice) {
        worn += isComputed(op) && repeats.lookup(op) >= often;
        for (Value operand : op->getOperands())
          if (Operation *source = operand.getDefiningOp();
              !repeats.contains(op) && repeats.contains(source) &&
              isComputed(source))
            inherited.insert(source);
      }
      for (Operation *op : slice)
        ++repeats[op];
      if (worn > many && loop.length <= longestKept)
        for (Operation *op : inherited)
          stash(op);
    }
  }

  llvm::SetVector<Operation *> findLoadsToStash(ArrayRef<StreamLoop> loops) {
    std::vector<Access> accesses = Access::collect(kernel);
    llvm::SetVector<Operation *> loads;
    for (const StreamLoop &loop : loops)
      for (Operation *op : loop.slice())
        if (std::optional<Access> load = Access::of(op);
            load && !load->isStore &&
            llvm::any_of(accesses, [&](const Access &store) {
              return mayBeOverwritten(*load, store, loop);
            }))
          loads.insert(op);
    return loads;
  }

  /// Room for a tile. `zero` is where a whole tile starts in it.
  struct Room {
    Value base, zero;
  };

  Room makeRoom(Value tile) {
    OpBuilder b(kernel.getBody());
    int64_t chunks = llvm::divideCeilSigned(tile::lengthOf(tile), cut.chunk);
    Value base = tile::PrivateOp::create(
        b, tile.getLoc(),
        b.getType<tile::PointerType>(getElementTypeOrSelf(tile)),
        tile::shapeOf(tile).back(), cut.rank == 1 ? 1 : chunks);
    return {base, arith::ConstantIntOp::create(b, tile.getLoc(), 0, 64)};
  }
  static Operation *put(OpBuilder &b, Room room, Value tile) {
    return tile::StashOp::create(b, tile.getLoc(), tile, room.base, room.zero,
                                 room.zero);
  }
  static Value get(OpBuilder &b, Room room, Value like) {
    return tile::UnstashOp::create(b, like.getLoc(), like.getType(), room.base,
                                   room.zero, room.zero);
  }

  void stash(Operation *source) {
    Value tile = source->getResult(0);
    Room room = makeRoom(tile);
    OpBuilder b(source->getNextNode());
    Operation *keep = put(b, room, tile);
    tile.replaceAllUsesExcept(get(b, room, tile), keep);
  }

  /// Moves the long tiles that `op` carries to private memory, and leaves an
  /// unused flag in the place of each. The stashes of one shape are adjacent,
  /// so one loop reads a chunk of every old value before it writes the new.
  void stashCarried(Operation *op) {
    SmallVector<Link> links = getLinks(op);
    llvm::erase_if(links, [&](const Link &link) {
      return !cut.isTooLong(link.targets[0]);
    });
    llvm::sort(links, [](const Link &a, const Link &b) {
      return std::ranges::lexicographical_compare(tile::shapeOf(a.targets[0]),
                                                  tile::shapeOf(b.targets[0]));
    });
    for (const Link &link : links) {
      Room room = makeRoom(link.targets.front());
      OpBuilder b(op);
      Value flag = arith::ConstantIntOp::create(b, op->getLoc(), 0, 1);
      for (OpOperand *source : link.sources) {
        b.setInsertionPoint(source->getOwner());
        put(b, room, source->get());
        source->set(flag);
      }
      for (Value target : link.targets) {
        b.setInsertionPointAfterValue(target);
        target.replaceAllUsesWith(get(b, room, target));
        target.setType(flag.getType());
      }
    }
  }

  func::FuncOp kernel;
  Cut cut;
};

struct Stream : impl::StreamBase<Stream> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp kernel = getOperation();
    TileFacts shapes = measureTiles(kernel);
    if (chunk < 1 || (rank != 1 && shapes.rows % chunk) ||
        (chunk < shapes.length && chunk % shapes.groupSize) ||
        llvm::any_of(kernel.getArguments(), tile::isTile)) {
      kernel.emitError("needs a positive chunk that divides any rows it cuts "
                       "and holds whole groups, and no tile as an argument");
      return signalPassFailure();
    }
    Streamer(kernel, {rank, chunk}).run(cpu);
  }
};

} // namespace
} // namespace normc
