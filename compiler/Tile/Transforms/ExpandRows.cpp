#include "compiler/Tile/Analysis/Access.h"
#include "compiler/Tile/Transforms/Groups.h"
#include "compiler/Tile/Transforms/Passes.h"
#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/IR/ImplicitLocOpBuilder.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_EXPANDROWS
#include "compiler/Tile/Transforms/Passes.h.inc"

namespace {

struct Operand {
  Value base;
  SmallVector<Value> rowStrides;
  Value columnStride;
};

class RowExpander {
public:
  RowExpander(func::FuncOp function, const ExpandRowsOptions &options)
      : function(function), body(function.front()),
        b(ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &body)),
        rank(options.rank), kept(options.rank - options.looped),
        length(options.length), summed(options.summed),
        isAdjacent(options.adjacent), period(isAdjacent ? 1 : options.period) {}

  LogicalResult run() {
    forEachTile(function, [&](Value row) { retype(row, length); });
    Operation *terminator = body.getTerminator();
    unsigned oldCount = body.getNumArguments();

    SmallVector<std::pair<Value, Operand>> inputs;
    for (unsigned i = 0; i < oldCount; ++i) {
      Value old = body.getArgument(i);
      if (tile::isTile(old) || function.getArgAttr(i, tile::perRowAttrName))
        inputs.emplace_back(old, addOperand(old));
      else
        old.replaceAllUsesWith(addArgument(old.getType()));
    }
    SmallVector<Operand> outputs;
    for (OpOperand &result : terminator->getOpOperands()) {
      if (isSummed(result))
        result.set(toAccumulator(result.get()));
      outputs.push_back(addOperand(result.get()));
    }
    findPosition();
    SmallVector<std::pair<Value, Attribute>> weights;
    for (const auto &[old, operand] : inputs)
      weights.emplace_back(
          operand.base,
          function.getArgAttr(cast<BlockArgument>(old).getArgNumber(),
                              tile::weightAttrName));
    for (auto [index, operand] : llvm::enumerate(outputs))
      weights.emplace_back(operand.base,
                           function.getResultAttr(index, tile::weightAttrName));

    for (auto &[old, operand] : inputs)
      old.replaceAllUsesWith(load(operand, old.getType()));
    limitToWidth();
    if (failed(reloadSwaps(function)))
      return failure();
    b.setLoc(terminator->getLoc());
    // Rows go first, so that they can share the last loop of a stream.
    for (bool rows : {true, false})
      for (auto [result, operand] :
           llvm::zip(terminator->getOpOperands(), outputs))
        if (tile::isTile(result.get()) == rows)
          store(result, operand);

    terminator->setOperands({});
    function.walk([](tile::PerGroupOp op) { op.erase(); });
    body.eraseArguments(0, oldCount);
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    function.setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
    function->removeAttr(tile::rowwiseAttrName);
    for (auto [base, isWeight] : weights)
      if (isWeight)
        function.setArgAttr(cast<BlockArgument>(base).getArgNumber(),
                            tile::weightAttrName, isWeight);
    return success();
  }

private:
  bool isSummed(OpOperand &result) const {
    return llvm::is_contained(summed, result.getOperandNumber());
  }

  /// A sum is rounded after it is taken, not before.
  Value toAccumulator(Value result) {
    Type element = getElementTypeOrSelf(result);
    if (element.isF32() || element.isF64())
      return result;
    if (auto rounded = result.getDefiningOp<arith::TruncFOp>())
      result = rounded.getIn();
    Type type = tile::withElementType(result.getType(), b.getF32Type());
    OpBuilder end(body.getTerminator());
    if (getElementTypeOrSelf(result).isF64())
      return arith::TruncFOp::create(end, result.getLoc(), type, result);
    return type == result.getType()
               ? result
               : arith::ExtFOp::create(end, result.getLoc(), type, result);
  }

  Value addArgument(Type type) { return body.addArgument(type, b.getLoc()); }

