// The forward and the backward of a typed row function, as typed kernels.

#include "compiler/Driver/Compiler.h"
#include "compiler/Driver/Session.h"
#include "compiler/Frontend/Emitter.h"
#include "compiler/Norm/Differentiate.h"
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
    FailureOr<Saved> chosen =
        extendForward(function, request.wanted, request.shared);
    if (failed(chosen))
      return session.getError();
    saved = std::move(*chosen);
    return llvm::Error::success();
  }

  /// Describes the results of `function` that follow the `known` ones.
  llvm::Expected<TypedKernel> finish(std::vector<ArgumentType> known) {
    if (failed(verify(*module)))
      return session.getError();
    for (Type type : function.getResultTypes().drop_front(known.size())) {
      const auto *info = llvm::find_if(allDTypes, [&](const DTypeInfo &each) {
        return types.typeOf(each.dtype) == getElementTypeOrSelf(type);
      });
      known.push_back({isa<RankedTensorType>(type) ? ArgumentType::Row
                                                   : ArgumentType::PerRow,
                       info->dtype});
    }
    return TypedKernel{{std::move(known),
                        /*returnsTuple=*/true},
                       print(*module, /*withLocations=*/false),
                       print(*module, /*withLocations=*/true),
                       session.files};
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
  NORMC_CHECK(derivation.extend(function, request));
  const Saved &saved = derivation.saved;
  DerivedForward derived{NORMC_TRY(derivation.finish(function.results)),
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
  FailureOr<func::FuncOp> backward = createBackward(
      derivation.function, derivation.saved, derivation.convert(incoming),
      derivation.convert(outgoing));
  if (failed(backward))
    return derivation.session.getError();
  std::exchange(derivation.function, *backward).erase();
  return derivation.finish({});
}

} // namespace normc
