// Which points a step's program takes, and where they lie in memory.

#include "compiler/Norm/StepEmitter.h"
#include "support/Arithmetic.h"

#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace normc {

void StepEmitter::moveTo(const Place &place) {
  if (!openLoop)
    b.setInsertionPointToEnd(&kernel.front());
  else if (place.isInLoop)
    b.setInsertionPointToEnd(&openLoop->getRegion(0).front());
  else
    b.setInsertionPoint(openLoop);
}

StepEmitter::Place &StepEmitter::enter(Place *parent, ArrayRef<Axis> axes,
                                       Value index) {
  Place &place = places.emplace_back();
  place.parent = parent;
  place.axes = Axes(axes);
  place.index = index;
  place.isInLoop = parent && parent->isInLoop;
  return place;
}

//===- Parameters ---------------------------------------------------------===//

Value StepEmitter::getSize(Size size, bool isAligned) {
  if (size.isFixed())
    return index(b, size.getExample());
  auto [entry, isNew] =
      arguments.try_emplace({Slot::Formula, size.getId()}, arguments.size());
  if (isNew) {
    kernel.front().addArgument(b.getI64Type(), kernel.getLoc());
    emitted.parameters.push_back(entry->first);
    emitted.assumptions.emplace_back();
  }
  if (isAligned)
    emitted.assumptions[entry->second].divisor = size.findAlignment(
        onCpu ? frames.profile.hostLanes
              : maxAccessBytes / binding.findElementBytes(frame.getDomain()));
  return kernel.front().getArgument(entry->second);
}

Value StepEmitter::getPointer(int32_t operand, bool isWritten, bool isTile,
                              unsigned bits) {
  const Memory &memory = binding.memories[operand];
  operand = memory.twin < 0 ? operand : memory.twin;
  Slot slot{memory.element ? Slot::Read : Slot::Number, operand};
  auto [entry, isNew] = arguments.try_emplace(
      {slot.kind, operand, static_cast<int32_t>(bits)}, arguments.size());
  if (isNew) {
    Type element = bits ? b.getIntegerType(bits) : memory.element;
    kernel.front().addArgument(
        element ? b.getType<tile::PointerType>(element)
                : binding.function.getArgumentTypes()[operand],
        kernel.getLoc());
    emitted.parameters.push_back(slot);
    emitted.assumptions.emplace_back();
  }
  if (isWritten)
    emitted.parameters[entry->second].kind = Slot::Written;
  if (isTile && !onCpu)
    emitted.assumptions[entry->second].divisor =
        operand >= binding.firstBuffer
            ? maxAccessBytes
            : binding.sizes.leaf(Formula::Address, operand)
                  .findAlignment(maxAccessBytes);
  return kernel.front().getArgument(entry->second);
}

//===- Arithmetic on scalars and tiles ------------------------------------===//

void StepEmitter::match(MutableArrayRef<Value> values) {
  auto *model = llvm::find_if(values, tile::isTile);
  if (model != values.end())
    for (Value &value : values)
      value = spread(value, *model);
}

Value StepEmitter::narrow(Value number) {
  return arith::TruncIOp::create(
      b, tile::withElementType(number.getType(), b.getI32Type()), number);
}

Value StepEmitter::compare(CmpIPredicate predicate, Value lhs, Value rhs) {
  std::array operands{lhs, rhs};
  match(operands);
  return arith::CmpIOp::create(b, predicate, operands[0], operands[1]);
}

Value StepEmitter::conjoin(Value lhs, Value rhs) {
  if (!lhs || !rhs || lhs == rhs)
    return lhs ? lhs : rhs;
  return apply<arith::AndIOp>(lhs, rhs);
}

Value StepEmitter::keepIf(Value condition, Value value, Value other) {
  if (!condition)
    return value;
  std::array operands{condition, value, other};
  match(MutableArrayRef(operands).drop_front(tile::isTile(condition) ? 0 : 1));
  return arith::SelectOp::create(b, condition, operands[1], operands[2]);
}

//===- Addresses ----------------------------------------------------------===//

