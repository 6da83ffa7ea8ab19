// Lowers a row function to a kernel that serves any number of rows.

#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Passes.h"
#include "support/Layout.h"

#include "llvm/ADT/TypeSwitch.h"

#include <map>

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_EXPANDROWS
#include "compiler/Norm/Passes.h.inc"

namespace {

class RowExpander {
public:
  RowExpander(func::FuncOp function, const ExpandRowsOptions &options)
      : function(function), body(function.front()),
        b(Builder::atBlockBegin(function.getLoc(), &body)), rank(options.rank),
        kept(options.rank - options.looped), length(options.length),
        summed(options.summed), isAdjacent(options.adjacent),
        period(isAdjacent ? 1 : options.period) {}

  LogicalResult run() {
    Operation *terminator = body.getTerminator();
    unsigned oldCount = body.getNumArguments();

    OpBuilder end(terminator);
    for (OpOperand &result : terminator->getOpOperands())
      if (isSummed(result))
        result.set(toAccumulator(end, result.get()));
    SmallVector<Operation *> ops(
        llvm::make_pointer_range(body.without_terminator()));
    RowLayout layout{static_cast<int32_t>(oldCount),
                     static_cast<int32_t>(terminator->getNumOperands()),
                     static_cast<int32_t>(rank),
                     static_cast<int32_t>(rank - kept), summed};
    SmallVector<DictionaryAttr> attributes = addParameters(layout);
    findPosition();

    for (int32_t i = 0; i < layout.inputs; ++i) {
      Value old = body.getArgument(i);
      old.replaceAllUsesWith(isTensor(i) ? load(i, old.getType())
                                         : parameters.at({Slot::Number, i}));
    }
    for (Operation *op : ops)
      lower(op);
    for (OpOperand &result : terminator->getOpOperands())
      if (hasColumns(function.getResultAttr(result.getOperandNumber(),
                                            norm::dimsAttrName))) {
        b.setInsertionPoint(terminator);
        result.set(spread(result.get()));
      }
    if (failed(reloadSwaps(function)))
      return failure();
    b.setLoc(terminator->getLoc());
    // Rows go first, so that they can share the last loop of a stream.
    for (bool rows : {true, false})
      for (OpOperand &result : terminator->getOpOperands())
        if (tile::isTile(result.get()) == rows)
          store(result, layout.targetOf(
                            static_cast<int32_t>(result.getOperandNumber())));

    terminator->setOperands({});
    body.eraseArguments(0, oldCount);
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    function.setFunctionType(b.getFunctionType(body.getArgumentTypes(), {}));
    function->removeAttr(norm::rowwiseAttrName);
    function->removeAttr(norm::extentsAttrName);
    function.setAllArgAttrs(attributes);
    return success();
  }

private:
  bool isSummed(OpOperand &result) const {
    return llvm::is_contained(summed, result.getOperandNumber());
  }

  bool isTensor(int32_t input) {
    return function.getArgAttr(input, norm::dimsAttrName) != nullptr;
  }

  static bool hasColumns(Attribute dims) {
    return setOf(norm::flatten(norm::readDims(dims)))[norm::columnAxis];
  }

  /// Returns their attributes.
  SmallVector<DictionaryAttr> addParameters(const RowLayout &layout) {
    SmallVector<DictionaryAttr> attributes;
    unsigned result = 0;
    layout.visitMain(
        [&](int32_t input) { return isTensor(input); },
        [&](Slot slot) {
          Type type = b.getI64Type();
          Attribute isWeight;
          if (slot.kind == Slot::Written) {
            type = body.getTerminator()->getOperand(result).getType();
            isWeight = function.getResultAttr(result++, tile::weightAttrName);
          } else if (slot.kind == Slot::Read || slot.kind == Slot::Number) {
            type = body.getArgument(slot.operand).getType();
            isWeight = function.getArgAttr(slot.operand, tile::weightAttrName);
          }
          if (slot.kind <= Slot::Written)
            type = tile::PointerType::get(b.getContext(), type);
          parameters[slot] = body.addArgument(type, b.getLoc());
          NamedAttrList own;
          if (isWeight)
            own.set(tile::weightAttrName, isWeight);
          attributes.push_back(own.getDictionary(b.getContext()));
        });
    return attributes;
  }

