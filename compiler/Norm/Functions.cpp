#include "compiler/Norm/Functions.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace normc {

Value addArgument(func::FuncOp function, Type type, Attribute dims) {
  OpBuilder b(function);
  std::ignore = function.insertArgument(
      function.getNumArguments(), type,
      dims ? b.getDictionaryAttr(b.getNamedAttr(norm::dimsAttrName, dims))
           : DictionaryAttr(),
      function.getLoc());
  return function.getArguments().back();
}

void setResults(func::FuncOp function, ArrayRef<Value> values,
                ArrayRef<Attribute> dims) {
  function.front().getTerminator()->setOperands(values);
  function.removeResAttrsAttr();
  function.setType(FunctionType::get(function.getContext(),
                                     function.getArgumentTypes(),
                                     ValueRange(values).getTypes()));
  for (auto [i, own] : llvm::enumerate(dims))
    function.setResultAttr(i, norm::dimsAttrName, own);
}

void eraseDeadOps(Block &body) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(body)))
    if (isOpTriviallyDead(&op))
      op.erase();
}

norm::Dims spreadOut(Value value, norm::AxisAnalysis &axes) {
  norm::Dims dims;
  for (Axis axis : listOf(axes.of(value)))
    dims.push_back({axis});
  return dims;
}

Size extentOf(func::FuncOp function, Sizes &sizes, ArrayRef<Axis> axes) {
  auto extents =
      function->getAttrOfType<DenseI32ArrayAttr>(norm::extentsAttrName);
  Size product = sizes.constant(1);
  for (Axis axis : axes)
    product = product * sizes.at(extents[axis]);
  return product;
}

std::vector<int32_t> findSources(Value result) {
  llvm::SetVector<Value> reached;
  reached.insert(result);
  std::vector<int32_t> sources;
  for (size_t i = 0; i < reached.size(); ++i) {
    if (!isa<FloatType>(reached[i].getType()))
      continue;
    if (auto argument = dyn_cast<BlockArgument>(reached[i]))
      sources.push_back(static_cast<int32_t>(argument.getArgNumber()));
    else if (Operation *op = reached[i].getDefiningOp();
             !isa<norm::DetachOp>(op))
      reached.insert_range(op->getOperands());
  }
  return sources;
}

} // namespace normc