/// Only a division by such a constant lets a row's loads move ahead.
static Value plainDivisor(Builder &b, Type type, Size divisor) {
  TypedAttr number =
      b.getI32IntegerAttr(static_cast<int32_t>(divisor.getExample()));
  if (auto shaped = dyn_cast<ShapedType>(type))
    number = DenseElementsAttr::get(shaped, number);
  return arith::ConstantOp::create(b, number);
}

/// It multiplies by 2**62 / divisor, rounded up, in two halves.
Value StepEmitter::divideSmall(Value number, Size divisor) {
  if (divisor.isFixed()) {
    Value fixed = frame.hasWholeRows()
                      ? plainDivisor(b, b.getI32Type(), divisor)
                      : narrow(getSize(divisor));
    return arith::ExtUIOp::create(b, number.getType(),
                                  apply<arith::DivUIOp>(narrow(number), fixed));
  }
  constexpr int64_t bits = 31, half = int64_t{1} << bits;
  Size inverse = binding.sizes.constant(half * half) / divisor + 1;
  auto low = [&](Value value) -> Value {
    return arith::ExtUIOp::create(b, value.getType(), narrow(value));
  };
  auto times = [&](Size factor) {
    return apply<arith::MulIOp>(low(number), low(getSize(factor)));
  };
  Value carry = apply<arith::ShRUIOp>(times(inverse % half), index(b, bits));
  return apply<arith::ShRUIOp>(
      apply<arith::AddIOp>(times(inverse / half), carry), index(b, bits));
}

/// The place's number along its axes from `first` up to `end`.
Value StepEmitter::takeDigit(const Place &place, size_t first, size_t end) {
  ArrayRef<Axis> axes = place.axes;
  Value digit = place.index;
  if (first == 0 && end == axes.size())
    return digit;
  // A division of 64 bits is a long routine.
  bool isNarrow = binding.extentOf(axes).isAtMost(INT32_MAX);
  if (isNarrow && !tile::isTile(digit) && !onCpu) {
    Size inner = binding.extentOf(axes.drop_front(end)),
         own = binding.extentOf(axes.slice(first, end - first));
    if (end < axes.size())
      digit = divideSmall(digit, inner);
    if (first == 0)
      return digit;
    Value outer =
        divideSmall(place.index, binding.extentOf(axes.drop_front(first)));
    return apply<arith::SubIOp>(digit,
                                apply<arith::MulIOp>(outer, getSize(own)));
  }
  Type wide = digit.getType();
  auto fit = [&](Value value) { return isNarrow ? narrow(value) : value; };
  auto divisor = [&](ArrayRef<Axis> list) -> Value {
    Size extent = binding.extentOf(list);
    // Each group would divide, to store its result. A model has few widths.
    if (frame.hasGroups && tile::isTile(digit) && !extent.isOpen())
      extent.fix();
    if (isNarrow && extent.isFixed() && frame.hasWholeRows())
      return plainDivisor(b, digit.getType(), extent);
    return fit(
        getSize(extent.isOpen() ? extent.max(1) : extent, tile::isTile(digit)));
  };
  digit = fit(digit);
  if (end < axes.size())
    digit = apply<arith::DivUIOp>(digit, divisor(axes.drop_front(end)));
  if (first > 0)
    digit =
        apply<arith::RemUIOp>(digit, divisor(axes.slice(first, end - first)));
  return isNarrow ? arith::ExtUIOp::create(b, wide, digit) : digit;
}

