#include "compiler/Tile/Transforms/NextRows.h"

#include "compiler/Tile/Transforms/Successor.h"

#include "mlir/Dialect/Arith/IR/Arith.h"

using namespace mlir;

namespace normc {

/// About what arrives from memory within its latency.
static constexpr int64_t leadBytes = 2048;

NextRows::NextRows(func::FuncOp kernel, ArrayRef<StreamLoop> loops) {
  for (const StreamLoop &loop : loops)
    if (loop.sinks.front()->getBlock() == &kernel.front())
      outerLoops.push_back(&loop);
  std::vector<Access> accesses = Successor::listRows(kernel);
  int64_t mostBytes = 0;
  for (const Access &access : accesses)
    mostBytes = std::max(mostBytes,
                         tile::lengthOf(access.value) * access.elementBytes());
  if (mostBytes < hostLineBytes)
    return;

  Successor successor(kernel, llvm::divideCeilSigned(leadBytes, mostBytes));
  for (const Access &access : accesses) {
    Value start = successor.findStart(access.offsets);
    if (!start || llvm::any_of(rows, [&](const Row &row) {
          return row.base == access.base && row.start == start;
        }))
      continue;
    rows.push_back({access.base, start, tile::lengthOf(access.value),
                    access.elementBytes()});
    if (loops.empty()) {
      Builder b(access.op->getLoc(), access.op);
      rows.back().prefetch(b, start, rows.back().length);
    }
  }
}

void NextRows::Row::prefetch(Builder &b, Value offset, int64_t count) const {
  for (int64_t at = 0; at < count; at += hostLineBytes / elementBytes)
    tile::PrefetchOp::create(b, base,
                             arith::AddIOp::create(b, offset, index(b, at)));
}

void NextRows::prefetch(Builder &b, const StreamLoop &loop, Value start,
                        Value end) const {
  auto sharers =
      llvm::filter_to_vector(outerLoops, [&](const StreamLoop *other) {
        return other->length == loop.length;
      });
  int64_t count = std::ssize(sharers),
          own = llvm::find(sharers, &loop) - sharers.begin();
  if (own == count)
    return;
  Value first = arith::DivUIOp::create(
      b,
      arith::AddIOp::create(b, arith::MulIOp::create(b, end, index(b, own)),
                            start),
      index(b, count));
  for (const Row &row : rows)
    if (row.length == loop.length)
      row.prefetch(b, arith::AddIOp::create(b, row.start, first),
                   llvm::divideCeilSigned(loop.cut.chunk, count));
}

} // namespace normc