  Value splat(Value scalar) {
    return tile::splatLike(b, b.getLoc(), scalar, columns.getType());
  }

  Value spread(Value value) {
    return tile::isTile(value) ? value : splat(value);
  }

  /// Returns this iteration's row of the looped axes, and leaves in `program`
  /// the row of the others. All programs run every iteration, so that none is
  /// missing at a barrier; one that has run out of rows repeats one, to no
  /// effect.
  Value findSharedRow(Value &program) {
    Value sharers =
        parameters.at({Slot::Sharers, 0, static_cast<int32_t>(rank - kept)});
    Value perBlock = parameters.at({Slot::RowsPerBlock});
    Value rows = parameters.at({Slot::SharedRows});
    Value iterations = parameters.at({Slot::Iterations});
    Value iteration = tile::IterationOp::create(b, iterations);
    Value own = program;
    if (kept > 0) {
      own = arith::RemUIOp::create(b, program, sharers);
      program = arith::DivUIOp::create(b, program, sharers);
    }
    block = arith::DivUIOp::create(b, own, perBlock);
    leadsBlock = isEqual(b, own, arith::MulIOp::create(b, block, perBlock));
    Value row =
        isAdjacent
            ? arith::AddIOp::create(b, iteration,
                                    arith::MulIOp::create(b, own, iterations))
            : arith::AddIOp::create(
                  b, own, arith::MulIOp::create(b, iteration, sharers));
    hasRow = isBelow(b, row, rows);
    Value last = arith::SubIOp::create(b, rows, index(b, 1));
    if (period > 1) {
      // The row that is repeated is misaligned as the program's own are.
      Value first = arith::MinSIOp::create(b, own, last);
      Value periods = arith::DivUIOp::create(b, first, index(b, period));
      Value rest = arith::AddIOp::create(
          b, arith::MulIOp::create(b, periods, index(b, period)),
          arith::MulIOp::create(b, iteration, sharers));
      row = arith::AddIOp::create(
          b, arith::RemUIOp::create(b, first, index(b, period)),
          arith::SelectOp::create(b, hasRow, rest, index(b, 0)));
    } else {
      row = arith::MinSIOp::create(b, row, last);
    }
    // From last to first, as the kernel before has left the last in the cache.
    return isAdjacent ? row : arith::SubIOp::create(b, last, row);
  }

  void findPosition() {
    indices.resize(rank);
    auto split = [&](Value rest, unsigned first, unsigned end) {
      for (unsigned axis = end - 1; axis > first; --axis) {
        Value extent =
            parameters.at({Slot::Extent, 0, static_cast<int32_t>(axis)});
        indices[axis] = arith::RemUIOp::create(b, rest, extent);
        rest = arith::DivUIOp::create(b, rest, extent);
      }
      indices[first] = rest;
    };
    Value program = tile::ProgramIdOp::create(b, 0U);
    if (kept < rank)
      split(findSharedRow(program), kept, rank);
    if (kept > 0)
      split(program, 0, kept);

    width = parameters.at({Slot::Width});
    columns =
        tile::RangeOp::create(b, RankedTensorType::get(length, b.getI64Type()));
    mask = isBelow(b, columns, splat(width));
  }

  /// `places` is null for a per-row scalar.
  Value offsetsOf(int32_t operand, Value places, ValueRange at) {
    Value start = index(b, 0);
    for (int32_t axis = 0; Value row : at) {
      Value stride = parameters.at({Slot::Stride, operand, axis++});
      start = arith::AddIOp::create(b, start,
                                    arith::MulIOp::create(b, row, stride));
    }
    if (!places)
      return start;
    Value steps = arith::MulIOp::create(
        b, places, splat(parameters.at({Slot::ColumnStride, operand})));
    return arith::AddIOp::create(b, steps, splat(start));
  }