  Operand addOperand(Value like) {
    Operand operand{addArgument(
        tile::PointerType::get(b.getContext(), getElementTypeOrSelf(like)))};
    for (unsigned axis = 0; axis < rank; ++axis)
      operand.rowStrides.push_back(addArgument(b.getI64Type()));
    operand.columnStride = addArgument(b.getI64Type());
    return operand;
  }

  Value index(int64_t value) {
    return arith::ConstantIntOp::create(b, value, 64);
  }

  Value splat(Value scalar) {
    return tile::splatLike(b, b.getLoc(), scalar, columns.getType());
  }

  /// Returns this turn's row of the looped axes, and leaves in `program` the
  /// row of the others. All programs take every turn, so that none is missing
  /// at a barrier; one that has run out of rows repeats one, to no effect.
  Value takeTurns(Value &program) {
    Value sharers = addArgument(b.getI64Type());
    Value perBlock = addArgument(b.getI64Type());
    Value rows = addArgument(b.getI64Type());
    Value turns = addArgument(b.getI64Type());
    Value turn = tile::IterationOp::create(b, turns);
    Value own = program;
    if (kept > 0) {
      own = arith::RemUIOp::create(b, program, sharers);
      program = arith::DivUIOp::create(b, program, sharers);
    }
    block = arith::DivUIOp::create(b, own, perBlock);
    leadsBlock =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, own,
                              arith::MulIOp::create(b, block, perBlock));
    Value row =
        isAdjacent ? arith::AddIOp::create(b, turn,
                                           arith::MulIOp::create(b, own, turns))
                   : arith::AddIOp::create(
                         b, own, arith::MulIOp::create(b, turn, sharers));
    hasRow = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, row, rows);
    Value last = arith::SubIOp::create(b, rows, index(1));
    if (period > 1) {
      // The row that is repeated is misaligned as the program's own are.
      Value first = arith::MinSIOp::create(b, own, last);
      Value periods = arith::DivUIOp::create(b, first, index(period));
      Value rest = arith::AddIOp::create(
          b, arith::MulIOp::create(b, periods, index(period)),
          arith::MulIOp::create(b, turn, sharers));
      row = arith::AddIOp::create(
          b, arith::RemUIOp::create(b, first, index(period)),
          arith::SelectOp::create(b, hasRow, rest, index(0)));
    } else {
      row = arith::MinSIOp::create(b, row, last);
    }
    // From last to first, as the kernel before has left the last in the cache.
    return isAdjacent ? row : arith::SubIOp::create(b, last, row);
  }

  void findPosition() {
    SmallVector<Value> extents(rank);
    for (unsigned axis = 1; axis < rank; ++axis)
      extents[axis] = addArgument(b.getI64Type());
    indices.resize(rank);
    auto split = [&](Value rest, unsigned first, unsigned end) {
      for (unsigned axis = end - 1; axis > first; --axis) {
        indices[axis] = arith::RemUIOp::create(b, rest, extents[axis]);
        rest = arith::DivUIOp::create(b, rest, extents[axis]);
      }
      indices[first] = rest;
    };
    Value program = tile::ProgramIdOp::create(b, 0U);
    if (kept < rank)
      split(takeTurns(program), kept, rank);
    if (kept > 0)
      split(program, 0, kept);

    width = addArgument(b.getI64Type());
    columns =
        tile::RangeOp::create(b, RankedTensorType::get(length, b.getI64Type()));
    mask = arith::CmpIOp::create(b, arith::CmpIPredicate::slt, columns,
                                 splat(width));
  }

  /// `places` is null for a per-row scalar.
  Value offsetsOf(const Operand &operand, Value places, ValueRange at) {
    Value start = index(0);
    for (auto [row, stride] : llvm::zip(at, operand.rowStrides))
      start = arith::AddIOp::create(b, start,
                                    arith::MulIOp::create(b, row, stride));
    if (!places)
      return start;
    Value steps = arith::MulIOp::create(b, places, splat(operand.columnStride));
    return arith::AddIOp::create(b, steps, splat(start));
  }

  Value load(const Operand &operand, Type type) {
    bool isRow = isa<RankedTensorType>(type);
    Value offsets = offsetsOf(operand, isRow ? columns : Value(), indices);
    Value zero =
        isRow ? arith::ConstantOp::create(b, b.getZeroAttr(type)) : Value();
    return tile::LoadOp::create(b, type, operand.base, offsets,
                                isRow ? mask : Value(), zero);
  }

  void store(OpOperand &result, const Operand &operand) {
    Value value = result.get(), active = hasRow;
    bool isRow = tile::isTile(value);
    SmallVector<Value> at = indices;
    b.setInsertionPoint(body.getTerminator());
    if (isSummed(result)) {
      // Adding it at once frees its registers before any reduction.
      if (Operation *source = value.getDefiningOp())
        b.setInsertionPointAfter(source);
      Value zero = arith::ConstantOp::create(b, b.getZeroAttr(value.getType()));
      value = arith::SelectOp::create(b, hasRow, value, zero);
      at.resize(kept);
      at.push_back(block);
      active = leadsBlock;
    }
    if (isRow)
      active = active ? arith::AndIOp::create(b, mask, splat(active)) : mask;
    if (auto groups = value.getDefiningOp<tile::PerGroupOp>())
      return storeGroups(groups, operand, active);
    Value offsets = offsetsOf(operand, isRow ? columns : Value(), at);
    auto write = tile::StoreOp::create(b, value, operand.base, offsets, active);
    write.setAccumulate(isSummed(result));
    // The runtime refuses a result whose elements overlap.
    write.setDistinct(true);
  }

  void storeGroups(tile::PerGroupOp groups, const Operand &operand,
                   Value active) {
    Value size = splat(index(static_cast<int64_t>(groups.getSize())));
    Value group = arith::DivUIOp::create(b, columns, size);
    Value isFirst =
        arith::CmpIOp::create(b, arith::CmpIPredicate::eq, columns,
                              arith::MulIOp::create(b, group, size));
    Value offsets = offsetsOf(operand, group, indices);
    tile::StoreOp::create(b, groups.getTile(), operand.base, offsets,
                          arith::AndIOp::create(b, active, isFirst))
        .setGroup(groups.getSize());
  }

  /// What lies past the width must not count in a reduction or a group.
  void limitToWidth() {
    function.walk([&](tile::WidthOp op) {
      op.replaceAllUsesWith(width);
      op.erase();
    });
    function.walk([&](tile::ReduceOp op) {
      b.setInsertionPoint(op);
      b.setLoc(op.getLoc());
      Value identity =
          tile::createIdentity(b, op.getLoc(), op.getKind(), op.getType());
      op.getTileMutable().assign(
          arith::SelectOp::create(b, mask, op.getTile(), splat(identity)));
    });
    function.walk([&](Operation *op) {
      b.setInsertionPoint(op);
      if (tile::groupSizeOf(op))
        padGroups(b, op, mask);
    });
  }

  func::FuncOp function;
  Block &body;
  ImplicitLocOpBuilder b;
  unsigned rank, kept;
  int64_t length;
  ArrayRef<unsigned> summed;
  bool isAdjacent;
  int64_t period;
  SmallVector<Value> indices;
  /// Null unless the kernel is persistent.
  Value hasRow, block, leadsBlock;
  Value width, columns, mask;
};

struct ExpandRows : impl::ExpandRowsBase<ExpandRows> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function->hasAttr(tile::rowwiseAttrName) || function.isExternal())
      return;
    if (rank < 1 || length < 1 || looped > rank ||
        (!looped && !summed.empty())) {
      function.emitError(
          "needs a positive rank and length, and looped axes to sum over");
      return signalPassFailure();
    }
    ExpandRowsOptions options{
        rank, length, looped, llvm::to_vector(*summed), adjacent, period};
    if (failed(RowExpander(function, options).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace normc
