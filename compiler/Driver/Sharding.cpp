// A tensor function on one rank's shards.

#include "compiler/Driver/Draft.h"
#include "compiler/Driver/Transforms.h"
#include "compiler/Norm/Functions.h"
#include "compiler/Norm/Shards.h"

using namespace mlir;
using llvm::Expected;

namespace normc {
namespace {

norm::Dims dimsOfArgument(func::FuncOp function, unsigned index) {
  return norm::readDims(function.getArgAttr(index, norm::dimsAttrName));
}

AxisUses::Dims toPlain(const norm::Dims &dims) {
  AxisUses::Dims plain;
  for (const Axes &axes : dims)
    plain.emplace_back(axes.begin(), axes.end());
  return plain;
}

/// What the function counts stays the whole's.
void countWhole(func::FuncOp function, Sizes &sizes, const AxisSet &sharded) {
  for (auto op : llvm::to_vector(function.getOps<norm::ExtentOp>())) {
    if ((setOf(op.getAxes()) & sharded).none())
      continue;
    OpBuilder b(op);
    op.replaceAllUsesWith(
        norm::SizeOp::create(b, op.getLoc(),
                             extentOf(function, sizes, op.getAxes()).getId())
            .getResult());
    op.erase();
  }
}

} // namespace

Expected<AxisUses> findAxisUses(const TypedKernel &typed) {
  Draft draft;
  NORMC_CHECK(draft.open(typed));
  func::FuncOp function = draft.function;
  AxisUses uses{.extents = draft.getExtents()};
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    uses.operands.push_back(toPlain(dimsOfArgument(function, i)));
  for (unsigned i = 0; i < typed.results.size(); ++i)
    uses.results.push_back(
        toPlain(norm::readDims(function.getResultAttr(i, norm::dimsAttrName))));
  for (auto reduce : function.getOps<norm::ReduceOp>())
    uses.reduced.emplace_back(reduce.getAxes());
  llvm::append_range(uses.placed, listOf(findPlacedAxes(function)));
  return uses;
}

Expected<TypedKernel> takeShard(const TypedKernel &whole,
                                ArrayRef<ShardedDim> dims,
                                const Example &example) {
  Draft draft;
  NORMC_CHECK(draft.open(whole));
  func::FuncOp function = draft.function;
  Typing typing = whole; // NOLINT(cppcoreguidelines-slicing)
  AxisSet sharded, placed = findPlacedAxes(function);
  for (auto [operand, dim] : dims) {
    Axes axes = dimsOfArgument(function, operand)[dim];
    if (axes.empty() || placed[axes.front()])
      return makeError(ErrorKind::Argument, "this dimension cannot be sharded");
    sharded.set(axes.front());
    std::ranges::replace(typing.formulas,
                         Formula{Formula::Extent, operand, dim},
                         Formula{Formula::Number, function.getNumArguments()});
    addArgument(function, draft.typeOf(DType::Int64), {});
  }
  Sizes sizes(example, typing.formulas);
  countWhole(function, sizes, sharded);

  std::vector<FormulaId> extents = draft.getExtents();
  for (auto [operand, dim] : dims) {
    Axes axes = dimsOfArgument(function, operand)[dim];
    Size own = sizes.leaf(Formula::Extent, operand, dim) /
               extentOf(function, sizes, ArrayRef(axes).drop_front());
    extents[axes.front()] = (own.isSurely(0) ? sizes.constant(0) : own).getId();
  }
  auto first = static_cast<int32_t>(function.getNumArguments());
  size_t gathered = example.size() - first;
  if (gathered && example[first].shape.empty())
    return makeError(ErrorKind::Argument, "partial results need a dimension");
  extents.push_back(
      (gathered ? sizes.leaf(Formula::Extent, first) : sizes.constant(1))
          .getId());
  draft.setExtents(extents);

  SmallVector<Value> partials = splitAcrossRanks(
      function, sharded, static_cast<Axis>(extents.size() - 1), gathered);
  if (function.getNumArguments() != example.size())
    return makeError(ErrorKind::Argument, "there are too many partial results");
  size_t count = partials.empty() ? typing.results.size() : partials.size();
  if (!partials.empty()) {
    norm::AxisAnalysis axes;
    setResults(function, partials,
               llvm::map_to_vector(partials, [&](Value each) -> Attribute {
                 return norm::toAttr(each.getContext(), spreadOut(each, axes));
               }));
    typing = {.isPartial = true};
  }
  for (auto [i, shape] : llvm::enumerate(typing.shapes))
    for (auto [extent, axes] : llvm::zip(
             shape.extents,
             norm::readDims(function.getResultAttr(i, norm::dimsAttrName))))
      extent = extentOf(function, sizes, axes).getId();
  typing.formulas = sizes.getFormulas();
  NORMC_CHECK(draft.requireExtents(0, example, typing));
  return draft.finishWithSources(std::move(typing), count);
}

} // namespace normc
