// The values that a step takes, or stores, at other points than its own.

#include "compiler/Norm/SavePlanner.h"
#include "compiler/Norm/StepEmitter.h"
#include "support/Arithmetic.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;
using arith::CmpIPredicate;

namespace normc {

Value StepEmitter::evaluateMoved(Operation *op, Place &place,
                                 TypedAttr filler) {
  ArrayRef<Axis> from = norm::getRebound(op);
  Value at = evaluate(op->getOperand(1), place), mask, isReal;
  moveTo(place);
  b.setLoc(op->getLoc());
  if (auto to = op->getAttrOfType<DenseI32ArrayAttr>("to")) {
    Position own = number(place, to);
    mask = own.mask;
    Value step = index(b, op->getAttrOfType<IntegerAttr>("step").getInt());
    if (auto start = op->getOperand(1).getDefiningOp<norm::SizeOp>())
      at = getSize(binding.sizes.at(static_cast<FormulaId>(start.getFormula())),
                   tile::isTile(own.offsets));
    if (isa<norm::SliceOp>(op)) {
      at = apply<arith::AddIOp>(apply<arith::MulIOp>(own.offsets, step), at);
    } else {
      Value distance = apply<arith::SubIOp>(own.offsets, at);
      at = apply<arith::DivUIOp>(distance, step);
      if (cast<norm::PadOp>(op).getStep() > 1)
        isReal = compare(CmpIPredicate::eq, apply<arith::MulIOp>(at, step),
                         distance);
    }
  }
  if (!isa<norm::SliceOp>(op))
    isReal = conjoin(
        isReal, compare(CmpIPredicate::ult, at,
                        getSize(binding.extentOf(from), tile::isTile(at))));
  Place &moved = enter(&place, from, at);
  moved.mask = conjoin(mask, isReal);
  moved.isMoved = true;
  Value value = evaluate(op->getOperand(0), moved);
  // A load that is masked off can give the filler for nothing.
  auto table = dyn_cast<BlockArgument>(op->getOperand(0));
  if (auto read = value.getDefiningOp<tile::LoadOp>();
      filler && read && table &&
      (binding.memories[table.getArgNumber()].getAxes() & setOf(from)).any()) {
    b.setInsertionPoint(read);
    TypedAttr all = filler;
    if (auto type = dyn_cast<ShapedType>(value.getType()))
      all = DenseElementsAttr::get(type, filler);
    read.getOtherMutable().assign(arith::ConstantOp::create(b, all));
    return value;
  }
  moveTo(place);
  return keepIf(
      isReal, value,
      arith::ConstantOp::create(
          b, filler ? filler : b.getZeroAttr(op->getResult(0).getType())));
}

Value StepEmitter::evaluateFilled(Operation *op, Place &place) {
  auto choice = dyn_cast<arith::SelectOp>(op);
  if (!choice)
    return {};
  auto gather = choice.getTrueValue().getDefiningOp<norm::GatherOp>();
  auto exists = choice.getCondition().getDefiningOp<arith::CmpIOp>();
  FloatAttr filler;
  if (!gather || !exists || exists.getPredicate() != CmpIPredicate::ult ||
      exists.getLhs() != gather.getIndex() ||
      !matchPattern(choice.getFalseValue(), m_Constant(&filler)))
    return {};
  auto limit = exists.getRhs().getDefiningOp<norm::SizeOp>();
  if (!limit || !binding.sizes.at(static_cast<FormulaId>(limit.getFormula()))
                     .equals(binding.extentOf(gather.getFrom())))
    return {};
  return evaluateMoved(gather, place, filler);
}

/// The cost model takes a row's addresses to be cheap. Those that are looked up
/// take each thread about as many instructions as one vector does, so it gets
/// two or three. Two also keep a pair of halves in one thread.
void StepEmitter::scheduleShortRows(ArrayRef<Axis> lanes, int64_t length) {
  constexpr int64_t warp = 32;
  func::FuncOp function = binding.function;
  bool moves = llvm::any_of(
      step.sinks, [](const Sink &sink) { return !sink.moves.empty(); });
  bool looksUp = !function.getOps<norm::GatherOp>().empty() ||
                 !function.getOps<norm::ScatterOp>().empty();
  auto isCostly = [&](norm::FlipOp flip) {
    std::optional<Size> distance = findPairDistance(flip, lanes);
    return distance && (looksUp || !distance->isSurely(1));
  };
  if (emitted.schedule != Schedule() ||
      !((moves && looksUp) ||
        llvm::any_of(function.getOps<norm::FlipOp>(), isCostly)))
    return;
  int64_t vector = maxAccessBytes / binding.findElementBytes(frame.getDomain());
  if (length >= 2 * vector && length <= warp * vector)
    emitted.schedule.threadsPerRow = floorPowerOfTwo(length / (2 * vector));
}

std::optional<Size> StepEmitter::findPairDistance(norm::FlipOp flip,
                                                  ArrayRef<Axis> lanes) const {
  const Axis *own = std::ranges::find_first_of(lanes, flip.getAxes());
  if (frame.byColumns || flip.getAxes().size() != 1 || own == lanes.end() ||
      !binding.extentOf(*own).isSurely(2))
    return std::nullopt;
  Size distance = binding.extentOf(ArrayRef(own + 1, lanes.end()));
  if (!distance.isAtMost(tile::maxGroupSize / 2))
    return std::nullopt;
  return distance;
}

/// Pairs in a norm's rows are those of attention heads. A model has few sizes
/// of heads, tables and caches, and as constants they spare much arithmetic.
void StepEmitter::fixHeads(ArrayRef<Axis> lanes) {
  SmallVector<Size> sizes;
  for (Axis axis : lanes)
    sizes.push_back(binding.extentOf(axis));
  for (int32_t operand = 0; operand < binding.firstResult; ++operand) {
    const norm::Dims &dims = binding.memories[operand].dims;
    if (dims.size() > 1 && (setOf(dims.back()) & setOf(frame.grid)).none())
      sizes.push_back(binding.sizes.leaf(
          Formula::Extent, operand, static_cast<int32_t>(dims.size() - 1)));
  }
  for (const Sink &sink : step.sinks)
    llvm::append_range(sizes, sink.geometry);
  for (Size size : sizes)
    if (!size.isOpen())
      size.fix();
}

void StepEmitter::fixPairs(ArrayRef<Axis> lanes) {
  for (norm::FlipOp flip : binding.function.getOps<norm::FlipOp>()) {
    if (!findPairDistance(flip, lanes))
      continue;
    for (const Axis *axis = llvm::find(lanes, flip.getAxes().front());
         axis != lanes.end(); ++axis)
      binding.extentOf(*axis).fix();
    if (frame.hasWholeRows())
      fixHeads(lanes);
  }
}

/// Whether a warp of the frame's threads is sure to hold whole groups.
static bool holdsGroups(const Frame &frame, int64_t size) {
  constexpr int64_t warp = 32;
  const Schedule &schedule = frame.schedule;
  return tile::isGroupSize(size) && frame.length % size == 0 &&
         !schedule.blockSize &&
         (!schedule.threadsPerRow ||
          llvm::isPowerOf2_64(schedule.threadsPerRow)) &&
         (!schedule.vectorWidth || schedule.vectorWidth * warp >= size);
}

/// Pairs within a tile change places in the registers. All else is computed
/// again, from loads at the other end.
Value StepEmitter::evaluateFlip(norm::FlipOp flip, Place &place) {
  Axes axes = binding.sort(setOf(flip.getAxes()) & binding.axes.of(flip));
  if (axes.empty())
    return evaluate(flip.getValue(), place);
  bool isAtLanes =
      llvm::is_contained(llvm::make_second_range(lanePlaces), &place);
  std::optional<Size> distance =
      isAtLanes ? findPairDistance(flip, place.axes) : std::nullopt;
  // The plan has such a statistic come from a buffer.
  auto movesStatistic = [&](Value source) {
    return steps.statistics.contains(source) &&
           binding.axes.variesAlong(source, axes);
  };
  if (distance &&
      llvm::none_of(reach(flip.getValue(), [](Value) { return false; }),
                    movesStatistic) &&
      (frame.role == Frame::Whole || frame.role == Frame::Pointwise) &&
      flip.getType().getIntOrFloatBitWidth() >= 32 &&
      !binding.extentOf(place.axes).isOpen() &&
      holdsGroups(frame, 2 * distance->getExample())) {
    Value value = evaluate(flip.getValue(), place);
    moveTo(place);
    b.setLoc(flip.getLoc());
    return tile::isTile(value)
               ? tile::SwapOp::create(b, value, distance->getExample())
               : value;
  }
  moveTo(place);
  b.setLoc(flip.getLoc());
  Position own = number(place, axes);
  Place &moved = enter(
      &place, axes,
      apply<arith::SubIOp>(getSize(binding.extentOf(axes) - 1), own.offsets));
  moved.mask = own.mask;
  moved.isMoved = true;
  return evaluate(flip.getValue(), moved);
}

std::pair<StepEmitter::Place *, Value>
StepEmitter::findDestination(const Sink &sink, Place &place) {
  Value condition = sink.condition ? evaluate(sink.condition, place) : Value();
  Place *destination = &place;
  for (const Sink::Move &move : sink.moves) {
    Value at = evaluate(move.index, place);
    moveTo(place);
    condition = conjoin(condition, compare(CmpIPredicate::ult, at,
                                           getSize(binding.extentOf(move.to))));
    destination = &enter(destination, move.to, at);
  }
  // The target need not vary along the axes whose ends are masked off.
  if (!sink.moves.empty())
    condition =
        conjoin(condition, number(place, binding.sort(sink.domain)).mask);
  return {destination, condition};
}

} // namespace normc
