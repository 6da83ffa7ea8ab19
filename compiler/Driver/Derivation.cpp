// The forward and the backward of a typed function, as typed kernels.

#include "compiler/Driver/Compiler.h"
#include "compiler/Driver/Session.h"
#include "compiler/Frontend/Emitter.h"
#include "compiler/Norm/RowAxes.h"
#include "compiler/Norm/Vjp.h"
#include "dialects/Norm/Norm.h"

using namespace mlir;

namespace normc {
namespace {

class Derivation {
public:
  llvm::Error plan(const TypedKernel &typed, const DerivativeRequest &request) {
    session.files = typed.files;
    module = NORMC_TRY(session.parse(typed.locatedIr));
    function = *module->getOps<func::FuncOp>().begin();
    FailureOr<Saved> chosen =
        planVjp(function, typed.results.size(), request.wanted, request.shared);
    if (failed(chosen))
      return session.getError();
    saved = std::move(*chosen);
    return llvm::Error::success();
  }

  /// Describes those of the first `count` results that `typing` lacks.
  llvm::Expected<TypedKernel> finish(Typing typing, size_t count) {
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
    // The call that it is derived for has settled the memory formats.
    for (Formula &formula : typing.formulas)
      if (formula.op == Formula::RequireFormat)
        formula = {};
    return TypedKernel{std::move(typing),
                       print(*module, /*withLocations=*/false),
                       print(*module, /*withLocations=*/true), session.files,
                       !norm::isRowwise(function) || canBindRowAxes(function)};
  }

  void describeShape(const norm::Dims &dims, Typing &typing) {
    auto extents =
        function->getAttrOfType<DenseI32ArrayAttr>(norm::extentsAttrName);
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
};

} // namespace

llvm::Expected<DerivedForward> deriveForward(const TypedKernel &function,
                                             const DerivativeRequest &request) {
  Derivation derivation;
  NORMC_CHECK(derivation.plan(function, request));
  const Saved &saved = derivation.saved;
  turnIntoForward(derivation.function, saved);
  std::vector<bool> savesResult = saved.results;
  savesResult.resize(savesResult.size() + saved.statistics.size(), true);
  DerivedForward derived{
      NORMC_TRY(derivation.finish(function, savesResult.size())),
      saved.arguments, savesResult,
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
  NORMC_CHECK(derivation.plan(function, request));
  if (failed(turnIntoBackward(derivation.function, derivation.saved,
                              derivation.convert(incoming),
                              derivation.convert(outgoing))))
    return derivation.session.getError();
  return derivation.finish({.formulas = function.formulas},
                           derivation.function.getNumResults());
}

} // namespace normc
