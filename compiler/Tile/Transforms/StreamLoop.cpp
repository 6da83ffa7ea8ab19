#include "compiler/Tile/Transforms/StreamLoop.h"

#include "compiler/Tile/Analysis/Bounds.h"
#include "compiler/Tile/Transforms/NextRows.h"
#include "compiler/Tile/Transforms/Rewriting.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace normc {
namespace {

using Values = SmallVector<Value>;

/// An accumulator takes this many chunks before it is added to a second one,
/// which keeps the rounding error of a long sum near that of a short one.
constexpr int64_t chunksPerSegment = 128;

/// A sink that reduces the axis which is cut.
struct Reduction {
  static std::optional<Reduction> of(Operation *op) {
    if (auto rows = dyn_cast<tile::ReduceRowsOp>(op))
      return Reduction{op, rows.getKind()};
    if (auto reduce = dyn_cast<tile::ReduceOp>(op);
        reduce && !tile::isTile(reduce))
      return Reduction{op, reduce.getKind()};
    return std::nullopt;
  }

  Operation *op;
  tile::ReduceKind kind;
};

class LoopEmitter {
public:
  LoopEmitter(const StreamLoop &loop, const NextRows *nextRows)
      : plan(loop), nextRows(nextRows),
        b(loop.sinks.back()->getLoc(), loop.sinks.back()), slice(loop.slice()),
        sinks(loop.sinks), length(loop.length), chunk(loop.cut.chunk),
        cutsRows(loop.cut.rank == 2) {
    for (Operation *sink : loop.sinks)
      if (std::optional<Reduction> reduction = Reduction::of(sink))
        reductions.push_back(*reduction);
  }

  void run() {
    findWholeChunks();
    int64_t segment = chunk * chunksPerSegment;
    Values totals =
        reductions.empty() || length <= segment
            ? emitChunks(index(b, 0), end)
            : emitLoop(index(b, 0), end, segment,
                       [&](Value start, Values sums) {
                         return addSegment(start, segment, std::move(sums));
                       });
    for (auto [reduction, total] : llvm::zip(reductions, totals)) {
      Operation *last = b.clone(*reduction.op);
      last->setOperand(0, total);
      reduction.op->replaceAllUsesWith(last);
    }
  }

private:
  /// The shape of a chunk of `tile`.
  SmallVector<int64_t, 2> chunkOf(Value tile) const {
    SmallVector<int64_t, 2> shape(tile::shapeOf(tile));
    shape.front() = chunk;
    return shape;
  }
  /// In the shape of a chunk's positions, unless another is given.
  Value splat(Value scalar, ArrayRef<int64_t> shape = {}) {
    std::array<int64_t, 2> column{chunk, 1};
    if (shape.empty())
      shape = ArrayRef(column).take_front(cutsRows ? 2 : 1);
    return tile::SplatOp::create(
        b, RankedTensorType::get(shape, scalar.getType()), scalar);
  }
  Value identityOf(const Reduction &reduction) {
    Value tile = reduction.op->getOperand(0);
    return splat(tile::createIdentity(b, b.getLoc(), reduction.kind,
                                      getElementTypeOrSelf(tile)),
                 chunkOf(tile));
  }

  /// Up to `wholeEnd` no chunk is cut short by the tile's end or by a bound.
  /// From `end` on there is nothing to do.
  void findWholeChunks() {
    wholeEnd = end = index(b, length);
    // Rows may have bounds of their own, but must all get to such a reduction.
    if (llvm::any_of(slice, llvm::IsaPred<tile::BlockReduceOp>))
      return;
    // Sums of different lengths may share a loop.
    Values ends(sinks.size(), end);
    for (Operation *op : slice) {
      std::optional<Bound> bound = boundOf(op);
      if (!bound)
        continue;
      hasBounds = true;
      Value limit = bound->constant ? index(b, *bound->constant) : bound->value;
      wholeEnd = arith::MinSIOp::create(b, wholeEnd, limit);
      DenseMap<Value, Value> lowered;
      for (auto [sink, own] : llvm::zip(sinks, ends))
        if (doesNothingUnless(op->getResult(0), sink)) {
          Value &known = lowered[own];
          own = known = known ? known : arith::MinSIOp::create(b, own, limit);
        }
    }
    end = ends.front();
    for (Value other : llvm::SetVector<Value>(llvm::from_range, ends))
      if (other != ends.front())
        end = arith::MaxSIOp::create(b, end, other);
  }

  static std::optional<Bound> boundOf(Operation *op) {
    return op->getNumResults() ? Bound::of(op->getResult(0)) : std::nullopt;
  }

