#include "compiler/Norm/Sinks.h"

#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace normc {
namespace {

bool isPointwise(Operation *op) {
  return op && op->hasTrait<OpTrait::Elementwise>();
}

/// Computes values of a slice's points at the points that it is taken from.
class Widener {
public:
  Widener(Binding &binding, norm::SliceOp slice)
      : binding(binding), slice(slice),
        b(slice.getLoc(), binding.function.front().getTerminator()) {}

  /// Null if the value has the source's axes already.
  Value widen(Value value) {
    if (auto found = known.find(value); found != known.end())
      return found->second;
    Value wide = compute(value);
    return known[value] = wide;
  }

  /// The number of each point in the slice.
  Value number() {
    return arith::SubIOp::create(b, norm::IndexOp::create(b, slice.getFrom()),
                                 slice.getStart());
  }

private:
  Value compute(Value value) {
    if (binding.axes.variesAlong(value, slice.getFrom()))
      return {};
    Operation *op = value.getDefiningOp();
    if (auto own = dyn_cast_if_present<norm::SliceOp>(op);
        own && own->getAttrDictionary() == slice->getAttrDictionary() &&
        own.getStart() == slice.getStart() &&
        !binding.axes.variesAlong(own.getValue(), slice.getTo()))
      return own.getValue();
    if (!isPointwise(op))
      return binding.axes.variesAlong(value, slice.getTo())
                 ? norm::PadOp::create(b, value, slice.getStart(), 1,
                                       slice.getTo(), slice.getFrom())
                 : value;
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      if (!operands.emplace_back(widen(operand)))
        return {};
    if (llvm::equal(operands, op->getOperands()))
      return value;
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    return copy->getResult(0);
  }

  Binding &binding;
  norm::SliceOp slice;
  Builder b;
  DenseMap<Value, Value> known;
};

/// One from the frame's programs, which only pointwise work follows.
norm::SliceOp findSliceOfRows(Value value, const AxisSet &axes,
                              const Frame &frame) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (isPointwise(op))
      reached.insert_range(op->getOperands());
    auto slice = dyn_cast_if_present<norm::SliceOp>(op);
    if (!slice || slice.getStep() != 1)
      continue;
    AxisSet from = setOf(slice.getFrom()), to = setOf(slice.getTo());
    if (isSubset(from, setOf(frame.grid)) && (from & axes).none() &&
        isSubset(to, axes) && ((axes & ~to) | from) == frame.getDomain())
      return slice;
  }
  return nullptr;
}

/// One of the frame's programs, which only pointwise work follows. The program
/// of no real row must read no tensor for it, as another may overwrite that.
norm::PadOp findPadOfRows(Binding &binding, Value value, const Frame &frame) {
  llvm::SetVector<Value> reached;
  reached.insert(value);
  norm::PadOp found;
  for (size_t i = 0; i < reached.size(); ++i) {
    Operation *op = reached[i].getDefiningOp();
    if (auto pad = dyn_cast_if_present<norm::PadOp>(op)) {
      if (pad.getStep() != 1 || (found && !padAlike(found, pad)) ||
          !isSubset(setOf(pad.getFrom()), setOf(frame.grid)) ||
          (setOf(pad.getTo()) & frame.getDomain()).any() ||
          binding.axes.variesAlong(pad.getValue(), pad.getTo()))
        return nullptr;
      found = pad;
    } else if (isPointwise(op)) {
      reached.insert_range(op->getOperands());
    } else if (!op || op->getNumOperands()) {
      return nullptr;
    }
  }
  return found;
}

/// Computes a padded value where both the padded and the real row are known.
Value fillPadding(Builder &b, Value value, DenseMap<Value, Value> &known) {
  if (Value filled = known.lookup(value))
    return filled;
  Operation *op = value.getDefiningOp();
  Value filled = value;
  if (auto pad = dyn_cast<norm::PadOp>(op)) {
    Value row = arith::SubIOp::create(b, norm::IndexOp::create(b, pad.getTo()),
                                      pad.getStart());
    Value isReal =
        arith::CmpIOp::create(b, arith::CmpIPredicate::ult, row,
                              norm::ExtentOp::create(b, pad.getFrom()));
    filled = arith::SelectOp::create(
        b, isReal, pad.getValue(),
        arith::ConstantOp::create(b, b.getZeroAttr(pad.getType())));
  } else if (op->getNumOperands()) {
    SmallVector<Value> operands;
    for (Value operand : op->getOperands())
      operands.push_back(fillPadding(b, operand, known));
    Operation *copy = b.clone(*op);
    copy->setOperands(operands);
    filled = copy->getResult(0);
  }
  return known[value] = filled;
}

/// Whether they are the first dimension of some argument that has several.
bool isBatch(const Binding &binding, ArrayRef<Axis> axes) {
  return llvm::any_of(llvm::seq(binding.firstResult), [&](int32_t operand) {
    const norm::Dims &dims = binding.memories[operand].dims;
    return dims.size() > 1 && (setOf(dims.front()) & setOf(axes)).any();
  });
}

