// The forward and the backward of a typed function, as typed kernels.

#include "compiler/Driver/Compiler.h"
#include "compiler/Driver/Session.h"
#include "compiler/Frontend/Emitter.h"
#include "compiler/Norm/Differentiate.h"
#include "dialects/Norm/Norm.h"
#include "dialects/Tile/Tile.h"

#include "mlir/IR/Verifier.h"

using namespace mlir;

namespace normc {
namespace {

class Derivation {
public:
  llvm::Error extend(const TypedKernel &typed,
                     const DerivativeRequest &request) {
    session.files = typed.files;
    module = NORMC_TRY(session.parse(typed.locatedIr));
    function = *module->getOps<func::FuncOp>().begin();
    if (function->hasAttr(norm::extentsAttrName)) {
      auto planned = planVjp(function, typed.results.size(), request.wanted);
      if (failed(planned))
        return session.getError();
      statistics = planned->statistics;
      saved = {planned->arguments,
               std::vector<bool>(typed.results.size()),
               {},
               planned->sameGradient};
      saved.results.resize(saved.results.size() + statistics->size(), true);
      return llvm::Error::success();
    }
    FailureOr<Saved> chosen =
        extendForward(function, request.wanted, request.shared);
    if (failed(chosen))
      return session.getError();
    saved = std::move(*chosen);
    return llvm::Error::success();
  }

  /// Describes those of the first `count` results that `typing` lacks.
  llvm::Expected<TypedKernel> finish(Typing typing, size_t count) {
    if (statistics)
      NORMC_CHECK(session.run(*module, addCleanUp));
    else if (failed(verify(*module)))
      return session.getError();
    for (size_t i = typing.results.size(); i < count; ++i) {
      Type type = function.getResultTypes()[i];
      const auto *info = llvm::find_if(allDTypes, [&](const DTypeInfo &each) {
        return types.typeOf(each.dtype) == getElementTypeOrSelf(type);
      });
      typing.results.push_back({isa<RankedTensorType>(type)
                                    ? ArgumentType::Row
                                    : ArgumentType::PerRow,
                                info->dtype});
      if (statistics)
        describeShape(i, typing);
    }
    typing.returnsTuple = true;
    // The call that it is derived for has settled the memory formats.
    for (Formula &formula : typing.formulas)
      if (formula.op == Formula::RequireFormat)
        formula = {};
    return TypedKernel{std::move(typing),
                       print(*module, /*withLocations=*/false),
                       print(*module, /*withLocations=*/true), session.files};
  }

  void describeShape(size_t result, Typing &typing) {
    auto extents =
        function->getAttrOfType<DenseI32ArrayAttr>(norm::extentsAttrName);
    ResultShape &shape = typing.shapes.emplace_back();
    auto add = [&](Formula formula) {
      typing.formulas.push_back(formula);
      return static_cast<FormulaId>(typing.formulas.size() - 1);
    };
    for (const Axes &axes :
         norm::readDims(function.getResultAttr(result, norm::dimsAttrName))) {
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

  SmallVector<Type> convert(ArrayRef<std::optional<DType>> dtypes) {
    SmallVector<Type> elements;
    for (std::optional<DType> dtype : dtypes)
      elements.push_back(dtype ? types.typeOf(*dtype) : Type());
    return elements;
  }

  Session session;
  frontend::Emitter types{&session.context};
  OwningOpRef<ModuleOp> module;
  func::FuncOp function;
  Saved saved;
  /// Of a tensor function.
  std::optional<SmallVector<Value>> statistics;
};

} // namespace

llvm::Expected<DerivedForward> deriveForward(const TypedKernel &function,
                                             const DerivativeRequest &request) {
  Derivation derivation;
  NORMC_CHECK(derivation.extend(function, request));
  const Saved &saved = derivation.saved;
  if (derivation.statistics)
    returnStatistics(derivation.function, function.results.size(),
                     *derivation.statistics);
  DerivedForward derived{
      NORMC_TRY(derivation.finish(function, saved.results.size())),
      saved.arguments, saved.results,
      std::vector<int>(saved.arguments.size(), -1)};
  for (auto [index, same] : llvm::zip(request.wanted, saved.sameGradient))
    derived.sameGradient[index] = same;
  return derived;
}

llvm::Expected<TypedKernel>
deriveBackward(const TypedKernel &function, const DerivativeRequest &request,
               ArrayRef<std::optional<DType>> incoming,
               ArrayRef<std::optional<DType>> outgoing) {
  Derivation derivation;
  NORMC_CHECK(derivation.extend(function, request));
  func::FuncOp &own = derivation.function;
  SmallVector<Type> given = derivation.convert(incoming),
                    wanted = derivation.convert(outgoing);
  if (!derivation.statistics) {
    FailureOr<func::FuncOp> backward =
        createBackward(own, derivation.saved, given, wanted);
    if (failed(backward))
      return derivation.session.getError();
    std::exchange(own, *backward).erase();
  } else if (failed(turnIntoVjp(own, *derivation.statistics, given, wanted))) {
    return derivation.session.getError();
  }
  return derivation.finish({.formulas = function.formulas},
                           own.getNumResults());
}

} // namespace normc
