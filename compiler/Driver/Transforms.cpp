#include "compiler/Driver/Transforms.h"

#include "compiler/Driver/Draft.h"
#include "compiler/Norm/Arithmetic.h"
#include "compiler/Norm/Functions.h"
#include "compiler/Norm/Jvp.h"
#include "compiler/Norm/SavePlanner.h"

using namespace mlir;
using llvm::Expected;

namespace normc {
namespace {

using Types = ArrayRef<ArgumentType>;

bool isOperand(const ArgumentType &type) {
  return type.kind != ArgumentType::Known;
}

llvm::Error refuseCall(const Twine &message) {
  return makeError(ErrorKind::Argument, message);
}

/// Has the draft take what the forward has saved, and not compute it again.
/// `results` are the values of that forward, and `dims` theirs.
llvm::Error takeSaved(Draft &draft, const DerivedForward &forward,
                      ArrayRef<Value> results, ArrayRef<Attribute> dims,
                      Types given) {
  Block &body = draft.function.front();
  OpBuilder b = OpBuilder::atBlockBegin(&body);
  if (given.size() != forward.savesResult.size())
    return refuseCall("the forward has another number of results");
  for (auto [i, type] : llvm::enumerate(given)) {
    if (type.isTensor() != forward.savesResult[i] ||
        (type.isTensor() && type.dtype != forward.kernel.results[i].dtype))
      return refuseCall("result " + Twine(i) +
                        " is not what the forward saved");
    if (!type.isTensor())
      continue;
    Value result = results[i];
    Value argument = addArgument(draft.function, result.getType(), dims[i]);
    if (forward.standsForSum[i]) {
      Value sum = result.getDefiningOp()->getOperand(0);
      sum.replaceAllUsesWith(convertFloat(b, argument, sum.getType()));
    }
    result.replaceAllUsesWith(argument);
  }
  // Only a statistic that no gradient goes through can need more.
  b.setInsertionPoint(body.getTerminator());
  auto isLost = [&](Value value) {
    auto argument = dyn_cast<BlockArgument>(value);
    return argument && isTensor(argument) &&
           argument.getArgNumber() < forward.savesArgument.size() &&
           !forward.savesArgument[argument.getArgNumber()];
  };
  Builder constants(body.getTerminator()->getLoc(), b);
  for (OpOperand &tangent : body.getTerminator()->getOpOperands())
    if (llvm::any_of(reach(tangent.get(), [](Value) { return false; }), isLost))
      tangent.set(convertFloat(b, filled(constants, b.getF32Type(), 0),
                               tangent.get().getType()));
  return llvm::Error::success();
}

Expected<TypedKernel> deriveTangent(const TypedKernel &original,
                                    const Transform &transform, Types types,
                                    const Example &example) {
  size_t count = transform.flags.size();
  std::vector<std::optional<DType>> tangents;
  DerivativeRequest request;
  for (auto [own, tangent, isShared] :
       llvm::zip(types, types.drop_front(count), transform.flags)) {
    if (isOperand(tangent) &&
        !(own.isTensor() && isDifferentiable(own.dtype) &&
          tangent.kind == own.kind && isDifferentiable(tangent.dtype)))
      return refuseCall("a tangent must be floats in the shape of its tensor");
    if (!isOperand(own))
      continue;
    if (tangent.isTensor())
      request.wanted.push_back(tangents.size());
    if (isShared)
      request.shared.push_back(tangents.size());
    tangents.push_back(tangent.isTensor() ? std::optional(tangent.dtype)
                                          : std::nullopt);
  }
  NORMC_CHECK(checkKeepsGradients(original, request.wanted));
  std::optional<DerivedForward> forward;
  if (transform.kind == Transform::SavedTangent)
    forward = NORMC_TRY(deriveForward(original, request));
  const TypedKernel &typed = forward ? forward->kernel : original;

  Draft draft;
  NORMC_CHECK(draft.open(typed));
  func::FuncOp function = draft.function;
  SmallVector<Value> results(function.front().getTerminator()->getOperands());
  SmallVector<Attribute> dims;
  for (unsigned i = 0; i < results.size(); ++i)
    dims.push_back(function.getResultAttr(i, norm::dimsAttrName));
  if (failed(turnIntoTangent(function, draft.convert(tangents),
                             typed.results.size())))
    return draft.session.getError();
  if (forward)
    NORMC_CHECK(
        takeSaved(draft, *forward, results, dims, types.drop_front(2 * count)));
  function.setName((function.getName() + "_tangent").str());

  Typing typing{.formulas = typed.formulas};
  NORMC_CHECK(draft.requireExtents(tangents.size(), example, typing));
  for (auto [i, type] : llvm::enumerate(typed.results)) {
    if (!isDifferentiable(type.dtype))
      continue;
    if (!norm::isRowwise(function))
      typing.shapes.push_back(typed.shapes[i]);
    typing.results.push_back(type);
  }
  return draft.finishWithSources(std::move(typing), 0);
}

/// `isBatched` is for each operand.
Expected<TypedKernel> addBatchAxis(const TypedKernel &typed,
                                   ArrayRef<uint8_t> isBatched,
                                   const Example &example) {
  Draft draft;
  NORMC_CHECK(draft.open(typed));
  func::FuncOp function = draft.function;
  Typing typing = typed; // NOLINT(cppcoreguidelines-slicing)
  for (Formula &formula : typing.formulas)
    if (formula.op == Formula::Extent || formula.op == Formula::Stride)
      formula.rhs += isBatched[formula.lhs];
  Sizes sizes(example, typing.formulas);
  Size batch = sizes.leaf(
      Formula::Extent,
      static_cast<int32_t>(llvm::find(isBatched, 1) - isBatched.begin()));

  std::vector<FormulaId> extents = draft.getExtents();
  Axes axes;
  if (!batch.isSurely(1)) {
    axes.push_back(static_cast<Axis>(extents.size()));
    extents.push_back((batch.isSurely(0) ? sizes.constant(0) : batch).getId());
  }
  MLIRContext *context = function.getContext();
  draft.setExtents(extents);
  auto extend = [&](Attribute old) {
    norm::Dims dims = norm::readDims(old);
    dims.insert(dims.begin(), axes);
    return norm::toAttr(context, dims);
  };

  for (int32_t i = 0; i < std::ssize(isBatched); ++i) {
    if (!isBatched[i])
      continue;
    if (!sizes.leaf(Formula::Extent, i).equals(batch))
      return refuseCall("the batches of two tensors differ in length");
    function.setArgAttr(i, norm::dimsAttrName,
                        extend(function.getArgAttr(i, norm::dimsAttrName)));
  }
  norm::AxisAnalysis analysis;
  for (auto [i, value] :
       llvm::enumerate(function.front().getTerminator()->getOperands())) {
    size_t own = typing.results.size();
    if (i < own || isBatched[typing.updated[i - own]])
      function.setResultAttr(
          i, norm::dimsAttrName,
          extend(function.getResultAttr(i, norm::dimsAttrName)));
    else if (analysis.variesAlong(value, axes))
      return refuseCall(
          "under vmap, this changes a tensor in place that is not "
          "batched, such as running statistics, with values that "
          "are; give that tensor a batch too, or leave it out");
  }
  for (auto [type, shape] : llvm::zip(typing.results, typing.shapes)) {
    ++type.rank;
    shape.extents.insert(shape.extents.begin(), batch.getId());
    for (int32_t &dim : shape.order)
      ++dim;
    shape.order.insert(shape.order.begin(), 0);
  }
  typing.formulas = sizes.getFormulas();
  return draft.finish(std::move(typing), 0);
}

/// Gives `whole` the extents that follow the shards in `example`.
Expected<std::vector<ShardedDim>> makeWhole(Types types,
                                            ArrayRef<uint8_t> flags,
                                            const Example &example,
                                            Example &whole) {
  std::vector<ShardedDim> dims;
  int32_t operand = -1;
  for (auto [type, mask] : llvm::zip(types, flags)) {
    operand += isOperand(type);
    for (int32_t dim = 0; mask >> dim; ++dim) {
      if (!(mask >> dim & 1))
        continue;
      size_t place = whole.size() + dims.size();
      if (dim >= type.rank || place >= example.size())
        return refuseCall("a sharded dimension needs its whole extent");
      whole[operand].shape[dim] = static_cast<int64_t>(example[place].bits);
      dims.push_back({operand, dim});
    }
  }
  return dims;
}

} // namespace

Expected<TypedKernel> typeTransformed(const frontend::FunctionRef &kernel,
                                      ArrayRef<Transform> transforms,
                                      Types types, const Example &example) {
  if (transforms.empty())
    return typeKernel(kernel, types, example);
  const Transform &last = transforms.back();
  SmallVector<ArgumentType> own(types.take_front(last.flags.size()));
  // A row function has no example.
  Example inner(example.begin(),
                example.begin() + std::min(std::ssize(example),
                                           llvm::count_if(own, isOperand)));
  auto typeInner = [&] {
    return typeTransformed(kernel, transforms.drop_back(), own, inner);
  };
  if (last.kind == Transform::Tensors)
    return typeInner();
  if (last.kind == Transform::Shard) {
    std::vector<ShardedDim> dims =
        NORMC_TRY(makeWhole(own, last.flags, example, inner));
    return takeShard(NORMC_TRY(typeInner()), dims, example);
  }
  if (last.kind != Transform::Batch)
    return deriveTangent(NORMC_TRY(typeInner()), last, types, example);

  SmallVector<uint8_t> isBatched;
  for (auto [type, flag] : llvm::zip(own, last.flags)) {
    if (flag && (type.kind != ArgumentType::Array || type.rank-- == 0))
      return refuseCall("only a tensor with a dimension can hold a batch");
    if (flag) {
      ExampleOperand &operand = inner[isBatched.size()];
      operand.shape.erase(operand.shape.begin());
      operand.strides.erase(operand.strides.begin());
      operand.isOpen.erase(operand.isOpen.begin());
    }
    if (isOperand(type))
      isBatched.push_back(flag != 0);
  }
  if (!llvm::is_contained(isBatched, 1))
    return refuseCall("no tensor holds a batch");
  return addBatchAxis(NORMC_TRY(typeInner()), isBatched, example);
}

} // namespace normc
