// Reductions on a GPU: over lanes, warps and the rows of a block.

#include "compiler/Lowering/GpuTarget.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace normc {

Value GpuTarget::swapThreads(Builder &b, Value reg, int64_t distance) const {
  Value words =
      mapLanes(b, reinterpret(b, reg, b.getI32Type()), [&](ValueRange word) {
        return emitShuffleXor(b, word[0], distance);
      });
  return reinterpret(b, words, getElementTypeOrSelf(reg));
}

Value GpuTarget::combineLanes(Builder &b, tile::ReduceKind kind, Value value,
                              int64_t least, int64_t most) const {
  for (int64_t distance = most; distance >= least; distance /= 2)
    value = tile::combine(b, b.getLoc(), kind, value,
                          swapThreads(b, value, distance));
  return value;
}

/// All rows go to shared memory. Neighbouring threads combine each column
/// there, as many elements each as a register has.
Value GpuTarget::combineManyRows(Builder &b, const Position &position,
                                 tile::ReduceKind kind, Value reg) const {
  constexpr int64_t banks = 32;
  const Entry &entry = *position.entry;
  Type element = getElementTypeOrSelf(reg);
  int64_t lanes = laneCount(reg), length = entry.threadsPerRow * lanes;
  int64_t sharers = entry.rowsPerBlock / lanes;
  int64_t pitch =
      length + std::max(banks / sharers, std::min<int64_t>(lanes, 4));
  auto arrayOf = [&](int64_t count, StringRef name) {
    return getSharedArray(
        b, element, count,
        (name + Twine(count) + "x" + Twine(tile::elementBytes(element))).str(),
        /*isNew=*/false);
  };
  Value terms = arrayOf(entry.rowsPerBlock * pitch, "terms"),
        totals = arrayOf(length, "totals");
  auto times = [&](Value value, int64_t factor) {
    return arith::MulIOp::create(b, value, index(b, factor));
  };
  auto at = [&](Value row, Value column) {
    return advance(b, terms, element,
                   arith::AddIOp::create(b, times(row, pitch), column));
  };
  unsigned alignment = std::min<int64_t>(lanes, 4) * 4;
  Value first = times(position.thread, lanes);
  LLVM::StoreOp::create(b, reg, at(position.row, first), alignment);
  emitBlockBarrier(b, Ordered::SharedMemory);

  Value own = arith::ExtUIOp::create(b, b.getI64Type(), emitThreadId(b));
  Value column = arith::DivUIOp::create(b, own, index(b, sharers));
  Value start = at(arith::RemUIOp::create(b, own, index(b, sharers)), column),
        total;
  for (int64_t i = 0; i < lanes; ++i) {
    Value term = LLVM::LoadOp::create(
        b, element, advance(b, start, element, index(b, i * sharers * pitch)));
    total = total ? tile::combine(b, b.getLoc(), kind, total, term) : term;
  }
  total = combineLanes(b, kind, total, 1, sharers / 2);
  emitIf(b, isEqual(b, own, times(column, sharers)), [&] {
    LLVM::StoreOp::create(b, total, advance(b, totals, element, column));
  });
  emitBlockBarrier(b, Ordered::SharedMemory);
  return LLVM::LoadOp::create(b, reg.getType(),
                              advance(b, totals, element, first), alignment);
}

/// Rows that share a warp are combined by shuffles, and the rest through one
/// array of 16 bytes a thread, which all such reductions take in turn.
Value GpuTarget::combineRows(Builder &b, const Position &position,
                             tile::ReduceKind kind, Value reg) const {
  constexpr int64_t pieceBytes = 16;
  int64_t threads = position.entry->threadsPerRow, warp = getInfo().lanes;
  int64_t blockThreads = threads * position.entry->rowsPerBlock;
  int64_t step = std::max(threads, warp), rows = position.entry->rowsPerBlock;
  constexpr int64_t maxTermBytes = 16 << 10;
  if (int64_t lanes = laneCount(reg);
      position.entry->isSplit && lanes > 1 &&
      llvm::isPowerOf2_64(blockThreads) && blockThreads > warp &&
      rows >= lanes && rows <= lanes * warp &&
      blockThreads * lanes * tile::elementBytes(reg.getType()) <= maxTermBytes)
    return combineManyRows(b, position, kind, reg);
  reg = combineLanes(b, kind, reg, threads, warp / 2);
  if (blockThreads == step)
    return reg;

  Type slot = VectorType::get(pieceBytes, b.getI8Type());
  Value array =
      getSharedArray(b, slot, blockThreads, "exchange", /*isNew=*/false);
  Value own = arith::AddIOp::create(
      b, arith::MulIOp::create(b, position.row, index(b, threads)),
      position.thread);
  int64_t lanes =
      std::min(laneCount(reg), pieceBytes / tile::elementBytes(reg.getType()));
  SmallVector<Value> pieces;
  for (int64_t first = 0; first < laneCount(reg); first += lanes) {
    Value piece = slice(b, reg, first, lanes);
    LLVM::StoreOp::create(b, piece, advance(b, array, slot, own));
    emitBlockBarrier(b, Ordered::SharedMemory);
    // A loop, or LLVM would put off the sums and hold every part in a register.
    Value end = index(b, blockThreads), stride = index(b, step);
    Value identity = broadcast(
        b, tile::createIdentity(b, b.getLoc(), kind, getElementTypeOrSelf(reg)),
        lanes);
    auto loop = scf::ForOp::create(
        b, position.thread, end, stride, identity,
        [&](OpBuilder &, Location, Value at, ValueRange total) {
          Value part = LLVM::LoadOp::create(b, piece.getType(),
                                            advance(b, array, slot, at));
          scf::YieldOp::create(
              b, tile::combine(b, b.getLoc(), kind, total[0], part));
        });
    emitBlockBarrier(b, Ordered::SharedMemory);
    pieces.push_back(loop.getResult(0));
  }
  return concatenate(b, pieces);
}

