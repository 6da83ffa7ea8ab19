#include "compiler/Norm/Differentiate.h"

#include "compiler/Norm/Adjoints.h"
#include "compiler/Norm/SavePlanner.h"
#include "dialects/Tile/Tile.h"

#include "mlir/Dialect/Arith/IR/Arith.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;

namespace normc {

#define GEN_PASS_DEF_DIFFERENTIATE
#include "compiler/Norm/Passes.h.inc"

FailureOr<Saved> extendForward(func::FuncOp function, ArrayRef<unsigned> wanted,
                               ArrayRef<unsigned> shared) {
  Block &body = function.front();
  Operation *terminator = body.getTerminator();
  Block scratch;
  OpBuilder builder(function.getContext());
  builder.setInsertionPointToEnd(&scratch);
  SmallVector<Value> incoming;
  for (Type type : function.getResultTypes())
    incoming.push_back(isa<FloatType>(getElementTypeOrSelf(type))
                           ? scratch.addArgument(type, function.getLoc())
                           : Value());
  FailureOr<SmallVector<Value>> gradients =
      emitAdjoints(builder, body, wanted, incoming);
  if (failed(gradients))
    return failure();

  auto [values, needed, sums] = planSaves(body, *gradients, shared);
  Saved saved;
  for (BlockArgument argument : body.getArguments())
    saved.arguments.push_back(isTensor(argument) && needed.contains(argument));
  for (Value result : terminator->getOperands()) {
    saved.results.push_back(values.remove(result));
    saved.sums.push_back(sums.lookup(result));
  }
  saved.results.resize(saved.results.size() + values.size(), true);
  saved.sums.resize(saved.results.size());
  terminator->insertOperands(terminator->getNumOperands(),
                             values.getArrayRef());
  function.setType(builder.getFunctionType(function.getArgumentTypes(),
                                           terminator->getOperandTypes()));

  for (auto [i, gradient] : llvm::enumerate(*gradients)) {
    size_t first = llvm::find(*gradients, gradient) - gradients->begin();
    saved.sameGradient.push_back(first < i ? static_cast<int>(wanted[first])
                                           : -1);
  }
  return saved;
}

/// The tensors that are applied to a row after its reductions, as a weight and
/// a bias are. A gate is too, but goes through a function first.
static DenseSet<Value> findWeights(Block &forward) {
  DenseSet<Value> late, weights;
  SmallVector<Value> early;
  for (Operation &op : forward.without_terminator()) {
    bool reduces = isa<tile::ReduceOp>(op);
    bool isLate = llvm::any_of(op.getOperands(),
                               [&](Value v) { return late.contains(v); });
    if (!isLate && (reduces || !isa<arith::ArithDialect>(op.getDialect())) &&
        !isa<tile::SplatOp>(op))
      llvm::append_range(early, op.getOperands());
    if (reduces || isLate)
      late.insert(op.getResult(0));
  }
  llvm::SetVector<Value> rows = reach(early, [](Value) { return false; });
  for (BlockArgument argument : forward.getArguments())
    if (!late.empty() && isTensor(argument) && !rows.contains(argument))
      weights.insert(argument);
  return weights;
}

FailureOr<func::FuncOp> createBackward(func::FuncOp function,
                                       const Saved &saved,
                                       ArrayRef<Type> incoming,
                                       ArrayRef<Type> outgoing) {
  Block &forward = function.front();
  Location loc = function.getLoc();
  OpBuilder b(function.getContext());
  b.setInsertionPointAfter(function);
  auto backward =
      func::FuncOp::create(b, loc, (function.getName() + "_backward").str(),
                           b.getFunctionType({}, {}));
  backward->setAttr(tile::rowwiseAttrName, b.getUnitAttr());
  backward->setAttr(tile::backwardAttrName, b.getUnitAttr());
  b.setInsertionPointToEnd(backward.addEntryBlock());
  auto addArgument = [&](Type type, bool isPerRow) {
    NamedAttrList attributes;
    if (isPerRow)
      attributes.set(tile::perRowAttrName, b.getUnitAttr());
    std::ignore =
        backward.insertArgument(backward.getNumArguments(), type,
                                attributes.getDictionary(b.getContext()), loc);
    return backward.getArguments().back();
  };

  DenseSet<Value> weights = findWeights(forward);
  IRMapping copies;
  for (auto [argument, isSaved] :
       llvm::zip(forward.getArguments(), saved.arguments)) {
    if (!isSaved && isTensor(argument))
      continue;
    BlockArgument copy =
        addArgument(argument.getType(), isSaved && !tile::isTile(argument));
    copies.map(argument, copy);
    if (weights.contains(argument))
      backward.setArgAttr(copy.getArgNumber(), tile::weightAttrName,
                          b.getUnitAttr());
  }
  OperandRange results = forward.getTerminator()->getOperands();
  for (auto [result, isSaved, sum] :
       llvm::zip(results, saved.results, saved.sums)) {
    if (!isSaved)
      continue;
    Value argument = addArgument(result.getType(), !tile::isTile(result));
    copies.map(result, argument);
    if (sum && !copies.contains(sum))
      copies.map(sum, convertFloat(b, argument, getElementTypeOrSelf(sum)));
  }
  SmallVector<Value> seeds;
  for (auto [result, element] : llvm::zip(results, incoming))
    seeds.push_back(
        element ? addArgument(tile::withElementType(result.getType(), element),
                              !tile::isTile(result))
                : Value());

  SmallVector<unsigned> wanted;
  for (auto [i, element] : llvm::enumerate(outgoing))
    if (element)
      wanted.push_back(i);
  Block scratch;
  OpBuilder aside(function.getContext());
  aside.setInsertionPointToEnd(&scratch);
  FailureOr<SmallVector<Value>> gradients =
      emitAdjoints(aside, forward, wanted, seeds);
  if (failed(gradients))
    return failure();

  llvm::SetVector<Value> needed =
      reach(*gradients, [&](Value value) { return copies.contains(value); });
  for (Block *block : {&forward, &scratch})
    for (Operation &op : *block)
      if (op.getNumResults() && needed.contains(op.getResult(0)) &&
          !copies.contains(op.getResult(0)))
        b.clone(op, copies);
  SmallVector<Value> returned;
  for (auto [index, gradient] : llvm::zip(wanted, *gradients))
    returned.push_back(
        convertFloat(b, copies.lookupOrDefault(gradient), outgoing[index]));
  func::ReturnOp::create(b, loc, returned);
  backward.setType(b.getFunctionType(backward.getArgumentTypes(),
                                     ValueRange(returned).getTypes()));
  for (auto [result, index] : llvm::enumerate(wanted))
    if (weights.contains(forward.getArgument(index)))
      backward.setResultAttr(result, tile::weightAttrName, b.getUnitAttr());
  splitSums(backward.front());
  return backward;
}

namespace {

struct Differentiate : impl::DifferentiateBase<Differentiate> {
  using Base::Base;

  LogicalResult differentiate(func::FuncOp function) {
    auto floatOf = [](Type type) -> Type {
      return dyn_cast<FloatType>(getElementTypeOrSelf(type));
    };
    SmallVector<Type> incoming(
        llvm::map_range(function.getResultTypes(), floatOf));
    SmallVector<Type> outgoing(function.getNumArguments());
    for (unsigned index : wanted) {
      if (index >= outgoing.size() ||
          !floatOf(function.getArgumentTypes()[index]))
        return function.emitError("has no float argument ") << index;
      outgoing[index] = floatOf(function.getArgumentTypes()[index]);
    }
    FailureOr<Saved> saved = extendForward(function, *wanted, /*shared=*/{});
    return success(
        succeeded(saved) &&
        succeeded(createBackward(function, *saved, incoming, outgoing)));
  }

  void runOnOperation() override {
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (function->hasAttr(tile::rowwiseAttrName) &&
          failed(differentiate(function)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace normc