  Value load(int32_t operand, Type type) {
    bool isRow = hasColumns(function.getArgAttr(operand, norm::dimsAttrName));
    if (isRow)
      type = tile::withElementType(columns.getType(), type);
    Value offsets = offsetsOf(operand, isRow ? columns : Value(), indices);
    Value zero =
        isRow ? arith::ConstantOp::create(b, b.getZeroAttr(type)) : Value();
    return tile::LoadOp::create(b, type, parameters.at({Slot::Read, operand}),
                                offsets, isRow ? mask : Value(), zero);
  }

  void store(OpOperand &result, int32_t operand) {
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
    if (uint64_t size = groupSizes.lookup(result.getOperandNumber()))
      return storeGroups(value, size, operand, active);
    Value offsets = offsetsOf(operand, isRow ? columns : Value(), at);
    auto write = tile::StoreOp::create(
        b, value, parameters.at({Slot::Written, operand}), offsets, active);
    write.setAccumulate(isSummed(result));
    // The runtime refuses a result whose elements overlap.
    write.setDistinct(true);
  }

  void storeGroups(Value row, uint64_t groupSize, int32_t operand,
                   Value active) {
    Value size = splat(index(b, static_cast<int64_t>(groupSize)));
    Value group = arith::DivUIOp::create(b, columns, size);
    Value isFirst = isEqual(b, columns, arith::MulIOp::create(b, group, size));
    Value offsets = offsetsOf(operand, group, indices);
    tile::StoreOp::create(b, row, parameters.at({Slot::Written, operand}),
                          offsets, arith::AndIOp::create(b, active, isFirst))
        .setGroup(groupSize);
  }

  /// What varies along the columns becomes a tile. What lies past the width
  /// must not count in a reduction or a group.
  void lower(Operation *op) {
    b.setInsertionPoint(op);
    b.setLoc(op->getLoc());
    Type element = op->getResult(0).getType();
    auto pad = [&](Operation *mixing) {
      padGroups(b, mixing, mask);
      return mixing->getResult(0);
    };
    Value lowered =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case([&](norm::ExtentOp) { return width; })
            .Case([&](norm::IndexOp) { return columns; })
            .Case([&](norm::ReduceOp reduce) {
              tile::ReduceKind kind = toTileKind(reduce.getKind(), element);
              Value row = spread(op->getOperand(0));
              Value identity =
                  splat(tile::createIdentity(b, b.getLoc(), kind, element));
              return tile::ReduceOp::create(
                  b, kind, arith::SelectOp::create(b, mask, row, identity));
            })
            .Case([&](norm::GroupReduceOp group) {
              return pad(tile::GroupReduceOp::create(
                  b, toTileKind(group.getKind(), element),
                  spread(op->getOperand(0)), group.getSize()));
            })
            .Case([&](norm::SwapOp swap) {
              return pad(tile::SwapOp::create(b, spread(op->getOperand(0)),
                                              swap.getDistance()));
            })
            .Case([&](norm::PerGroupOp groups) {
              for (OpOperand &result : op->getUses())
                groupSizes[result.getOperandNumber()] = groups.getSize();
              return op->getOperand(0);
            })
            .Default(Value());
    if (lowered)
      return replace(op, lowered);
    if (llvm::none_of(op->getOperands(), tile::isTile))
      return;
    for (OpOperand &operand : op->getOpOperands())
      operand.set(spread(operand.get()));
    retype(op->getResult(0), length);
  }

  func::FuncOp function;
  std::map<Slot, Value> parameters;
  Block &body;
  Builder b;
  unsigned rank, kept;
  int64_t length;
  ArrayRef<unsigned> summed;
  bool isAdjacent;
  int64_t period;
  SmallVector<Value> indices;
  /// Null unless the kernel is persistent.
  Value hasRow, block, leadsBlock;
  Value width, columns, mask;
  /// Of the results that have one element for each group.
  DenseMap<unsigned, uint64_t> groupSizes;
};

struct ExpandRows : impl::ExpandRowsBase<ExpandRows> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!norm::isRowwise(function) || function.isExternal())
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
