// Sums, means and extrema along the axes of a tile.

#include "compiler/Frontend/Builtins.h"
#include "compiler/Frontend/Promotion.h"
#include "compiler/Frontend/Rows.h"

using namespace mlir;
using llvm::Expected;
using normc::tile::ReduceKind;

namespace normc::frontend {
namespace {

/// The axes that a reduction takes: the first, the last or both.
Expected<std::pair<bool, bool>> axesArg(Emitter &e, Value tile,
                                        const Object &arg) {
  if (arg.isNone())
    return std::pair(tile::hasRows(tile), true);
  int64_t axis = NORMC_TRY(integerArg(e, arg, "the axis"));
  // A scalar may stand for what keep_dims has left of a 2-D tile.
  if (tile::hasRows(tile) || (!tile::isTile(tile) && !e.takesValues)) {
    if (axis < -2 || axis > 1)
      return e.fail("a 2-D tile has no axis " + Twine(axis));
    return std::pair(axis % 2 == 0, axis % 2 != 0);
  }
  if (axis != 0 && axis != -1)
    return e.fail("this tile has one axis, so the axis must be 0 or -1, not " +
                  Twine(axis));
  return std::pair(false, true);
}

template <ReduceKind Kind>
Expected<Object> reduce(Emitter &e, Args args) {
  Tensor input = NORMC_TRY(e.toTensor(args[0]));
  auto [takesRows, takesColumns] = NORMC_TRY(axesArg(e, input.value, args[1]));
  DType working = accumulatorFor(input.dtype);
  // Triton counts a bool as unsigned, and finds short integers' extremes as
  // int32.
  if (!e.takesValues && !isFloat(working) && working != input.dtype)
    working = Kind == ReduceKind::Sum && !isSigned(input.dtype) ? DType::UInt32
                                                                : DType::Int32;
  auto [value, dtype] = e.cast(input, working);
  if (takesColumns && tile::isTile(value))
    value = tile::ReduceOp::create(e.builder, forDType(e, Kind, dtype), value);
  if (takesRows && tile::isTile(value))
    value =
        tile::ReduceRowsOp::create(e.builder, forDType(e, Kind, dtype), value);
  if (tile::isTile(value) && isTrue(args[2]) == takesRows)
    value = e.reshape(value, takesRows ? Shape{1, tile::lengthOf(value)}
                                       : Shape{tile::lengthOf(value)});
  return Object{Tensor{value, dtype}};
}

Expected<Object> sum(Emitter &e, Args args) {
  DType dtype = NORMC_TRY(args[3].isNone() ? e.naturalDType(args[0])
                                           : dtypeArg(e, args[3]));
  // Triton's sum of 16-bit floats keeps their dtype.
  bool isKept = !e.takesValues && isNarrow(dtype) && !isFloat8(dtype);
  if (args[3].isNone() && !isKept)
    return reduce<ReduceKind::Sum>(e, args);
  Object total = NORMC_TRY(reduce<ReduceKind::Sum>(
      e, {{NORMC_TRY(e.convert(args[0], dtype))}, args[1], args[2]}));
  return Object{NORMC_TRY(e.convert(total, dtype))};
}

Expected<Object> mean(Emitter &e, Args args) {
  Tensor value = NORMC_TRY(e.toTensor(args[0]));
  if (!isFloat(value.dtype))
    value = e.cast(value, e.defaultFloat);
  Object total =
      NORMC_TRY(reduce<ReduceKind::Sum>(e, {{value}, args[1], args[2]}));
  if (!tile::isTile(value.value))
    return total;
  ArrayRef<int64_t> shape = tile::shapeOf(value.value);
  auto [takesRows, takesColumns] = NORMC_TRY(axesArg(e, value.value, args[1]));
  if (llvm::is_contained(shape, e.trialLength))
    return e.fail("nl.mean would divide by the block length that the runtime "
                  "picks, masked-off part included; use nl.sum(x) / n");
  return e.binary(Operator::Divide, total,
                  e.extent(value.value, (takesRows ? shape.front() : 1) *
                                            (takesColumns ? shape.back() : 1)));
}

/// `args` are the input, the axis, the rule for ties and `keep_dims`. The first
/// of a tie suits either rule.
template <ReduceKind Kind>
Expected<Object> findExtreme(Emitter &e, Args args) {
  const Object &input = args[0], &axis = args[1];
  Value values = NORMC_TRY(e.toTensor(input)).value;
  auto [takesRows, takesColumns] = NORMC_TRY(axesArg(e, values, axis));
  if (!tile::isTile(values))
    return Object{NORMC_TRY(e.convert(constantObject(false), DType::Int32))};
  if (takesRows && takesColumns)
    return e.fail("the index of an extreme in a 2-D tile needs an axis");
  int64_t length =
      takesRows ? tile::lengthOf(values) : tile::shapeOf(values).back();
  Value places =
      e.rows ? e.rows->number(e.rows->axesOf(values))
             : tile::RangeOp::create(
                   e.builder,
                   RankedTensorType::get(length, e.builder.getI64Type()));
  if (takesRows)
    places = e.reshape(places, {length, 1});
  Object index{e.cast({places, DType::Int64}, DType::Int32)};
  Object end{NORMC_TRY(e.convert(e.extent(values, length), DType::Int32))};

  Object extreme =
      NORMC_TRY(reduce<Kind>(e, {input, axis, constantObject(true)}));
  Object isHit = NORMC_TRY(e.binary(Operator::Equal, input, extreme));
  // A row function's extreme is its first NaN, if it has one.
  if (e.takesValues)
    isHit = NORMC_TRY(
        e.binary(Operator::BitOr, isHit,
                 NORMC_TRY(e.binary(Operator::NotEqual, input, input))));
  auto where = findLanguageBuiltin(e, "where")->emit;
  Object first = NORMC_TRY(reduce<ReduceKind::Min>(
      e, {NORMC_TRY(where(e, {isHit, index, end})), axis, args[3]}));
  // Otherwise nothing equals the extreme of NaNs.
  return where(e, {NORMC_TRY(e.binary(Operator::Less, first, end)), first,
                   constantObject(false)});
}

template <ReduceKind Kind>
Expected<Object> extremeWithIndex(Emitter &e, Args args) {
  if (!args[2].as<Constant>())
    return e.fail("'return_indices' must be known at compile time");
  Object extreme = NORMC_TRY(reduce<Kind>(e, {args[0], args[1], args[4]}));
  if (!isTrue(args[2]))
    return extreme;
  // Here Triton widens nothing but bfloat16.
  if (DType own = NORMC_TRY(e.naturalDType(args[0])); own != DType::BFloat16)
    extreme = {NORMC_TRY(e.convert(extreme, own))};
  return Object{Tuple{
      {extreme,
       NORMC_TRY(findExtreme<Kind>(e, {args[0], args[1], args[3], args[4]}))}}};
}

constexpr StringLiteral reduction = "input axis? keep_dims?";
constexpr StringLiteral indexed =
    "input axis? return_indices? return_indices_tie_break_left? keep_dims?";
constexpr StringLiteral search = "input axis tie_break_left? keep_dims?";

constexpr Builtin builtins[] = {
    {"sum", "input axis? keep_dims? dtype?", sum},
    {"max", reduction, reduce<ReduceKind::Max>, Builtin::RowFunctions},
    {"min", reduction, reduce<ReduceKind::Min>, Builtin::RowFunctions},
    {"max", indexed, extremeWithIndex<ReduceKind::Max>,
     Builtin::PointerKernels},
    {"min", indexed, extremeWithIndex<ReduceKind::Min>,
     Builtin::PointerKernels},
    {"argmax", search, findExtreme<ReduceKind::Max>},
    {"argmin", search, findExtreme<ReduceKind::Min>},
    {"mean", reduction, mean},
};

} // namespace

ArrayRef<Builtin> getReductionBuiltins() { return builtins; }

} // namespace normc::frontend