  Values emitLoop(Value begin, Value stop, int64_t step,
                  function_ref<Values(Value, Values)> body) {
    Values identities;
    for (const Reduction &reduction : reductions)
      identities.push_back(identityOf(reduction));
    auto loop = scf::ForOp::create(
        b, begin, stop, index(b, step), identities,
        [&](OpBuilder &, Location, Value start, ValueRange sums) {
          scf::YieldOp::create(b, body(start, sums));
        });
    return loop.getResults();
  }

  Values addSegment(Value start, int64_t segment, Values sums) {
    Value next = arith::AddIOp::create(b, start, index(b, segment));
    Values parts = emitChunks(start, arith::MinSIOp::create(b, next, end));
    for (auto [reduction, sum, part] : llvm::zip(reductions, sums, parts))
      sum = tile::combine(b, b.getLoc(), reduction.kind, sum, part);
    return sums;
  }

  /// The last chunks take a branch of their own, so the others need no mask.
  Values emitChunks(Value begin, Value stop) {
    return emitLoop(
        begin, stop, chunk, [&](Value start, Values sums) -> Values {
          if (nextRows)
            nextRows->prefetch(b, plan, start, end);
          if (!hasBounds && length % chunk == 0)
            return emitChunk(start, /*isWhole=*/true, sums);
          Value next = arith::AddIOp::create(b, start, index(b, chunk));
          Value isWhole = arith::CmpIOp::create(b, arith::CmpIPredicate::sle,
                                                next, wholeEnd);
          auto whole = [&](OpBuilder &, Location) {
            scf::YieldOp::create(b, emitChunk(start, true, sums));
          };
          auto partial = [&](OpBuilder &, Location) {
            Value at = hasBounds ? start : index(b, length / chunk * chunk);
            scf::YieldOp::create(b, emitChunk(at, false, sums));
          };
          return scf::IfOp::create(b, isWhole, whole, partial).getResults();
        });
  }

  Values emitChunk(Value start, bool isWhole, Values sums) {
    Value first = splat(start);
    Value positions = arith::AddIOp::create(
        b, tile::RangeOp::create(b, first.getType()), first);
    Value inside;
    if (!isWhole && length % chunk)
      inside = isBelow(b, positions, splat(index(b, length)));
    IRMapping chunks;
    Value *sum = sums.begin();
    for (Operation *op : slice) {
      if (isa<tile::RangeOp>(op)) {
        chunks.map(op->getResult(0), positions);
      } else if (isWhole && hasBounds && boundOf(op)) {
        chunks.map(op->getResult(0),
                   splat(arith::ConstantIntOp::create(b, 1, 1)));
      } else if (std::optional<Reduction> reduction = Reduction::of(op)) {
        Value part = chunks.lookup(op->getOperand(0));
        if (inside)
          part =
              arith::SelectOp::create(b, inside, part, identityOf(*reduction));
        *sum = tile::combine(b, op->getLoc(), reduction->kind, *sum, part);
        ++sum;
      } else {
        cloneForChunk(op, chunks, start, inside);
      }
    }
    return sums;
  }

  void cloneForChunk(Operation *op, IRMapping &chunks, Value start,
                     Value inside) {
    // Each thread keeps one row of a chunk.
    Value row = cutsRows && isa<tile::StashOp, tile::UnstashOp>(op)
                    ? arith::DivUIOp::create(b, start, index(b, chunk))
                    : Value();
    Operation *copy = b.clone(*op, chunks);
    for (Value result : copy->getResults())
      retype(result, chunkOf(result));
    llvm::TypeSwitch<Operation *>(copy).Case<tile::StashOp, tile::UnstashOp>(
        [&](auto kept) {
          (row ? kept.getRowMutable() : kept.getStartMutable())
              .assign(row ? row : start);
        });
    if (inside && tile::groupSizeOf(copy))
      padGroups(b, copy, inside);
    else if (inside)
      restrictAccess(copy, inside);
  }

  const StreamLoop &plan;
  const NextRows *nextRows;
  Builder b;
  SmallVector<Operation *> slice;
  ArrayRef<Operation *> sinks;
  SmallVector<Reduction> reductions;
  int64_t length, chunk;
  bool cutsRows;
  Value wholeEnd, end;
  bool hasBounds = false;
};

} // namespace

bool Cut::hasAxis(Value value) const {
  return tile::shapeOf(value).size() == rank;
}

bool Cut::isTooLong(Value value) const {
  return hasAxis(value) && tile::lengthOf(value) > chunk;
}

SmallVector<Operation *> StreamLoop::slice() const {
  return findSlice(sinks, [&](Value operand) { return cut.hasAxis(operand); });
}

void StreamLoop::emit(const NextRows *next) const {
  LoopEmitter(*this, next).run();
  for (Operation *sink : llvm::reverse(sinks))
    sink->erase();
}

} // namespace normc
