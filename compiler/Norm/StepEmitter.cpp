// A step's values, loads and stores.

#include "compiler/Norm/StepEmitter.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "support/Error.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace normc {

StepEmitter::StepEmitter(const Frames &frames, const Steps &steps,
                         int32_t number)
    : frames(frames), binding(frames.binding), steps(steps),
      step(steps.steps[number]), frame(*step.frame), stepNumber(number),
      onCpu(frames.profile.hostLanes),
      b(binding.function.getLoc(), binding.function.getContext()) {}

/// Moves the loads of a block ahead of its first work on tiles of floats, so
/// that all are in flight at once. Later passes move back what takes too much
/// room.
static void loadFirst(Block &block, bool takesScalars) {
  auto first = llvm::find_if(block, [](Operation &op) {
    return isa<tile::StoreOp, tile::OptBarrierOp>(op) || op.getNumRegions() ||
           (op.getNumOperands() && !isa<tile::LoadOp>(op) &&
            isa<FloatType>(getElementTypeOrSelf(op.getOperand(0))) &&
            tile::isTile(op.getOperand(0))) ||
           isa<tile::ReduceOp, tile::BlockReduceOp>(op);
  });
  if (first == block.end() || first->getNumRegions())
    return;
  Operation *anchor = &*first;
  bool hasLoop = !block.getOps<scf::ForOp>().empty();
  for (auto load : llvm::to_vector(block.getOps<tile::LoadOp>()))
    if ((tile::isTile(load) || takesScalars) && anchor->isBeforeInBlock(load) &&
        !hasLoop && hoistOperands(load, anchor))
      load->moveBefore(anchor);
}

/// What a program needs after an exchange is on its way meanwhile, if it is no
/// more than a scalar.
static void loadBeforeWaiting(Block &block) {
  for (scf::WhileOp wait : llvm::to_vector(block.getOps<scf::WhileOp>()))
    for (auto load : llvm::to_vector(block.getOps<tile::LoadOp>()))
      if (!tile::isTile(load) && wait->isBeforeInBlock(load) &&
          hoistOperands(load, wait))
        load->moveBefore(wait);
}

EmittedStep StepEmitter::run() {
  static constexpr std::array suffixes{"", "_grid", "_partial", "_combine",
                                       "_apply"};
  emitted.module = ModuleOp::create(b.getLoc());
  emitted.schedule = frame.schedule;
  b.setInsertionPointToEnd(emitted.module->getBody());
  kernel =
      func::FuncOp::create(b,
                           (binding.function.getName() +
                            (step.clears() ? "_clear" : suffixes[frame.role]))
                               .str(),
                           b.getFunctionType({}, {}));
  kernel->setAttr(norm::stepAttrName, b.getUnitAttr());
  b.setInsertionPointToEnd(kernel.addEntryBlock());
  fixPairs(frame.lanes);
  const Sink *padded = llvm::find_if(
      step.sinks, [](const Sink &sink) { return sink.padding != nullptr; });
  if (padded != step.sinks.end())
    enterPaddedProgram(padded->padding);
  else if (frame.isPersistent())
    enterPersistentProgram();
  else
    enterProgram();
  if (frame.role == Frame::Grid)
    exchange();
  if (frame.byColumns)
    emitColumns();
  else
    emitRows();
  moveTo(*program);
  func::ReturnOp::create(b);
  kernel.setType(b.getFunctionType(kernel.front().getArgumentTypes(), {}));
  loadBeforeWaiting(kernel.front());
  kernel->walk([&](Block *block) { loadFirst(*block, !frame.byColumns); });
  return std::move(emitted);
}

Value StepEmitter::hide(Value held) {
  return tile::isTile(held) && tile::elementBytes(held.getType()) < 4
             ? tile::OptBarrierOp::create(b, held)
             : held;
}

