// The builtins that mix neighbouring elements of a row.

#include "compiler/Frontend/Builtins.h"
#include "compiler/Frontend/Promotion.h"
#include "compiler/Frontend/Rows.h"

using namespace mlir;
using llvm::Expected;
using normc::tile::ReduceKind;

namespace normc::frontend {
namespace {

Expected<Tensor> rowArg(Emitter &e, const Object &arg) {
  if (!e.rows)
    return e.fail(
        "only a @normc.rowwise function can work on the groups of a row");
  if (e.rows->maySlice)
    return e.fail(
        "a row function that has slices cannot work on groups "
        "or swap; write it with @normc.fuse, which has reshape and cat");
  Tensor row = NORMC_TRY(e.toTensor(arg));
  if (!tile::isTile(row.value))
    return e.fail("expected a row, but this is " + arg.describe());
  return row;
}

Expected<int64_t> countArg(Emitter &e, const Object &arg, StringRef role) {
  if (arg.as<Tensor>())
    return e.fail(role + " must be known at compile time, which the width is "
                         "not; pass it as a parameter marked `: nl.constexpr`");
  return integerArg(e, arg, role);
}

Expected<int64_t> sizeArg(Emitter &e, const Object &arg) {
  int64_t size = NORMC_TRY(countArg(e, arg, "the size of a group"));
  if (size < 2 || !tile::isGroupSize(size))
    return e.fail("the size of a group must be a power of two from 2 to " +
                  Twine(tile::maxGroupSize) + ", not " + Twine(size) +
                  "; for any other, give the groups an axis of their own");
  return size;
}

template <ReduceKind Kind>
Expected<Object> reduceGroups(Emitter &e, Args args) {
  Tensor row = NORMC_TRY(rowArg(e, args[0]));
  int64_t size = NORMC_TRY(sizeArg(e, args[1]));
  auto [value, dtype] = e.cast(row, accumulatorFor(row.dtype));
  return Object{Tensor{tile::GroupReduceOp::create(
                           e.builder, forDType(e, Kind, dtype), value, size),
                       dtype}};
}

Expected<Object> perGroup(Emitter &e, Args args) {
  Tensor row = NORMC_TRY(rowArg(e, args[0]));
  return Object{PerGroup{row, NORMC_TRY(sizeArg(e, args[1]))}};
}

Expected<Object> swapRuns(Emitter &e, Args args) {
  Tensor row = NORMC_TRY(rowArg(e, args[0]));
  int64_t distance = NORMC_TRY(countArg(e, args[1], "the distance"));
  if (distance < 1 || distance > maxTileElements)
    return e.fail("the distance must be from 1 to 2**40, not " +
                  Twine(distance));
  auto [value, dtype] = e.cast(row, accumulatorFor(row.dtype));
  return Object{
      Tensor{tile::SwapOp::create(e.builder, value, distance), dtype}};
}

constexpr Builtin builtins[] = {
    {"group_sum", "input size", reduceGroups<ReduceKind::Sum>},
    {"group_max", "input size", reduceGroups<ReduceKind::Max>},
    {"group_min", "input size", reduceGroups<ReduceKind::Min>},
    {"per_group", "input size", perGroup},
    {"swap", "input distance", swapRuns},
};

} // namespace

ArrayRef<Builtin> getGroupBuiltins() { return builtins; }

} // namespace normc::frontend