/// Whether narrowing `value` to `type` loses nothing.
bool fitsExactly(Value value, Type type, int depth = 4) {
  if (auto widened = value.getDefiningOp<arith::ExtFOp>())
    return widened.getIn().getType() == type;
  auto choice = value.getDefiningOp<arith::SelectOp>();
  if (choice && depth > 0)
    return fitsExactly(choice.getTrueValue(), type, depth - 1) &&
           fitsExactly(choice.getFalseValue(), type, depth - 1);
  return matchPattern(value, m_AnyZeroFloat());
}

} // namespace

Value findRecoverable(Value stored) {
  auto cast = stored.getDefiningOp<arith::TruncFOp>();
  return cast && fitsExactly(cast.getIn(), stored.getType()) ? cast.getIn()
                                                             : stored;
}

Sink makeSink(const Binding &binding, norm::ScatterOp scatter, int32_t target) {
  const Memory &memory = binding.memories[target];
  ArrayRef<Axis> to = scatter.getTo();
  Sink sink{.value = scatter.getValue(),
            .target = target,
            .moves = {{scatter.getIndex(), Axes(to)}},
            .domain =
                (memory.getAxes() & ~setOf(to)) | setOf(scatter.getAlong())};
  for (Axis inner : to.drop_front(to.empty() ? 0 : 1))
    sink.geometry.push_back(binding.extentOf(inner));
  // Only then is no stride a multiple of the number of rows.
  if (!to.empty() && memory.order.front() == to.front())
    llvm::append_range(sink.geometry, llvm::make_second_range(memory.strides));
  return sink;
}

/// With one index for each program, its accesses can be wide.
const Frame &pickScatterFrame(Frames &frames, const Sink &sink) {
  const Binding &binding = frames.binding;
  AxisSet to = setOf(sink.moves.front().to);
  const Memory &target = binding.memories[sink.target];
  Axes lanes;
  for (Axis axis : target.order)
    if (to[axis])
      lanes.clear();
    else
      lanes.push_back(axis);
  if (lanes.empty())
    lanes = binding.sort(sink.domain & ~(target.getAxes() & ~to));
  return frames.byRows(Frame::Pointwise,
                       binding.sort(sink.domain & ~setOf(lanes)), lanes);
}

std::optional<Sink> undoSlice(Binding &binding, const Sink &sink,
                              const Frame &frame) {
  norm::SliceOp slice =
      findSliceOfRows(sink.value, sink.getAxes(binding), frame);
  if (!slice)
    return std::nullopt;
  Widener widener(binding, slice);
  Sink wide{.value = widener.widen(sink.value),
            .target = sink.target,
            .moves = {{widener.number(), Axes(slice.getTo())}},
            .domain = frame.getDomain(),
            .geometry = sink.geometry};
  if (!isBatch(binding, slice.getFrom())) {
    for (Axis axis : llvm::concat<const Axis>(slice.getFrom(), slice.getTo()))
      wide.geometry.push_back(binding.extentOf(axis));
    if (auto start = slice.getStart().getDefiningOp<norm::SizeOp>())
      wide.geometry.push_back(
          binding.sizes.at(static_cast<FormulaId>(start.getFormula())));
  }
  for (const Sink::Move &move : sink.moves)
    if (!wide.moves.emplace_back(widener.widen(move.index), move.to).index)
      return std::nullopt;
  return wide.value ? std::optional(wide) : std::nullopt;
}

bool padAlike(norm::PadOp first, norm::PadOp second) {
  return first->getAttrDictionary() == second->getAttrDictionary() &&
         first.getStart() == second.getStart();
}

std::optional<Sink> undoPad(Binding &binding, const Sink &sink,
                            const Frame &frame, int64_t mostRepeated) {
  norm::PadOp pad = findPadOfRows(binding, sink.value, frame);
  if (!pad)
    return std::nullopt;
  AxisSet axes = sink.getAxes(binding), from = setOf(pad.getFrom()),
          to = setOf(pad.getTo());
  Size added = binding.extentOf(pad.getTo()) - binding.extentOf(pad.getFrom());
  if (to.none() || !isSubset(to, axes) || (from & axes).any() ||
      !(added * binding.extentOf(binding.sort(frame.getDomain() & ~from)))
           .isAtMost(mostRepeated))
    return std::nullopt;
  Builder b(pad.getLoc(), binding.function.front().getTerminator());
  DenseMap<Value, Value> known;
  return Sink{.value = fillPadding(b, sink.value, known),
              .target = sink.target,
              .padding = pad,
              .domain = (axes & ~to) | from};
}

void skipUnchanged(Binding &binding, Sink &sink) {
  int32_t twin = binding.memories[sink.target].twin;
  if (!sink.value || twin < 0 || !sink.moves.empty())
    return;
  auto cast = sink.value.getDefiningOp<arith::TruncFOp>();
  auto choice =
      (cast ? cast.getIn() : sink.value).getDefiningOp<arith::SelectOp>();
  if (!choice)
    return;
  Value kept = choice.getFalseValue();
  if (auto widened = kept.getDefiningOp<arith::ExtFOp>())
    kept = widened.getIn();
  if (kept != binding.function.getArgument(twin))
    return;
  sink.condition = choice.getCondition();
  sink.value = choice.getTrueValue();
  if (cast) {
    Operation *copy = OpBuilder(cast).clone(*cast);
    copy->setOperand(0, sink.value);
    sink.value = copy->getResult(0);
  }
}

} // namespace normc
