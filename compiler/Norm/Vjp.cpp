// The derivative of a tensor function, as two more tensor functions.

#include "compiler/Norm/Adjoints.h"
#include "compiler/Norm/Differentiate.h"
#include "compiler/Norm/SavePlanner.h"
#include "compiler/Norm/Statistics.h"

using namespace mlir;

namespace normc {
namespace {

Value addArgument(func::FuncOp function, Type type, Attribute dims) {
  OpBuilder b(function);
  std::ignore = function.insertArgument(
      function.getNumArguments(), type,
      b.getDictionaryAttr(b.getNamedAttr(norm::dimsAttrName, dims)),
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

/// A dimension for each of its axes.
Attribute describe(Value statistic) {
  norm::Dims dims;
  for (Axis axis : listOf(norm::AxisAnalysis().of(statistic)))
    dims.push_back({axis});
  return norm::toAttr(statistic.getContext(), dims);
}

/// Adds an argument for each gradient that comes in, and computes the others.
FailureOr<SmallVector<Value>> addAdjoints(func::FuncOp function,
                                          ArrayRef<Type> incoming,
                                          ArrayRef<unsigned> wanted) {
  SmallVector<Value> seeds;
  for (auto [i, type] : llvm::enumerate(incoming))
    seeds.push_back(
        type ? addArgument(function, type,
                           function.getResultAttr(i, norm::dimsAttrName))
             : Value());
  OpBuilder b(function.front().getTerminator());
  return emitAdjoints(b, function.front(), wanted, seeds);
}

} // namespace

FailureOr<SavedStatistics> planVjp(func::FuncOp function, size_t ownResults,
                                   ArrayRef<unsigned> wanted) {
  OwningOpRef<func::FuncOp> draft = function.clone();
  norm::AxisAnalysis axes;
  Statistics statistics = findStatistics(draft->front(), axes);
  SmallVector<Type> incoming;
  for (Type type : function.getResultTypes().take_front(ownResults))
    incoming.push_back(dyn_cast<FloatType>(type));
  FailureOr<SmallVector<Value>> gradients =
      addAdjoints(*draft, incoming, wanted);
  if (failed(gradients))
    return failure();

  auto isSaved = [&](Value value) {
    return statistics.contains(value) && isa<FloatType>(value.getType());
  };
  llvm::SetVector<Value> needed = reach(*gradients, isSaved);
  SavedStatistics saved;
  for (auto [op, copy] :
       llvm::zip(function.front().without_terminator(), draft->front()))
    if (isSaved(copy.getResult(0)) && needed.contains(copy.getResult(0)))
      saved.statistics.push_back(op.getResult(0));
  auto dimsOf = [&](unsigned index) {
    return function.getArgAttr(index, norm::dimsAttrName);
  };
  for (unsigned i = 0; i < function.getNumArguments(); ++i)
    saved.arguments.push_back(dimsOf(i) &&
                              needed.contains(draft->getArgument(i)));
  for (auto [i, gradient] : llvm::enumerate(*gradients)) {
    size_t first = llvm::find(*gradients, gradient) - gradients->begin();
    bool isSame = first < i && dimsOf(wanted[first]) == dimsOf(wanted[i]);
    saved.sameGradient.push_back(isSame ? static_cast<int>(wanted[first]) : -1);
  }
  return saved;
}

void returnStatistics(func::FuncOp function, size_t ownResults,
                      ArrayRef<Value> statistics) {
  SmallVector<Value> values(function.front().getTerminator()->getOperands());
  SmallVector<Attribute> dims;
  for (unsigned i = 0; i < values.size(); ++i)
    dims.push_back(function.getResultAttr(i, norm::dimsAttrName));
  for (Value statistic : llvm::reverse(statistics)) {
    values.insert(values.begin() + ownResults, statistic);
    dims.insert(dims.begin() + ownResults, describe(statistic));
  }
  setResults(function, values, dims);
}

LogicalResult turnIntoVjp(func::FuncOp function, ArrayRef<Value> statistics,
                          ArrayRef<Type> incoming, ArrayRef<Type> outgoing) {
  SmallVector<Value> given;
  for (Value statistic : statistics)
    given.push_back(
        addArgument(function, statistic.getType(), describe(statistic)));
  SmallVector<unsigned> wanted;
  SmallVector<Attribute> dims;
  for (auto [i, element] : llvm::enumerate(outgoing))
    if (element) {
      wanted.push_back(i);
      dims.push_back(function.getArgAttr(i, norm::dimsAttrName));
    }
  FailureOr<SmallVector<Value>> gradients =
      addAdjoints(function, incoming, wanted);
  if (failed(gradients))
    return failure();
  OpBuilder b(function.front().getTerminator());
  for (auto [index, gradient] : llvm::zip(wanted, *gradients))
    gradient = convertFloat(b, gradient, outgoing[index]);
  setResults(function, *gradients, dims);
  for (auto [saved, argument] : llvm::zip(statistics, given))
    Value(saved).replaceAllUsesWith(argument);
  function.setName((function.getName() + "_backward").str());
  return success();
}

} // namespace normc
