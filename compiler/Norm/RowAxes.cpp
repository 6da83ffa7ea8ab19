#include "compiler/Norm/RowAxes.h"

#include "compiler/Norm/Arithmetic.h"

using namespace mlir;

namespace normc {

bool canBindRowAxes(func::FuncOp function) {
  // Each row that a thread holds repeats the ops, and each reduction may take
  // steps of its own.
  constexpr size_t mostOps = 250, mostReductions = 8;
  return function.front().getOperations().size() <= mostOps &&
         llvm::range_size(function.getOps<norm::ReduceOp>()) <=
             mostReductions &&
         llvm::none_of(llvm::make_pointer_range(function.front()),
                       norm::mixesColumns);
}

void bindRowAxes(func::FuncOp function, Sizes &sizes) {
  // The columns keep their number, and the others count on from there, from the
  // last dimension to the first.
  Size one = sizes.constant(1);
  SmallVector<Size> extents{one, one};
  AxisSet all;
  auto bind = [&](int32_t operand) {
    auto rank = static_cast<int32_t>(sizes.getExample()[operand].shape.size());
    norm::Dims dims(rank);
    for (int32_t dim = 0; dim < rank; ++dim) {
      Axis axis = norm::columnAxis + rank - 1 - dim;
      Size extent = sizes.leaf(Formula::Extent, operand, dim);
      if (extent.isSurely(1))
        continue;
      extents.resize(std::max<size_t>(extents.size(), axis + 1), one);
      if (!all[axis])
        extents[axis] = extent;
      all.set(axis);
      dims[dim] = {axis};
    }
    return dims;
  };

  MLIRContext *context = function.getContext();
  auto inputs = static_cast<int32_t>(function.getNumArguments());
  for (int32_t i = 0; i < inputs; ++i)
    if (function.getArgAttr(i, norm::dimsAttrName))
      function.setArgAttr(i, norm::dimsAttrName,
                          norm::toAttr(context, bind(i)));
  SmallVector<norm::Dims> results;
  for (int32_t i = 0; std::cmp_less(i, function.getNumResults()); ++i)
    results.push_back(bind(inputs + i));

  Operation *terminator = function.front().getTerminator();
  Builder b(terminator->getLoc(), terminator);
  for (auto [i, dims] : llvm::enumerate(results)) {
    function.setResultAttr(i, norm::dimsAttrName, norm::toAttr(context, dims));
    AxisSet lacking = all & ~setOf(norm::flatten(dims));
    if (lacking.reset(norm::columnAxis).none())
      continue;
    Value result = terminator->getOperand(i);
    Value sum = sumOver(b, listOf(lacking), toAccumulator(b, result));
    terminator->setOperand(i, convertFloat(b, sum, result.getType()));
  }
  function->removeAttr(norm::rowwiseAttrName);
  function->setAttr(norm::extentsAttrName,
                    b.getDenseI32ArrayAttr(llvm::map_to_vector(
                        extents, std::mem_fn(&Size::getId))));
}

} // namespace normc