/// Each row leaves its elements in shared memory, and a thread combines each
/// column there.
void GpuTarget::combineColumns(Builder &b, const Position &position,
                               tile::ReduceKind kind, int64_t length,
                               MutableArrayRef<Element> elements) const {
  int64_t rows = position.entry->rowsPerBlock;
  Type type = elements.front().value.getType();
  Value array = getSharedArray(
      b, type, rows * length,
      "columns" + std::to_string(length * tile::elementBytes(type)),
      /*isNew=*/false);
  auto at = [&](Value row, Value column) {
    Value first = arith::MulIOp::create(b, row, index(b, length));
    return advance(b, array, type, arith::AddIOp::create(b, first, column));
  };
  for (const Element &element : elements)
    emitIf(b, element.exists, [&] {
      LLVM::StoreOp::create(b, element.value, at(position.row, element.column));
    });
  emitBlockBarrier(b, Ordered::SharedMemory);

  Value zero = index(b, 0), one = index(b, 1), rowCount = index(b, rows);
  Value own = arith::ExtUIOp::create(b, b.getI64Type(), emitThreadId(b));
  Value end = index(b, length), step = index(b, position.entry->blockThreads());
  scf::ForOp::create(
      b, own, end, step, ValueRange(),
      [&](OpBuilder &, Location, Value column, ValueRange) {
        Value first = LLVM::LoadOp::create(b, type, at(zero, column));
        auto loop = scf::ForOp::create(
            b, one, rowCount, one, first,
            [&](OpBuilder &, Location, Value row, ValueRange total) {
              Value part = LLVM::LoadOp::create(b, type, at(row, column));
              scf::YieldOp::create(
                  b, tile::combine(b, b.getLoc(), kind, total[0], part));
            });
        LLVM::StoreOp::create(b, loop.getResult(0), at(zero, column));
        scf::YieldOp::create(b);
      });
  emitBlockBarrier(b, Ordered::SharedMemory);

  for (Element &element : elements) {
    Value column =
        element.exists
            ? arith::SelectOp::create(b, element.exists, element.column, zero)
            : element.column;
    element.value = LLVM::LoadOp::create(b, type, at(zero, column));
  }
  emitBlockBarrier(b, Ordered::SharedMemory);
}

/// 0 and 1 by turns, each time that the thread comes by.
static Value alternate(Builder &b, const Target &target) {
  Value slot = createVariable(b, target, b.getI32Type());
  Value now = LLVM::LoadOp::create(b, b.getI32Type(), slot);
  LLVM::StoreOp::create(
      b, arith::XOrIOp::create(b, now, integer(b, b.getI32Type(), 1)), slot);
  return arith::ExtUIOp::create(b, b.getI64Type(), now);
}

/// Each reduction has its own array, and in a loop two that it uses by
/// turns, so one barrier is enough.
Value GpuTarget::publish(Builder &b, const Position &position,
                         Value value) const {
  int64_t warp = getInfo().lanes;
  int64_t warps = position.entry->rowThreadsInBlock() / warp;
  int64_t copies =
      b.getBlock()->getParent()->getParentOfType<LoopLikeOpInterface>() ? 2 : 1;
  Type type = value.getType();
  Value copy = arith::MulIOp::create(b, position.row, index(b, copies));
  if (copies > 1)
    copy = arith::AddIOp::create(b, copy, alternate(b, *this));
  Value partials = advance(
      b,
      getSharedArray(b, type, copies * warps * position.entry->rowsPerBlock,
                     "partials", /*isNew=*/true),
      type, arith::MulIOp::create(b, copy, index(b, warps)));
  Value lane =
      arith::RemUIOp::create(b, position.threadInBlock, index(b, warp));
  emitIf(b, isEqual(b, lane, index(b, 0)), [&] {
    Value own =
        arith::DivUIOp::create(b, position.threadInBlock, index(b, warp));
    LLVM::StoreOp::create(b, value, advance(b, partials, type, own));
  });
  return partials;
}

void GpuTarget::combineThreads(Builder &b, const Position &position,
                               MutableArrayRef<Partial> partials) const {
  combineWarps(b, position, partials);
  if (position.entry->blocksPerRow > 1)
    combineBlocks(b, position, partials);
}

/// Over lanes, then every thread combines the values of all the row's warps.
void GpuTarget::combineWarps(Builder &b, const Position &position,
                             MutableArrayRef<Partial> partials) const {
  int64_t threads = position.entry->rowThreadsInBlock(), warp = getInfo().lanes;
  for (auto &[kind, value] : partials)
    value = combineLanes(b, kind, value, 1, std::min(threads, warp) / 2);
  if (threads <= warp)
    return;
  SmallVector<Value> arrays;
  for (const Partial &partial : partials)
    arrays.push_back(publish(b, position, partial.value));
  emitBlockBarrier(b, Ordered::SharedMemory);

  for (auto [partial, array] : llvm::zip(partials, arrays)) {
    Type type = partial.value.getType();
    SmallVector<Value> queue;
    for (int64_t i = 0; i < threads / warp; ++i)
      queue.push_back(
          LLVM::LoadOp::create(b, type, advance(b, array, type, index(b, i))));
    for (size_t next = 0; next + 1 < queue.size(); next += 2)
      queue.push_back(tile::combine(b, b.getLoc(), partial.kind, queue[next],
                                    queue[next + 1]));
    partial.value = queue.back();
  }
}

} // namespace normc