void StepEmitter::forget(Place &place) {
  moveTo(place);
  DenseMap<Value, Value> before =
      std::exchange(place.values, DenseMap<Value, Value>());
  for (Value argument : binding.function.getArguments())
    if (Value held = before.lookup(argument))
      place.values[argument] = hide(held);
}

Value StepEmitter::isFirstOf(int64_t group, const Place &lanes) {
  return compare(CmpIPredicate::eq,
                 apply<arith::RemUIOp>(lanes.index, index(b, group)),
                 index(b, 0));
}

/// The first lane of each segment stores its sum.
void StepEmitter::emitSegments(const Sink &sink) {
  Place &lanes = enterLanes(frame.lanes);
  Value term =
      evaluate(sink.value.getDefiningOp<norm::ReduceOp>().getValue(), lanes);
  moveTo(lanes);
  Value sums = tile::GroupReduceOp::create(
      b, tile::ReduceKind::Sum, spread(term, lanes.index), frame.segmentLength);
  Axes axes(ArrayRef(frame.lanes).drop_back(frame.segmented.size()));
  axes.push_back(frame.segments);
  Value length = index(b, frame.segmentLength);
  Place &segments =
      enter(program, axes, apply<arith::DivUIOp>(lanes.index, length));
  segments.mask = lanes.mask;
  store(sink.target, sums, segments,
        conjoin(isFirstOf(frame.segmentLength, lanes), hasRow))
      .setGroup(frame.segmentLength);
}

/// Every load precedes every store, so a result may be one of the arguments.
void StepEmitter::emitRows() {
  struct Pending {
    int32_t target;
    Value value, condition;
    Place *place;
    int64_t group;
    bool isTile;
  };
  SmallVector<Pending> pending;
  AxisSet outside = setOf(frame.grid) | setOf(frame.rows);
  for (Axis chunks : {frame.rowChunks, frame.laneChunks})
    if (chunks != noAxis)
      outside.set(chunks);
  auto isSegmented = [&](const Sink &sink) {
    return frame.segments != noAxis &&
           binding.memories[sink.target].getAxes()[frame.segments];
  };
  llvm::for_each(llvm::make_filter_range(step.sinks, isSegmented),
                 [&](const Sink &sink) { emitSegments(sink); });
  for (const Sink &sink : step.sinks) {
    if (isSegmented(sink) ||
        (sink.value && frame.exchanged.contains(sink.value.getDefiningOp())))
      continue;
    AxisSet own = sink.getAxes(binding);
    Axes lanes = binding.sort(own & ~outside);
    int64_t group =
        frame.hasGroups && isSubset(setOf(lanes), setOf(frame.lanes))
            ? frames.findGroupSize(frame, setOf(frame.lanes) & ~own)
            : 0;
    Place &place = enterLanes(
        group || setOf(lanes) == setOf(frame.lanes) ? frame.lanes : lanes);
    if (!frame.isPersistent() || !own[frame.rowChunks]) {
      Value value = evaluate(sink, place);
      auto [destination, condition] = findDestination(sink, place);
      if (!sink.padding)
        condition = conjoin(condition, hasRow);
      pending.push_back({sink.target, value, condition, destination, group,
                         &place != program});
      continue;
    }
    Value term =
        evaluate(sink.value.getDefiningOp<norm::ReduceOp>().getValue(), place);
    // Adding it at once frees its registers before any reduction.
    b.setInsertionPointAfter(tile::isTile(term) ? term.getDefiningOp()
                                                : &kernel.front().back());
    term = spread(term, place.index);
    Value zero = arith::ConstantOp::create(b, b.getZeroAttr(term.getType()));
    store(sink.target, keepIf(program->exists, term, zero), place, isLeader)
        .setAccumulate(true);
  }
  moveTo(*program);
  // All sharers have their group's statistics, and one stores them.
  auto isShared = [&](int32_t target) {
    return frame.role == Frame::Grid &&
           (binding.memories[target].getAxes() &
            (setOf(frame.sharers) | setOf(frame.lanes)))
               .none();
  };
  // Tiles go first, so that they can share the last loop of a stream.
  for (bool tiles : {true, false})
    for (auto [target, value, condition, place, group, isTile] : pending)
      if (group && tiles)
        store(target, value, *place,
              conjoin(isFirstOf(group, *place), condition))
            .setGroup(group);
      else if (isTile == tiles)
        store(target, value, *place,
              conjoin(condition, isShared(target) ? isLeader : Value()));
}

