// The forward and the backward of a typed function, as typed kernels.

#include "compiler/Driver/Draft.h"
#include "compiler/Norm/Vjp.h"

using namespace mlir;

namespace normc {
namespace {

struct Derivation : Draft {
  llvm::Error plan(const TypedKernel &typed, const DerivativeRequest &request) {
    NORMC_CHECK(checkKeepsGradients(typed, request.wanted));
    NORMC_CHECK(open(typed));
    FailureOr<Saved> chosen =
        planVjp(function, typed.results.size(), request.wanted, request.shared);
    if (failed(chosen))
      return session.getError();
    saved = std::move(*chosen);
    return llvm::Error::success();
  }

  Saved saved;
};

/// The call that it is derived for has settled the memory formats.
Typing withoutFormats(Typing typing) {
  for (Formula &formula : typing.formulas)
    if (formula.op == Formula::RequireFormat)
      formula = {};
  return typing;
}

} // namespace

llvm::Expected<DerivedForward> deriveForward(const TypedKernel &function,
                                             const DerivativeRequest &request) {
  Derivation derivation;
  NORMC_CHECK(derivation.plan(function, request));
  const Saved &saved = derivation.saved;
  turnIntoForward(derivation.function, saved);
  std::vector<bool> savesResult = saved.results;
  savesResult.resize(savesResult.size() + saved.statistics.size(), true);
  std::vector<bool> standsForSum(savesResult.size());
  for (auto [i, sum] : llvm::enumerate(saved.sums))
    standsForSum[i] = sum != nullptr;
  DerivedForward derived{NORMC_TRY(derivation.finish(withoutFormats(function),
                                                     savesResult.size())),
                         saved.arguments, savesResult, standsForSum,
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
  return derivation.finish(withoutFormats({.formulas = function.formulas}),
                           derivation.function.getNumResults());
}

} // namespace normc