/// Axes that continue each other in this tensor count as one.
StepEmitter::Position StepEmitter::locate(Place &place,
                                          const std::map<Axis, Size> &strides) {
  AxisSet left;
  for (auto [axis, stride] : strides)
    left.set(axis);
  Position position;
  SmallVector<std::pair<Value, Size>> terms;
  for (Place *own = &place; own; own = own->parent) {
    ArrayRef<Axis> axes = own->axes;
    if ((left & setOf(axes)).none())
      continue;
    for (size_t end = axes.size(), first = end; end > 0; end = first) {
      if (!left[axes[--first]])
        continue;
      while (
          first > 0 && left[axes[first - 1]] &&
          strides.at(axes[first - 1]).getId() ==
              (strides.at(axes[first]) * binding.extentOf(axes[first])).getId())
        --first;
      Size stride = strides.at(axes[end - 1]);
      // Only `range + start` is peeled, so a chunk's start joins the scalars.
      auto sum = own->index.getDefiningOp<arith::AddIOp>();
      if (first == 0 && end == axes.size() && sum &&
          sum.getLhs().getDefiningOp<tile::RangeOp>() &&
          sum.getRhs().getDefiningOp<tile::SplatOp>())
        terms.append({{sum.getLhs(), stride},
                      {getSplatScalar(b, sum.getRhs()), stride}});
      else
        terms.emplace_back(takeDigit(*own, first, end), stride);
    }
    left &= ~setOf(axes);
    position.mask = conjoin(position.mask, own->mask);
    position.exists = conjoin(position.exists, own->exists);
  }

  bool isTile = llvm::any_of(llvm::make_first_range(terms), tile::isTile);
  std::array<Value, 2> sums;
  for (auto [digit, stride] : llvm::reverse(terms)) {
    Value term =
        stride.isConstant() && stride.getExample() == 1
            ? digit
            : apply<arith::MulIOp>(digit, getSize(stride, isTile && !onCpu));
    Value &sum = sums[tile::isTile(term)];
    sum = sum ? apply<arith::AddIOp>(sum, term) : term;
  }
  position.offsets = sums[0] ? sums[0] : index(b, 0);
  if (isTile)
    position.offsets = apply<arith::AddIOp>(sums[1], position.offsets);
  return position;
}

StepEmitter::Position StepEmitter::number(Place &place, ArrayRef<Axis> axes) {
  std::map<Axis, Size> strides;
  for (auto [i, axis] : llvm::enumerate(axes))
    strides[axis] = binding.extentOf(axes.drop_front(i + 1));
  return locate(place, strides);
}

//===- Programs, rows and lanes -------------------------------------------===//

void StepEmitter::enterProgram() {
  Axes axes = frame.grid;
  for (Axis chunks : {frame.rowChunks, frame.laneChunks})
    if (chunks != noAxis)
      axes.push_back(chunks);
  emitted.programs = binding.extentOf(axes);
  Value id = tile::ProgramIdOp::create(b, 0U);
  // From last to first, as an earlier step has left the last in the cache.
  if (frame.role == Frame::Pointwise && step.level > 0 && !onCpu)
    id = apply<arith::SubIOp>(getSize(emitted.programs - 1), id);
  program = &enter(nullptr, axes, id);
  if (!frame.byColumns)
    return;
  firstRow = index(b, 0);
  endRow = getSize(binding.extentOf(frame.rows));
  rowCount = endRow;
  int64_t round =
      std::max<int64_t>(frame.schedule.rowsPerBlock, 1) * frame.threadRows;
  rowStep = index(b, round);
  if (frame.rowChunks != noAxis) {
    Size chunks = binding.extentOf(frame.rowChunks);
    Value chunk = number(*program, frame.rowChunks).offsets;
    Value run = getSize(frame.chunkRows);
    firstRow = apply<arith::MulIOp>(chunk, run);
    // A CPU's program has one long run, and a GPU's one for each round.
    if (onCpu)
      endRow =
          apply<arith::MinSIOp>(apply<arith::AddIOp>(firstRow, run), endRow);
    else if (frame.loops)
      rowStep = getSize(chunks * round);
    if (frame.role == Frame::Partial) {
      auto [least, rest] =
          dealOut(binding.extentOf(frame.rows), frame.chunkRows, chunks);
      rowCount = countDealt(b, chunk, run, getSize(least), getSize(rest));
    }
  }
  if (!onCpu) {
    kernel->setAttr(tile::splitAttrName, b.getUnitAttr());
    rowInBlock = tile::RowIdOp::create(b);
  }
  program = &enterLanes(frame.lanes);
}