void StepEmitter::emitColumns() {
  SmallVector<Sink> perRow, once;
  for (const Sink &sink : step.sinks)
    ((binding.memories[sink.target].getAxes() & setOf(frame.rows)).any()
         ? perRow
         : once)
        .push_back(sink);
  auto storeAll = [&](ArrayRef<Sink> sinks, Place &place, Value condition) {
    SmallVector<Value> values;
    for (const Sink &sink : sinks)
      values.push_back(evaluate(sink, place));
    moveTo(place);
    for (auto [sink, value] : llvm::zip(sinks, values))
      if (int64_t run = findRun(sink.target, place); run > 1)
        storeInRun(sink.target, value, place, run);
      else
        store(sink.target, value, place, condition);
  };
  auto storeRow = [&](Place &row) { storeAll(perRow, row, {}); };
  // No row depends on a partial result, so it is stored as it is read for that.
  bool isEarly = frame.role == Frame::Partial && !perRow.empty();
  bool hasPass = reduceRows(isEarly ? storeRow : function_ref<void(Place &)>());
  if (!perRow.empty() && !(isEarly && hasPass))
    forEachRound({}, [&](ArrayRef<Place *> rows, State &) {
      for (Place *row : rows)
        storeRow(*row);
    });
  moveTo(*program);
  storeAll(once, *program,
           rowInBlock ? isEqual(b, rowInBlock, index(b, 0)) : Value());
}

Value StepEmitter::evaluate(const Sink &sink, Place &place) {
  return sink.value ? evaluate(sink.value, place) : load(sink.source, place);
}

/// A CPU's program runs down a strip of columns, which its own prefetcher does
/// not follow.
void StepEmitter::prefetchLaterRow(int32_t operand, const Place &place) {
  constexpr int64_t rowsAhead = 8;
  const Memory &memory = binding.memories[operand];
  if (!onCpu || place.run.empty() || !place.isInLoop ||
      memory.getAxes() != frame.getDomain() ||
      memory.order.back() != frame.lanes.back())
    return;
  Place &strip = enter(
      program->parent, frame.lanes,
      apply<arith::MulIOp>(number(*program->parent, frame.laneChunks).offsets,
                           index(b, frame.length)));
  Place &later = enter(&strip, frame.rows,
                       apply<arith::AddIOp>(place.index, index(b, rowsAhead)));
  tile::PrefetchOp::create(
      b, getPointer(operand, /*isWritten=*/false, /*isTile=*/false),
      locate(later, memory.strides).offsets, frame.length);
}

Value StepEmitter::load(int32_t operand, Place &place) {
  const Memory &memory = binding.memories[operand];
  moveTo(place);
  if (!memory.element)
    return getPointer(operand, /*isWritten=*/false, /*isTile=*/false);
  if (int64_t run = findRun(operand, place); run > 1)
    return loadFromRun(operand, place, run);
  prefetchLaterRow(operand, place);
  auto [offsets, mask, exists] = locate(place, memory.strides);
  if (mask && tile::isTile(mask))
    offsets = spread(offsets, mask);
  Type type = tile::withElementType(offsets.getType(), memory.element);
  Value base = getPointer(operand, /*isWritten=*/false, tile::isTile(offsets));
  if (!mask)
    return tile::LoadOp::create(b, type, base, offsets, Value(), Value());
  return tile::LoadOp::create(
      b, type, base, offsets, spread(mask, offsets),
      arith::ConstantOp::create(b, b.getZeroAttr(type)));
}

