#include "compiler/Driver/Draft.h"

#include "compiler/Norm/Functions.h"
#include "compiler/Norm/RowAxes.h"

using namespace mlir;

namespace normc {

llvm::Error checkKeepsGradients(const Typing &typing,
                                ArrayRef<unsigned> wanted) {
  for (const LostGradient &lost : typing.lostGradients)
    if (llvm::is_contained(wanted, static_cast<unsigned>(lost.operand)))
      return makeError(ErrorKind::Source, lost.refusal);
  return llvm::Error::success();
}

llvm::Error Draft::open(const TypedKernel &typed) {
  session.files = typed.files;
  module = NORMC_TRY(session.parse(typed.locatedIr));
  function = *module->getOps<func::FuncOp>().begin();
  return llvm::Error::success();
}

llvm::Expected<TypedKernel> Draft::finish(Typing typing, size_t count) {
  NORMC_CHECK(session.run(*module, addCleanUp));
  for (size_t i = typing.results.size(); i < count; ++i) {
    const auto *info = llvm::find_if(allDTypes, [&](const DTypeInfo &each) {
      return types.typeOf(each.dtype) == function.getResultTypes()[i];
    });
    ArgumentType &result = typing.results.emplace_back();
    result.dtype = info->dtype;
    norm::Dims dims =
        norm::readDims(function.getResultAttr(i, norm::dimsAttrName));
    if (norm::isRowwise(function))
      result.kind =
          dims.back().empty() ? ArgumentType::PerRow : ArgumentType::Row;
    else
      describeShape(dims, typing);
  }
  typing.returnsTuple = true;
  return TypedKernel{std::move(typing), print(*module, /*withLocations=*/false),
                     print(*module, /*withLocations=*/true), session.files,
                     !norm::isRowwise(function) || canBindRowAxes(function)};
}

void Draft::describeShape(const norm::Dims &dims, Typing &typing) {
  std::vector<FormulaId> extents = getExtents();
  ResultShape &shape = typing.shapes.emplace_back();
  auto add = [&](Formula formula) {
    typing.formulas.push_back(formula);
    return static_cast<FormulaId>(typing.formulas.size() - 1);
  };
  for (const Axes &axes : dims) {
    FormulaId product =
        axes.empty() ? add({Formula::Constant, 1}) : extents[axes.front()];
    for (Axis axis : ArrayRef(axes).drop_front(!axes.empty()))
      product = add({Formula::Multiply, product, extents[axis]});
    shape.order.push_back(static_cast<int32_t>(shape.extents.size()));
    shape.extents.push_back(product);
  }
  typing.results.back().kind = ArgumentType::Array;
  typing.results.back().rank = static_cast<int32_t>(shape.order.size());
}

SmallVector<Type> Draft::convert(ArrayRef<std::optional<DType>> dtypes) {
  SmallVector<Type> elements;
  for (std::optional<DType> dtype : dtypes)
    elements.push_back(dtype ? types.typeOf(*dtype) : Type());
  return elements;
}

llvm::Expected<TypedKernel> Draft::finishWithSources(Typing typing,
                                                     size_t count) {
  TypedKernel typed = NORMC_TRY(finish(std::move(typing), count));
  for (auto [shape, result] :
       llvm::zip(typed.shapes, function.front().getTerminator()->getOperands()))
    shape.sources = findSources(result);
  return typed;
}

llvm::Error Draft::requireExtents(size_t first, const Example &example,
                                  Typing &typing) {
  if (norm::isRowwise(function))
    return llvm::Error::success();
  Sizes sizes(example, typing.formulas);
  for (size_t i = first; i < function.getNumArguments(); ++i) {
    norm::Dims dims =
        norm::readDims(function.getArgAttr(i, norm::dimsAttrName));
    bool fits = dims.size() == example[i].shape.size();
    for (int32_t dim = 0; fits && dim < std::ssize(dims); ++dim)
      fits = sizes.leaf(Formula::Extent, static_cast<int32_t>(i), dim)
                 .equals(extentOf(function, sizes, dims[dim]));
    if (!fits)
      return makeError(
          ErrorKind::Argument,
          "a tangent, a shard or a saved result has the wrong shape");
  }
  typing.formulas = sizes.getFormulas();
  return llvm::Error::success();
}

std::vector<FormulaId> Draft::getExtents() const {
  return function->getAttrOfType<DenseI32ArrayAttr>(norm::extentsAttrName)
      .asArrayRef();
}

void Draft::setExtents(ArrayRef<FormulaId> extents) {
  function->setAttr(norm::extentsAttrName,
                    DenseI32ArrayAttr::get(&session.context, extents));
}

} // namespace normc
