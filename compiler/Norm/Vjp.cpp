#include "compiler/Norm/Vjp.h"

#include "compiler/Norm/Accuracy.h"
#include "compiler/Norm/Adjoints.h"
#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Functions.h"
#include "compiler/Norm/Passes.h"
#include "compiler/Norm/SavePlanner.h"

#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "compiler/Norm/Passes.h.inc"

namespace {

/// A dimension for each of its axes, or in a row function a per-row scalar.
Attribute describe(func::FuncOp function, Value statistic,
                   norm::AxisAnalysis &axes) {
  if (norm::isRowwise(function))
    return norm::toAttr(function.getContext(), {{norm::rowAxis}, {}});
  return norm::toAttr(function.getContext(), spreadOut(statistic, axes));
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

/// Marks the tensors that are applied to a row after its reductions, as a
/// weight and a bias are. A gate is too, but goes through a function first.
void markWeights(func::FuncOp function) {
  DenseSet<Value> late;
  SmallVector<Value> early;
  for (Operation &op : function.front().without_terminator()) {
    bool isLate = llvm::any_of(op.getOperands(),
                               [&](Value v) { return late.contains(v); });
    if (!isLate && !isa<arith::ArithDialect>(op.getDialect()))
      llvm::append_range(early, op.getOperands());
    if (isLate || isa<norm::ReduceOp>(op))
      late.insert(op.getResult(0));
  }
  llvm::SetVector<Value> rows = reach(early, [](Value) { return false; });
  for (BlockArgument argument : function.getArguments())
    if (!late.empty() && isTensor(argument) && !rows.contains(argument))
      function.setArgAttr(argument.getArgNumber(), tile::weightAttrName,
                          UnitAttr::get(function.getContext()));
}

/// A row function's backward has its shapes from the call, and so needs no
/// tensor that it does not read.
void finishRows(func::FuncOp backward, const Saved &saved,
                ArrayRef<unsigned> wanted) {
  for (auto [result, index] : llvm::enumerate(wanted))
    if (Attribute flag = backward.getArgAttr(index, tile::weightAttrName))
      backward.setResultAttr(result, tile::weightAttrName, flag);
  splitSums(backward.front());
  eraseDeadOps(backward.front());
  BitVector unread(backward.getNumArguments());
  for (auto [i, isSaved] : llvm::enumerate(saved.arguments))
    unread[i] = !isSaved && isTensor(backward.getArgument(i));
  std::ignore = backward.eraseArguments(unread);
}

SmallVector<Type> listFloats(TypeRange types) {
  return llvm::map_to_vector(
      types, [](Type type) -> Type { return dyn_cast<FloatType>(type); });
}

} // namespace

FailureOr<Saved> planVjp(func::FuncOp function, size_t ownResults,
                         ArrayRef<unsigned> wanted, ArrayRef<unsigned> shared) {
  IRMapping copies;
  OwningOpRef<func::FuncOp> draft = function.clone(copies);
  norm::AxisAnalysis axes;
  Statistics statistics = findStatistics(draft->front(), axes);
  FailureOr<SmallVector<Value>> gradients = addAdjoints(
      *draft, listFloats(function.getResultTypes().take_front(ownResults)),
      wanted);
  if (failed(gradients))
    return failure();
  auto [kept, needed, sums] = planSaves(*draft, statistics, *gradients, shared);

  Saved saved;
  Block &body = function.front();
  for (BlockArgument argument : body.getArguments())
    saved.arguments.push_back(isTensor(argument) &&
                              needed.contains(copies.lookup(argument)));
  for (Value result :
       body.getTerminator()->getOperands().take_front(ownResults)) {
    Value copy = copies.lookup(result);
    saved.results.push_back(norm::isRowwise(function) && kept.remove(copy));
    saved.sums.push_back(
        sums.contains(copy) ? result.getDefiningOp()->getOperand(0) : Value());
  }
  for (Operation &op : body.without_terminator())
    if (kept.contains(copies.lookup(op.getResult(0))))
      saved.statistics.push_back(op.getResult(0));

  auto dimsOf = [&](size_t i) {
    return function.getArgAttr(wanted[i], norm::dimsAttrName);
  };
  for (auto [i, gradient] : llvm::enumerate(*gradients)) {
    size_t first = llvm::find(*gradients, gradient) - gradients->begin();
    bool isSame = first < i && dimsOf(first) == dimsOf(i);
    saved.sameGradient.push_back(isSame ? static_cast<int>(wanted[first]) : -1);
  }
  return saved;
}

void turnIntoForward(func::FuncOp function, const Saved &saved) {
  SmallVector<Value> values(function.front().getTerminator()->getOperands());
  SmallVector<Attribute> dims;
  for (unsigned i = 0; i < values.size(); ++i)
    dims.push_back(function.getResultAttr(i, norm::dimsAttrName));
  norm::AxisAnalysis axes;
  for (size_t place = saved.results.size();
       Value statistic : saved.statistics) {
    values.insert(values.begin() + place, statistic);
    dims.insert(dims.begin() + place++, describe(function, statistic, axes));
  }
  setResults(function, values, dims);
}

LogicalResult turnIntoBackward(func::FuncOp function, const Saved &saved,
                               ArrayRef<Type> incoming,
                               ArrayRef<Type> outgoing) {
  Block &body = function.front();
  function.setName((function.getName() + "_backward").str());
  function->setAttr(tile::backwardAttrName,
                    UnitAttr::get(function.getContext()));
  if (norm::isRowwise(function))
    markWeights(function);

  SmallVector<std::pair<Value, Value>> given, rounded;
  for (auto [i, isSaved] : llvm::enumerate(saved.results)) {
    if (!isSaved)
      continue;
    Value result = body.getTerminator()->getOperand(i);
    Value argument = addArgument(function, result.getType(),
                                 function.getResultAttr(i, norm::dimsAttrName));
    given.emplace_back(result, argument);
    if (saved.sums[i])
      rounded.emplace_back(saved.sums[i], argument);
  }
  norm::AxisAnalysis axes;
  for (Value statistic : saved.statistics)
    given.emplace_back(statistic,
                       addArgument(function, statistic.getType(),
                                   describe(function, statistic, axes)));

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
  OpBuilder b(body.getTerminator());
  for (auto [index, gradient] : llvm::zip(wanted, *gradients))
    gradient = convertFloat(b, gradient, outgoing[index]);
  setResults(function, *gradients, dims);
  if (llvm::any_of(outgoing, [](Type type) {
        return type && type.getIntOrFloatBitWidth() > 16;
      }))
    for (Operation &op : body.without_terminator())
      setAccuracy(&op, Accuracy::Full);

  for (auto [value, argument] : given)
    value.replaceAllUsesWith(argument);
  b.setInsertionPointToStart(&body);
  for (auto [sum, argument] : rounded)
    sum.replaceAllUsesWith(convertFloat(b, argument, sum.getType()));
  eraseDeadOps(body);
  mergeSums(body, norm::isRowwise(function));
  eraseDeadOps(body);
  if (norm::isRowwise(function))
    finishRows(function, saved, wanted);
  return success();
}

namespace {

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  using Base::Base;

  LogicalResult differentiate(func::FuncOp forward) {
    SmallVector<Type> floats = listFloats(forward.getArgumentTypes());
    SmallVector<Type> outgoing(floats.size());
    for (unsigned index : wanted) {
      if (index >= floats.size() || !floats[index])
        return forward.emitError("has no float argument ") << index;
      outgoing[index] = floats[index];
    }
    auto plan = [&](func::FuncOp function) {
      return planVjp(function, function.getNumResults(), *wanted, {});
    };
    FailureOr<Saved> saved = plan(forward);
    if (failed(saved))
      return failure();
    OpBuilder b(&getContext());
    b.setInsertionPointAfter(forward);
    auto backward = cast<func::FuncOp>(b.clone(*forward));
    turnIntoForward(forward, *saved);
    saved = plan(backward);
    return success(succeeded(saved) &&
                   succeeded(turnIntoBackward(
                       backward, *saved, listFloats(backward.getResultTypes()),
                       outgoing)));
  }

  void runOnOperation() override {
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (function->hasAttr(norm::extentsAttrName) &&
          failed(differentiate(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace normc
