#include "runtime/Jit/JitKernel.h"

#include "runtime/Artifact/Loading.h"
#include "runtime/Artifact/Matching.h"
#include "runtime/Devices/Warnings.h"
#include "runtime/Jit/Derivation.h"
#include "runtime/Jit/Digest.h"
#include "runtime/Jit/Finisher.h"
#include "runtime/Jit/Interruptible.h"
#include "runtime/Jit/Preloads.h"
#include "runtime/Jit/TuningTable.h"
#include "runtime/Jit/Unwrap.h"
#include "runtime/Jit/Variants.h"

namespace normc {

bool WidthBudget::admits(int64_t width) {
  if (width < 1)
    return false;
  for (std::atomic<int64_t> &slot : widths) {
    int64_t seen = slot.load(std::memory_order_relaxed);
    if ((seen == 0 && slot.compare_exchange_strong(seen, width)) ||
        seen == width)
      return true;
  }
  return false;
}

JitInstance::JitInstance(TypedKernel kernel, const JitKernel &owner,
                         WidthBudget &widths)
    : Instance(kernel), typed(std::move(kernel)), digest(digestOf(typed.ir)),
      owner(owner), widths(widths) {}

const JitInstance &JitInstance::of(const BoundCall &call) {
  if (const auto *instance =
          dynamic_cast<const JitInstance *>(&call.getInstance()))
    return *instance;
  refuseArgument(call.getSignature().name +
                 " comes from an artifact, so it has no source to compile");
}

bool JitInstance::specialises(int64_t width) {
  return widths.admits(width) || isPreloadedFor(digest, width) ||
         TuningTable::get().hasWidth(width);
}

VariantRequest JitInstance::getRequest(const BoundCall &call) const {
  VariantRequest request = call.getRequest();
  if (!owner.schedule.empty())
    request.schedule = owner.schedule;
  else if (request.schedule.empty() && !request.numWarpsHint)
    request.schedule = TuningTable::get().findSchedule(call);
  return request;
}

SharedCode JitInstance::load(const BoundCall &call) {
  if (const StoredVariant *variant = findPreloaded(digest, call.getRequest()))
    return loadStored(*variant, *call.getRequest().place);
  VariantRequest request = getRequest(call);
  try {
    return loadVariant(typed, request);
  } catch (const Failure &failure) {
    if (!owner.schedule.empty() ||
        request.schedule == call.getRequest().schedule)
      throw;
    warn("the tuned schedule of " + call.getSignature().name +
         " is not used, so tune it again: " + failure.what());
    return loadVariant(typed, call.getRequest());
  }
}

static Signature signatureOf(const frontend::Function &function) {
  Signature signature{function.name, function.signature, function.doc,
                      function.isRowwise};
  for (const frontend::Parameter &parameter : function.parameters) {
    const std::optional<frontend::Expr> &value = parameter.defaultValue;
    signature.parameters.push_back(
        {parameter.name, parameter.isConstexpr, parameter.isSpecialised,
         value.has_value(),
         value && std::holds_alternative<bool>(value->literal),
         parameter.isNonnegative});
  }
  return signature;
}

JitKernel::JitKernel(const frontend::FunctionRef &source,
                     std::string_view schedule)
    : Kernel(signatureOf(*source.function)), source(source),
      schedule(schedule) {}

JitKernel::JitKernel(Signature signature, frontend::FunctionRef source,
                     Typer typer, const TypedKernel *original)
    : Kernel(std::move(signature)), source(std::move(source)),
      original(original), typer(std::move(typer)) {}

const Constant &JitKernel::getDefault(size_t parameter) {
  return defaults[parameter].get([&] {
    const frontend::Expr &value =
        *source.function->parameters[parameter].defaultValue;
    return std::make_unique<Constant>(
        value.kind == frontend::Expr::Literal
            ? value.literal
            : unwrap(evaluateDefault(source, value)));
  });
}

static TypedKernel typeSource(const frontend::FunctionRef &source,
                              const Signature &signature, Types types) {
  return computeInterruptibly([source, call = signature.describeCall(types),
                               own = std::vector(types.begin(), types.end())] {
    llvm::Expected<TypedKernel> typed = typeKernel(source, own);
    if (!typed)
      unwrap(withNote(typed.takeError(), "note: in the call " + call));
    return std::move(*typed);
  });
}

std::unique_ptr<Instance> JitKernel::makeInstance(Types types) {
  catchFatalErrors();
  TypedKernel typed =
      typer ? typer(types) : typeSource(source, signature, types);
  Key key;
  addTypes(key, types, /*withConstants=*/false);
  return std::make_unique<JitInstance>(
      std::move(typed), *this,
      budgets.get(key.str(), std::make_unique<WidthBudget>));
}

std::unique_ptr<Derivative> JitKernel::makeDerivative(Types types, Flags wanted,
                                                      Flags shared) {
  return derive(*this, static_cast<JitInstance &>(getInstance(types)).typed,
                types, wanted, shared);
}

Kernel &JitKernel::getFinisher(size_t sumCount, bool onCpu) {
  return findFinisher(sumCount, onCpu);
}

} // namespace normc