/// A program of the padding computes the first row again. So the step has the
/// loads, and the order of sums, that it would have with no padding.
void StepEmitter::enterPaddedProgram(norm::PadOp padding) {
  ArrayRef<Axis> from = padding.getFrom(), to = padding.getTo();
  Axes axes = binding.sort(setOf(frame.grid) & ~setOf(from));
  llvm::append_range(axes, to);
  emitted.programs = binding.extentOf(axes);
  Place &padded = enter(nullptr, axes, tile::ProgramIdOp::create(b, 0U));
  Value start = evaluate(padding.getStart(), padded);
  Value row = apply<arith::SubIOp>(number(padded, to).offsets, start);
  hasRow = compare(CmpIPredicate::ult, row, getSize(binding.extentOf(from)));
  program = &enter(&padded, from, keepIf(hasRow, row, index(b, 0)));
}

/// All programs run every iteration, so that none is missing at a barrier.
void StepEmitter::enterPersistentProgram() {
  Size perBlock = binding.sizes.leaf(Formula::RowsPerBlock, stepNumber);
  Size sharers = binding.extentOf(frame.rowChunks) * perBlock;
  Size rows = binding.extentOf(frame.rows);
  Size rounds = rows.ceilDiv(sharers.max(1));
  emitted.programs = binding.extentOf(frame.grid) * sharers;
  Value own = tile::ProgramIdOp::create(b, 0U), group = own;
  if (!frame.grid.empty()) {
    group = apply<arith::DivUIOp>(own, getSize(sharers));
    own = apply<arith::RemUIOp>(own, getSize(sharers));
  }
  Value block = apply<arith::DivUIOp>(own, getSize(perBlock));
  isLeader = isEqual(b, own, apply<arith::MulIOp>(block, getSize(perBlock)));
  Value iteration = tile::IterationOp::create(b, getSize(rounds));
  emitted.parameters[arguments.at({Slot::Formula, rounds.getId()})].kind =
      Slot::Iterations;
  Value row =
      onCpu ? apply<arith::AddIOp>(iteration,
                                   apply<arith::MulIOp>(own, getSize(rounds)))
            : apply<arith::AddIOp>(
                  own, apply<arith::MulIOp>(iteration, getSize(sharers)));
  Value last = getSize(rows - 1), taken = apply<arith::MinSIOp>(row, last);
  program =
      &enter(&enter(&enter(nullptr, frame.grid, group), frame.rowChunks, block),
             frame.rows, onCpu ? taken : apply<arith::SubIOp>(last, taken));
  program->exists = isBelow(b, row, getSize(rows));
}

/// The length alone decides the order of its sums. So a sample has the same
/// bits wherever its partial results lie, and in each step that combines them.
void StepEmitter::scheduleCombine(int64_t length) {
  // Nothing else runs meanwhile, so each thread gets only a few loads.
  constexpr int64_t loads = 4, warp = 32, mostThreads = 512, mostLoads = 16;
  int64_t threads = std::max<int64_t>(ceilPowerOfTwo(length) / loads, 1);
  if (threads >= warp)
    threads = std::clamp(threads, 2 * warp, mostThreads);
  emitted.schedule = {.blockSize = mostLoads * threads,
                      .threadsPerRow = threads,
                      .vectorWidth = 1};
}