Value StepEmitter::reread(Value value, Place &place) {
  Value stored = load(step.reread.at(value), place);
  Type type = tile::withElementType(stored.getType(), value.getType());
  return type == stored.getType() ? stored
                                  : arith::ExtFOp::create(b, type, stored);
}

tile::StoreOp StepEmitter::store(int32_t operand, Value value, Place &place,
                                 Value condition) {
  prefetchLaterRow(operand, place);
  auto [offsets, mask, exists] =
      locate(place, binding.memories[operand].strides);
  mask = conjoin(mask, conjoin(exists, condition));
  // An index may send all the lanes to one place.
  for (Value each : {value, mask})
    if (each && tile::isTile(each))
      offsets = spread(offsets, each);
  auto write = tile::StoreOp::create(
      b, spread(value, offsets),
      getPointer(operand, /*isWritten=*/true, tile::isTile(offsets)), offsets,
      mask ? spread(mask, offsets) : mask);
  // The runtime refuses a result whose elements overlap.
  write.setDistinct(true);
  return write;
}

Value StepEmitter::evaluate(Value value, Place &where) {
  AxisSet axes = binding.axes.of(value);
  Place *place = &where;
  while (place->parent && (axes & setOf(place->axes)).none())
    place = place->parent;
  if (Value known = place->values.lookup(value))
    return known;
  // Each step computes its values again, and slices of slices at ever more
  // places.
  constexpr int64_t maxOperations = 30'000;
  if (++binding.operations > maxOperations)
    throw Failure(ErrorKind::Source,
                  "the kernels of this tensor function would have more than "
                  "30000 operations; split it in two");

  bool isMoved = false;
  for (Place *own = place; own; own = own->parent)
    isMoved |= own->isMoved && (axes & setOf(own->axes)).any();
  Value result;
  if (auto argument = dyn_cast<BlockArgument>(value))
    result = load(static_cast<int32_t>(argument.getArgNumber()), *place);
  else if (steps.isLoaded(value, &frame, isMoved))
    result = load(steps.buffers.at(value), *place);
  else if (!isMoved && step.reread.contains(value))
    result = reread(value, *place);
  else
    result = compute(value.getDefiningOp(), *place, where);
  return place->values[value] = result;
}

Value StepEmitter::compute(Operation *op, Place &place, Place &where) {
  if (auto reduce = dyn_cast<norm::ReduceOp>(op))
    return reduceLanes(reduce, place, where);
  if (isa<norm::SliceOp, norm::PadOp, norm::GatherOp>(op))
    return evaluateMoved(op, place);
  if (Value filled = evaluateFilled(op, place))
    return filled;
  if (auto flip = dyn_cast<norm::FlipOp>(op))
    return evaluateFlip(flip, place);
  SmallVector<Value, 3> operands;
  for (Value operand : op->getOperands())
    operands.push_back(evaluate(operand, place));
  moveTo(place);
  b.setLoc(op->getLoc());
  if (auto size = dyn_cast<norm::SizeOp>(op))
    return getSize(binding.sizes.at(static_cast<FormulaId>(size.getFormula())),
                   /*isAligned=*/false);
  if (auto extent = dyn_cast<norm::ExtentOp>(op))
    return getSize(binding.extentOf(binding.sort(setOf(extent.getAxes()))));
  if (auto point = dyn_cast<norm::IndexOp>(op))
    return number(place, point.getAxes()).offsets;
  if (operands.empty())
    return b.clone(*op)->getResult(0);
  match(operands);
  Value result = cloneElementwise(b, op, operands);
  // A value must have the same bits where it is a scalar and where it is a
  // tile.
  if (auto quotient = result.getDefiningOp<arith::DivFOp>())
    quotient.setFastmath(arith::FastMathFlags::afn);
  return result;
}

EmittedStep emitStep(const Frames &frames, const Steps &steps, int32_t number) {
  return StepEmitter(frames, steps, number).run();
}

} // namespace normc
