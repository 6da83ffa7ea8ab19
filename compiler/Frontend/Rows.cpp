#include "compiler/Frontend/Rows.h"

#include "compiler/Tile/Transforms/Rewriting.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/Matchers.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using llvm::Expected;

namespace normc::frontend {

static Type rowOf(Value value) {
  return RankedTensorType::get(ShapedType::kDynamic,
                               getElementTypeOrSelf(value));
}

Axes Rows::meet(const Axes &first, const Axes &second) {
  if (first.empty() || second.empty() || first == second)
    return first.empty() ? second : first;
  Size mine = t.axes.extentOf(first), other = t.axes.extentOf(second);
  if ((mine.equals(other) && t.axes.unify(first, second)) || !mismatch.empty())
    return first;
  if (mine.isOpen() || other.isOpen())
    mismatch = "the lengths of these rows come from a ?, and may differ; give "
               "the widths as numbers";
  else
    mismatch = "these rows have different lengths, " +
               llvm::itostr(mine.getExample()) + " and " +
               llvm::itostr(other.getExample());
  return first;
}

void Rows::follow() {
  for (Operation &op : llvm::make_range(
           last ? std::next(last->getIterator()) : body.begin(), body.end())) {
    last = &op;
    ++ops;
    if (!op.getNumResults() || !tile::isTile(op.getResult(0)) ||
        known.contains(op.getResult(0)))
      continue;
    std::optional<Axes> axes;
    for (Value operand : op.getOperands())
      if (auto own = known.find(operand); own != known.end())
        axes = meet(axes.value_or(Axes()), own->second);
    if (axes)
      known[op.getResult(0)] = *axes;
  }
}

Axes Rows::axesOf(Value row) {
  follow();
  return known.lookup(row);
}

Value Rows::spread(Value value, const Axes &axes) {
  Axes both = meet(axes, axesOf(value));
  Value row =
      UnrealizedConversionCastOp::create(t.e.builder, rowOf(value), value)
          .getResult(0);
  known[row] = both;
  return row;
}

Value Rows::number(const Axes &axes) {
  return spread(norm::IndexOp::create(t.e.builder, axes), axes);
}

llvm::Error Rows::check() {
  // The compiler walks a planned function's values by recursion.
  constexpr size_t maxPlannedOps = 8000;
  follow();
  if (!mismatch.empty())
    return t.failCall(mismatch);
  if (maySlice && ops > maxPlannedOps)
    return t.e.fail("a row function that has slices has at most " +
                    Twine(maxPlannedOps) + " operations; split it in two");
  return t.checkLimits();
}

//===- Slices -------------------------------------------------------------===//

void Rows::addInteger(BlockArgument argument) {
  sizes[argument] = t.sizes.leaf(Formula::Number,
                                 static_cast<int32_t>(argument.getArgNumber()));
}

/// At run time `//` and `%` truncate towards zero.
static std::optional<Size> divide(Formula::Op op, Size lhs, Size rhs) {
  if (rhs.isBelow(1))
    return std::nullopt;
  return lhs.isBelow(0) ? (lhs * -1).apply(op, rhs) * -1 : lhs.apply(op, rhs);
}

std::optional<Size> Rows::findSize(Value integer, int depth) {
  constexpr int maxDepth = 100;
  Operation *op = integer.getDefiningOp();
  if (auto found = sizes.find(integer); found != sizes.end())
    return found->second;
  if (!op || depth > maxDepth || !integer.getType().isInteger(64))
    return std::nullopt;
  if (APInt constant; matchPattern(integer, m_ConstantInt(&constant)))
    return t.sizes.constant(constant.getSExtValue());
  if (auto extent = dyn_cast<norm::ExtentOp>(op))
    return t.axes.extentOf(extent.getAxes());
  std::optional<Formula::Op> kind =
      llvm::TypeSwitch<Operation *, std::optional<Formula::Op>>(op)
          .Case([](arith::AddIOp) { return Formula::Add; })
          .Case([](arith::SubIOp) { return Formula::Subtract; })
          .Case([](arith::MulIOp) { return Formula::Multiply; })
          .Case([](arith::DivSIOp) { return Formula::FloorDivide; })
          .Case([](arith::RemSIOp) { return Formula::Remainder; })
          .Case([](arith::MinSIOp) { return Formula::Minimum; })
          .Case([](arith::MaxSIOp) { return Formula::Maximum; })
          .Default(std::nullopt);
  std::optional<Size> lhs =
      kind ? findSize(op->getOperand(0), depth + 1) : std::nullopt;
  std::optional<Size> rhs =
      lhs ? findSize(op->getOperand(1), depth + 1) : std::nullopt;
  if (!kind || !lhs || !rhs)
    return std::nullopt;
  std::optional<Size> size = isa<arith::DivSIOp, arith::RemSIOp>(op)
                                 ? divide(*kind, *lhs, *rhs)
                                 : lhs->apply(*kind, *rhs);
  if (size)
    sizes[integer] = *size;
  return size;
}

Expected<Object> Rows::slice(Tensor row, const Slice &slice) {
  Emitter &e = t.e;
  if (!tile::isTile(row.value))
    return e.fail("only a row has slices, and this is " +
                  Object{row}.describe());
  if (!maySlice)
    return e.fail("a helper that has slices must be called by its own name");
  Slice bounds = slice;
  for (Object &bound : bounds.bounds)
    if (const auto *tensor = bound.as<Tensor>()) {
      std::optional<Size> size = findSize(tensor->value, 0);
      if (!size)
        return e.fail(
            "the bound of a slice must come from widths and integers, "
            "with +, -, *, min, max, and // or % by a positive number");
      bound = t.wrap(*size);
    }
  Axes from = axesOf(row.value);
  Span span = NORMC_TRY(findSpan(t, bounds, t.axes.extentOf(from)));
  Axes to = t.axes.addSlice(from, span.start, span.step, span.length);
  row.value = norm::SliceOp::create(e.builder, row.value, t.emit(span.start),
                                    span.step, from, to);
  known[row.value] = to;
  return Object{row};
}

//===- To the norm dialect ------------------------------------------------===//

static norm::Reduction toReduction(tile::ReduceKind kind) {
  using Kind = tile::ReduceKind;
  switch (kind) {
  case Kind::Sum:
    return norm::Reduction::Sum;
  case Kind::UnsignedMax:
    return norm::Reduction::UnsignedMax;
  case Kind::UnsignedMin:
    return norm::Reduction::UnsignedMin;
  default:
    return kind == Kind::Max || kind == Kind::Maximum ? norm::Reduction::Max
                                                      : norm::Reduction::Min;
  }
}

/// Backwards, so that each op still has the operands whose axes are known.
void Rows::convert() {
  follow();
  forEachTile(body.getParentOp(), [](Value row) { retype(row, {}); });
  for (Operation &each : llvm::make_early_inc_range(llvm::reverse(body))) {
    Operation *op = &each;
    Builder b(op->getLoc(), op);
    Value x = op->getNumOperands() ? op->getOperand(0) : Value();
    Value converted =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case<tile::SplatOp, UnrealizedConversionCastOp>(
                [&](auto) { return x; })
            .Case([&](tile::ReduceOp reduce) {
              Axes axes = known.lookup(x);
              return axes.empty() ? x
                                  : norm::ReduceOp::create(
                                        b, toReduction(reduce.getKind()), x,
                                        Value(), axes, IntegerAttr());
            })
            .Case([&](tile::GroupReduceOp group) {
              return norm::GroupReduceOp::create(
                  b, toReduction(group.getKind()), x, group.getSize());
            })
            .Case([&](tile::SwapOp swap) {
              return norm::SwapOp::create(b, x, swap.getDistance());
            })
            .Default(Value());
    if (converted)
      replace(op, converted);
  }
}

} // namespace normc::frontend