StepEmitter::Place &StepEmitter::enterLanes(const Axes &lanes) {
  if (lanes.empty())
    return *program;
  Place *&known = lanePlaces[lanes];
  if (known)
    return *known;
  moveTo(*program);
  fixPairs(lanes);
  Size extent = binding.extentOf(lanes);
  bool isChunked = frame.laneChunks != noAxis;
  int64_t length = isChunked ? frame.length : frames.pickLength(lanes);
  Value range =
      tile::RangeOp::create(b, RankedTensorType::get(length, b.getI64Type()));
  known = &enter(program, lanes, range);
  if ((!onCpu || lanes.size() == 1) &&
      (isChunked ? extent % length : extent - length).isSurely(0)) {
    known->count = index(b, length);
  } else {
    known->count = getSize(extent, /*isAligned=*/!onCpu || lanes.size() > 1);
    known->mask = range;
  }
  if (isChunked) {
    Value start = apply<arith::MulIOp>(
        number(*program, frame.laneChunks).offsets, index(b, length));
    known->index = apply<arith::AddIOp>(range, start);
    if (known->mask)
      known->count = apply<arith::MinSIOp>(
          apply<arith::SubIOp>(known->count, start), index(b, length));
  }
  if (known->mask)
    known->mask = compare(CmpIPredicate::slt, range, known->count);
  // Few threads a row, so that a warp reads the partials of several.
  if (length == maxTileElements && !onCpu)
    emitted.schedule = {.blockSize = 128,
                        .threadsPerRow = 16,
                        .rowsPerBlock = 8,
                        .vectorWidth = 1};
  else if (frame.role == Frame::Combine && !frame.byColumns && !onCpu)
    scheduleCombine(length);
  else if (frame.hasWholeRows() && lanes == frame.lanes && !onCpu)
    scheduleShortRows(lanes, length);
  return *known;
}

StepEmitter::Place &StepEmitter::enterRow(Value first,
                                          ArrayRef<Place *> before) {
  int64_t blockRows = std::max<int64_t>(frame.schedule.rowsPerBlock, 1);
  int64_t inRun = std::ssize(before) % frame.rowRun;
  if (inRun) {
    // The extent is a multiple of the run, so its rows exist or lack together.
    const Place &last = *before.back();
    Place &place = enter(program, frame.rows,
                         apply<arith::AddIOp>(last.index, index(b, 1)));
    place.isInLoop = last.isInLoop;
    place.mask = last.mask;
    place.exists = last.exists;
    place.run = last.run;
    place.run.push_back(&place);
    return place;
  }
  int64_t distance = std::ssize(before) * blockRows;
  Value own = rowInBlock && frame.rowRun > 1
                  ? apply<arith::MulIOp>(rowInBlock, index(b, frame.rowRun))
                  : rowInBlock;
  Value row = apply<arith::AddIOp>(first, index(b, distance));
  if (own)
    row = apply<arith::AddIOp>(row, own);
  Place &place = enter(program, frame.rows, row);
  place.isInLoop = openLoop;
  place.run = {&place};
  int64_t taken = blockRows * frame.threadRows;
  if (taken > 1 && !(binding.extentOf(frame.rows) % taken).isSurely(0)) {
    // One count serves all the rounds, and their addresses stay a stride apart.
    Value left = apply<arith::SubIOp>(
        endRow, own ? apply<arith::AddIOp>(first, own) : first);
    Value few = narrow(apply<arith::MinSIOp>(left, index(b, taken)));
    place.exists =
        isBelow(b, arith::ConstantIntOp::create(b, distance, 32), few);
    // A mean starts from a thread's first row, so that must be a real one.
    if (distance || openLoop)
      place.mask = place.exists;
    else
      place.index = apply<arith::MinSIOp>(
          row, apply<arith::SubIOp>(endRow, index(b, frame.rowRun)));
  }
  return place;
}

StepEmitter::State StepEmitter::forEachRound(
    State initial, function_ref<void(ArrayRef<Place *>, State &)> visit) {
  moveTo(*program);
  if (!frame.loops) {
    while (std::ssize(heldRows) < frame.threadRows)
      heldRows.push_back(&enterRow(firstRow, heldRows));
    visit(heldRows, initial);
    return initial;
  }
  auto loop =
      scf::ForOp::create(b, firstRow, endRow, rowStep, initial,
                         [](OpBuilder &, Location, Value, ValueRange) {});
  openLoop = loop;
  State state(loop.getRegionIterArgs());
  b.setInsertionPointToEnd(loop.getBody());
  SmallVector<Place *> rows;
  while (std::ssize(rows) < frame.threadRows)
    rows.push_back(&enterRow(loop.getInductionVar(), rows));
  visit(rows, state);
  b.setInsertionPointToEnd(loop.getBody());
  scf::YieldOp::create(b, state);
  openLoop = nullptr;
  moveTo(*program);
  return loop.getResults();
}

} // namespace normc
