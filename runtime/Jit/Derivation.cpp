// Derives a row function's forward and backward. All functions throw Failure.

#include "runtime/Jit/JitKernel.h"

#include "runtime/Jit/Interruptible.h"
#include "runtime/Jit/Unwrap.h"

namespace normc {

/// At a width of 1 a per-row scalar looks like a row, which does no harm.
static bool canServeAs(const ArgumentType &given,
                       const ArgumentType &expected) {
  return given.kind == expected.kind || (given.kind == ArgumentType::Row &&
                                         expected.kind == ArgumentType::PerRow);
}

/// BackwardCall has put the arguments in place. Only the dtypes and kinds of
/// the caller's tensors are left to check.
static TypedKernel typeBackward(const Derivative &derivative,
                                const TypedKernel &original,
                                const DerivativeRequest &request, Types given) {
  size_t next = 0;
  auto require = [&](bool holds) {
    if (!holds)
      refuseArgument(
          "'" + derivative.backward->declaration.parameters[next].name +
          "' does not fit the backward of " +
          derivative.forward->declaration.describeCall(derivative.types));
    ++next;
  };
  for (const ArgumentType &type :
       llvm::concat<const ArgumentType>(derivative.types, derivative.results)) {
    const ArgumentType &own = given[next];
    require(!own.isTensor() ||
            (canServeAs(own, type) && own.dtype == type.dtype));
  }

  std::vector<std::optional<DType>> incoming, outgoing;
  for (const ArgumentType &type : original.results) {
    const ArgumentType &own = given[next];
    require(!own.isTensor() ||
            (canServeAs(own, type) && isDifferentiable(own.dtype) &&
             isDifferentiable(type.dtype)));
    incoming.push_back(own.isTensor() ? std::optional(own.dtype)
                                      : std::nullopt);
  }
  for (const ArgumentType &type : derivative.types) {
    const auto *dtype = std::get_if<DType>(&given[next].constant);
    require(!dtype || isDifferentiable(*dtype));
    if (type.kind != ArgumentType::Known)
      outgoing.push_back(dtype ? std::optional(*dtype) : std::nullopt);
  }
  return computeInterruptibly([=] {
    return unwrap(deriveBackward(original, request, incoming, outgoing));
  });
}

std::unique_ptr<Derivative> derive(const JitKernel &kernel,
                                   const TypedKernel &typed, Types types,
                                   Flags wanted, Flags shared) {
  DerivativeRequest request;
  // For each argument of the IR, its parameter.
  std::vector<int32_t> parameterOf;
  for (size_t i = 0; i < types.size(); ++i) {
    if (wanted[i])
      request.wanted.push_back(parameterOf.size());
    if (shared[i])
      request.shared.push_back(parameterOf.size());
    if (types[i].kind != ArgumentType::Known)
      parameterOf.push_back(static_cast<int32_t>(i));
  }
  DerivedForward forward = computeInterruptibly(
      [=] { return unwrap(deriveForward(typed, request)); });

  auto derivative = std::make_unique<Derivative>(DerivativeFacts{
      .types = {types.begin(), types.end()},
      .wanted = {wanted.begin(), wanted.end()},
      .savesParameter = std::vector<uint8_t>(types.size()),
      .sameGradient = std::vector<int32_t>(types.size(), -1),
      .results = forward.kernel.results,
      .savesResult = {forward.savesResult.begin(), forward.savesResult.end()},
      .ownResults = typed.results.size(),
      .returnsTuple = typed.returnsTuple});
  for (auto [argument, parameter] : llvm::enumerate(parameterOf)) {
    derivative->savesParameter[parameter] = forward.savesArgument[argument];
    if (int same = forward.sameGradient[argument]; same >= 0)
      derivative->sameGradient[parameter] = parameterOf[same];
  }

  for (int32_t operand : typed.updated)
    if (forward.savesArgument[operand])
      refuseArgument(kernel.declaration.name + " changes '" +
                     kernel.declaration.parameters[parameterOf[operand]].name +
                     "' in place, but its backward needs the old value; return "
                     "the new one instead, or read the old one from a clone "
                     "that you pass as another argument");

  const Derivative &facts = *derivative;
  derivative->forward = std::make_unique<JitKernel>(
      kernel.declaration, kernel.source,
      [&facts, ir = std::move(forward.kernel)](Types given) {
        facts.requireTypes(given);
        return ir;
      },
      &typed);
  derivative->backward = std::make_unique<JitKernel>(
      facts.nameBackward(kernel.declaration), kernel.source,
      [&facts, &typed, request](Types given) {
        return typeBackward(facts, typed, request, given);
      });
  return derivative;
}

} // namespace normc
